"""Simulated cohorts in which the past matters beyond the state, each in one way. They are ours."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from unseen.arrays import Floats
from unseen.expression import PREVIOUS_ACTION, STEPS_SINCE_CHANGE, STEPS_TREATED
from unseen.policy import PolicySpec, parse_policy
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng, draw, treat_with

COLUMNS = ["x", "z"]
RECORD_RATES = np.array([[0.9, 0.1], [0.15, 0.85]])
"""[true][recorded]."""
LASTING, CHART_SHARE = 0.7, 0.1
GAMMA, ENDLESS_STEPS = 0.8, 40
"""Of the endless sum, and the steps after which its rest is negligible."""
LOOK_BACK = 3

BENEFITS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "none": lambda now, before: 0.5 * now,
    "builds": lambda now, before: 0.8 * np.tanh(before.sum(axis=0) / 4),
    "wears off": lambda now, before: now * 0.6 ** np.cumprod(before, axis=0).sum(axis=0),
    "delayed": lambda now, before: 0.5 * before[2],
    "rebound": lambda now, before: 0.5 * now - 0.6 * before[0] * (1 - now),
    "threshold": lambda now, before: 0.3 * now - 0.6 * (before.sum(axis=0) >= 5),
    "scar": lambda now, before: 0.5 * now - 0.4 * before.any(axis=0),
}
"""What a step earns from its action, and from those ``before`` it, the latest first."""


@dataclass(frozen=True)
class MemoryWorld:
    benefit: str = "none"
    strength: float = 1.0
    """How far the benefit goes from that with no memory."""
    habit: float = 1.5
    """What the previous action adds to, or takes from, the log-odds of treatment."""
    late_confounder: float = 0.0
    """The effect of z on the reward two steps later."""
    is_guided_late: bool = True
    """Whether z guides the treatment two steps later too, and not at once."""
    late_modifier: float = 0.0
    """How far z decides the sign of a further effect, which the action has one step later."""
    nadir: float = 0.0
    """The effect of the lowest x so far on the reward, and against it on the log-odds of treatment."""
    stale: float = 0.0
    """The chance that x is not measured anew, and is carried forward."""
    horizon: int | None = 8
    n_subjects: int = 2_000

    @property
    def question(self) -> dict[str, Any]:
        return {"gamma": GAMMA} if self.horizon is None else {"horizon": self.horizon, "curve": False}

    def simulate(self, seed: int) -> pd.DataFrame:
        """``a`` is a record that errs at random. ``lasting`` has the same rates, but a subject's luck changes
        only now and then. ``differential`` misses more doses where the reward is low. Both ``chart`` columns
        hold a tenth of the true actions: those of whole subjects, or of single rows."""
        rng = np.random.default_rng(seed)
        table = pd.concat(self._steps(None, self.n_subjects, self.horizon or 12, rng), ignore_index=True)
        true = table["true_action"]
        table["a"] = draw(RECORD_RATES[true], rng)
        luck = pd.Series(rng.random(len(table))).mask(
            (rng.random(len(table)) < LASTING) & (table["step"] > 0)
        )
        return table.assign(
            lasting=1 * (luck.groupby(table["id"]).ffill() < RECORD_RATES[true, 1]),
            differential=table["a"] * (rng.random(len(table)) > expit(-2 - table["r"])),
            subject_chart=true.where((rng.random(self.n_subjects) < CHART_SHARE)[table["id"]]),
            row_chart=true.where(rng.random(len(table)) < CHART_SHARE),
        )

    def log(self, table: pd.DataFrame, action: str = "true_action", **options: Any) -> Transitions:
        return Transitions.from_frame(table, "id", "step", COLUMNS, action, "r", **options)

    def true_value(self, policy: PolicySpec, n_rollouts: int = 200_000) -> tuple[float, float]:
        """With its Monte Carlo error."""
        steps = self._steps(policy, n_rollouts, self.horizon or ENDLESS_STEPS, np.random.default_rng(0))
        gamma = GAMMA if self.horizon is None else 1.0
        totals = np.sum([gamma**t * step["r"] for t, step in enumerate(steps)], axis=0)
        return float(totals.mean()), float(totals.std() / np.sqrt(n_rollouts))

    def _steps(self, policy: PolicySpec | None, n: int, n_steps: int, rng: Rng) -> list[pd.DataFrame]:
        true_x, steps = rng.normal(size=n), []
        x, lagged_x, held = true_x, np.full(n, np.nan), np.zeros(n)
        before, z, lowest = np.zeros((LOOK_BACK, n)), np.zeros((LOOK_BACK, n)), x
        for step in range(n_steps):
            z, lowest = np.vstack([rng.normal(size=n), z[:-1]]), np.minimum(lowest, x)
            seen = pd.DataFrame({"x": x, "z": z[0], "step": step})
            guide = z[2] if self.late_confounder and self.is_guided_late else z[0]
            habit = self.habit * (2 * before[0] - 1) * (step > 0)
            chances = treat_with(expit(-0.5 * x + 0.5 * guide + habit - self.nadir * lowest))
            if policy is not None:
                past = {
                    PREVIOUS_ACTION: before[0] - (step == 0),
                    STEPS_TREATED: before.sum(axis=0),
                    STEPS_SINCE_CHANGE: held,
                    "x_lag1": lagged_x,
                }
                chances = parse_policy("policy", policy).probabilities(
                    seen.assign(**past), (0, 1), usual=chances
                )
            action = draw(chances, rng)
            plain, own = (BENEFITS[name](1.0 * action, before) for name in ("none", self.benefit))
            reward = 0.5 * true_x + 0.2 * z[0] + self.late_confounder * z[2] + rng.normal(size=n)
            reward += self.late_modifier * z[1] * (2 * before[0] - 1) + plain + self.strength * (own - plain)
            reward += self.nadir * lowest
            steps.append(seen.assign(id=np.arange(n), true_action=action, r=reward))

            held = 1 + held * (action == before[0])
            before, lagged_x = np.vstack([action, before]), x
            true_x = 0.6 * true_x + 0.5 * (action - 0.5) + 0.7 * rng.normal(size=n)
            x = np.where(rng.random(n) < self.stale, x, true_x)
        return steps
