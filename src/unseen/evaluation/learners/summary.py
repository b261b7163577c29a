"""A log in few numbers per row: the reward, the next state's worth, and what the state leaves of them.

Choices and checks look at these, since whatever moves neither cannot move a value.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.learners.linear import regress, residuals, ridge_penalties
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.numerics import NO_SPREAD, cross_product, one_hot
from unseen.evaluation.settings import ENDLESS_GAMMA
from unseen.transitions import IncompleteRows

VALUE_RIDGE = 3.0
"""In rows' worth: enough to keep a rare level's value finite."""
ROUNDING = 1e-6
"""Residuals below this share of their target's size are left by the solver, and mean nothing."""


@dataclass(frozen=True, eq=False)
class LogSummary:
    encoder: StateEncoder
    design: Floats
    value: Floats
    """The coefficients of a linear V under usual care."""
    outcomes: Floats
    """(2, rows): the reward, and γ·V(S′)."""
    outcome_residuals: Floats
    """What the state and the record leave of the outcomes, standardised."""
    record_residuals: Floats
    """What the state leaves of each record but the first."""

    @classmethod
    def of(
        cls, log: FollowedLog, encoder: StateEncoder, designs: tuple[Floats, Floats] | None = None
    ) -> "LogSummary":
        """``designs`` are those of the states and the next states, if the caller has them."""
        design, following = designs or (encoder.design(log.state), encoder.design(log.next_state))
        value, outcomes = usual_care_outcomes(log, design, following, typical(log))
        record = one_hot(recorded(log), log.n_actions)[1:]
        innovations = standardised(within_records(log, design, outcomes), beside=outcomes)
        return cls(encoder, design, value, outcomes, innovations, residuals(design, record))

    def outcomes_of(self, log: FollowedLog, rows: FollowedLog | IncompleteRows) -> Floats:
        """As ``outcomes``, for other rows. What one lacks is taken to be the ``log``'s average."""
        assert rows.reward is not None
        estimand, ends, reward = typical(log), rows.terminal, rows.reward
        if isinstance(rows, FollowedLog):
            sums, counts = (np.bincount(log.closes, log.has_reward * part, 2) for part in (rewards(log), 1))
            ends = rows.closes
            reward = np.where(rows.has_reward, reward, (sums / np.maximum(counts, 1))[ends * 1])
        onward = estimand.gamma * self.value @ self.encoder.design(rows.next_state) * ~ends
        onward += estimand.after_end(rows.terminal_reward, rows.step)
        return _apart(reward, onward, ends & (log.outcome is not None))


def typical(log: FollowedLog) -> Estimand:
    """A summary knows no discount. One only weighs the next state's columns against each other."""
    return Estimand(ENDLESS_GAMMA) if log.outcome is None else Estimand(1.0, horizon=log.horizon)


def usual_care_outcomes(
    log: FollowedLog, now: Floats, later: Floats, estimand: Estimand
) -> tuple[Floats, Floats]:
    """A linear V by least-squares temporal differences, and `LogSummary.outcomes` under it.

    ``later`` is the next states' design. What a row lacks of its outcomes is filled with what the rows that
    go on would predict, so that it leaves no residual.
    """
    seen, is_open = log.has_reward, log.terminal & ~log.closes
    whole, ridge = 1.0 * (seen & ~is_open), np.diag(ridge_penalties(len(now), VALUE_RIDGE))
    system = cross_product(now, whole, now) - estimand.gamma * cross_product(
        now, whole * ~log.terminal, later
    )
    value = np.linalg.solve(system + ridge, now @ (whole * estimand.known_return(log)))
    onward: Floats = estimand.gamma * (value @ later) * ~log.terminal + estimand.after_end(
        log.terminal_reward, log.step
    )
    reward = rewards(log)
    for like in (log.closes, ~log.closes):
        reward = _filled(log, now, reward, like & ~seen, like & seen)
    onward = _filled(log, now, onward, is_open, ~log.terminal)
    return value, _apart(reward, onward, log.closes & (log.outcome is not None))


def _filled(log: FollowedLog, design: Floats, values: Floats, missing: Flags, like: Flags) -> Floats:
    if not (missing.any() and like.any()):
        return values
    features = np.vstack([design, one_hot(recorded(log), log.n_actions)[1:]])
    gram = cross_product(features, like * 1.0, features) + np.diag(
        ridge_penalties(len(features), VALUE_RIDGE)
    )
    return np.where(missing, np.linalg.solve(gram, features @ (like * values)) @ features, values)


def _apart(reward: Floats, onward: Floats, is_outcome: Flags) -> Floats:
    """An outcome is what the next state would have been worth, so it counts as that and not as a reward."""
    return np.array([np.where(is_outcome, 0.0, reward), np.where(is_outcome, reward + onward, onward)])


def within_records(log: FollowedLog, design: Floats, targets: Floats) -> Floats:
    """The residuals of a regression on the design, one for each recorded action."""
    record = one_hot(recorded(log), log.n_actions)
    fits = regress(design, targets, record)
    return np.asarray(targets - sum(flags * (fit @ design) for flags, fit in zip(record, fits, strict=True)))


def standardised(left: Floats, beside: Floats) -> Floats:
    """Residuals at unit variance, or zero where nothing is left of the targets ``beside`` them."""
    spread = left.std(axis=1, keepdims=True)
    is_real = spread > ROUNDING * np.sqrt((beside**2).mean(axis=1, keepdims=True))
    return np.asarray(left * is_real / (spread + NO_SPREAD))
