"""Each estimator's correction to the plug-in value, row by row. All are in units of 1/(1 − γ)."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.persistence import earlier_sums
from unseen.evaluation.regression import total_by
from unseen.evaluation.views import rewards
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Nuisances:
    """Predictions on some rows. Arrays are (actions, rows), or (rows,) where no action enters."""

    density_ratio: Floats
    """ω(S, a)."""
    q: Floats
    mean_reward: Floats
    """θ_R(S, a). The paper's γ·MV is ``q − mean_reward``."""
    reward: Floats
    onward: Floats
    """γ·V(S′), which is γ·c/(1 − γ) after a terminal step."""

    @property
    def weighted_residual(self) -> Floats:
        """ω·(R + γV(S′) − Q), per action. DRL weighs it by the record, `corrected` by the record's bridge,
        and `posterior` by EM's η."""
        return self.density_ratio * (self.reward + self.onward - self.q)


def lure_correction(at: Nuisances, record: Floats, outcome: Floats, trace: Floats) -> Floats:
    """Σₐ ω·H_a(Ã)·[B_a(S′)·(R − θ_R) + B_a(R)·γ·(V(S′) − MV)], from Bian, Zhou and Cui (2026)."""
    reward_part = outcome * (at.reward - at.mean_reward)
    onward_part = trace * (at.onward - (at.q - at.mean_reward))
    return np.asarray((at.density_ratio * record * (reward_part + onward_part)).sum(axis=0))


def proxy_correction(at: Nuisances, record: Floats, proxy: Floats) -> Floats:
    """Σₐ ω·H_a(Ã)·B_a(Z)·(R + γV(S′) − Q): LURE with a separate proxy Z (ours)."""
    return np.asarray((record * proxy * at.weighted_residual).sum(axis=0))


def leaked_bias(at: Nuisances, outcome_leak: Floats | None, trace_leak: Floats) -> Floats:
    """As (a, b, rows), the bias that a shrunk bridge lets through per unit of E[H_a | A = b]."""

    def gaps(means: Floats) -> Floats:
        return means[None, :] - means[:, None]

    if outcome_leak is None:
        return np.asarray(at.density_ratio[:, None] * trace_leak * gaps(at.q))
    bias = outcome_leak * gaps(at.mean_reward) + trace_leak * gaps(at.q - at.mean_reward)
    return np.asarray(at.density_ratio[:, None] * bias)


def still_observed(log: Transitions) -> Floats:
    """The Kaplan–Meier chance that step t of a running episode is in the log."""
    step = log.step[log.unbroken]
    seen = np.bincount(step, minlength=1)
    running = total_by(step, ~log.terminal[log.unbroken], 1)
    return np.asarray(np.cumprod(seen / np.append(len(log.initial_state), running[:-1])))


def importance_returns(
    log: Transitions, ratio: Floats, baseline: float, observed: Floats, gamma: float
) -> Floats:
    """Per episode, per-decision importance sampling of the rewards' excess over ``baseline``.

    Steps after the longest episode earn the baseline. ``ratio`` is π/b at the recorded action.
    """
    logs = np.stack([np.log(np.where(ratio > 0, ratio, 1.0)), ratio <= 0])
    product, zeros = logs + earlier_sums(logs, log.episode)
    rows = log.unbroken & (zeros < 0.5)
    step = log.step[rows]
    after_end = log.terminal * gamma / (1 - gamma) * (log.terminal_reward - baseline)
    weights = np.exp(product[rows] + step * np.log(max(gamma, 1e-300))) / observed[step]
    excess = weights * (rewards(log) - baseline + after_end)[rows]
    return np.asarray(baseline / (1 - gamma) + total_by(log.episode[rows], excess, len(log.initial_state)))
