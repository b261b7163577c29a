"""A simulated world in which a treatment's effect, and the habit of giving it, fade with time.

The record is wrong, and there is no proxy: the reward and the next state are the only traces of the action.
With two types, the treatment helps one and harms the other.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from unseen.arrays import Floats, Ints
from unseen.policy import PolicySpec, parse_policy
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng, draw, treat_with

HORIZON, N_SUBJECTS = 8, 1_000
RECORD_RATES = np.array([[0.9, 0.1], [0.25, 0.75]])
"""[true][recorded]."""
HALF_LIFE = 3.0
"""In steps, of the effect on the reward. Half of the effect on the state fades so too, and half stays."""
EFFECTS, MOVES = np.array([2.0, -1.0]), np.array([[1.2, -0.6], [-0.4, 1.2]])
"""At the first step and for each type: on the reward, and on the two columns of the state."""
SECOND_TYPE_SHARE = 0.4
COLUMNS = ["x", "y"]


@dataclass(frozen=True)
class FadingWorld:
    n_types: int = 1

    def simulate(self, seed: int, n_subjects: int = N_SUBJECTS) -> pd.DataFrame:
        """One row per step, so that the last has no next state."""
        rng = np.random.default_rng(seed)
        table = pd.concat(self._steps(None, n_subjects, rng), ignore_index=True)
        return table.assign(a=draw(RECORD_RATES[table["true_action"]], rng))

    def log(self, table: pd.DataFrame, action: str = "a") -> Transitions:
        return Transitions.from_frame(table, "id", "step", COLUMNS, action, "r")

    def true_curve(self, policy: PolicySpec | None, n_rollouts: int = 400_000) -> tuple[Floats, Floats]:
        """The undiscounted value up to each step, and its Monte Carlo error. None is usual care."""
        steps = self._steps(policy, n_rollouts, np.random.default_rng(0))
        totals = np.cumsum([step["r"] for step in steps], axis=0)
        return totals.mean(axis=1), totals.std(axis=1) / np.sqrt(n_rollouts)

    def _steps(self, policy: PolicySpec | None, n: int, rng: Rng) -> list[pd.DataFrame]:
        kind: Ints = 1 * (rng.random(n) < SECOND_TYPE_SHARE * (self.n_types - 1))
        state, steps = rng.normal(size=(n, len(COLUMNS))), []
        for step in range(HORIZON):
            seen = pd.DataFrame(state, columns=COLUMNS).assign(step=step, type=kind)
            chances = treat_with(expit(0.6 + 0.6 * state[:, 0] - 0.3 * state[:, 1] - 0.2 * step))
            if policy is not None:
                chances = parse_policy("policy", policy).probabilities(seen, (0, 1), usual=chances)
            action, left = draw(chances, rng), 0.5 ** (step / HALF_LIFE)
            reward = (
                0.5 * state[:, 0]
                - 0.3 * np.abs(state[:, 1])
                + left * EFFECTS[kind] * action
                + 0.7 * rng.normal(size=n)
            )
            steps.append(seen.assign(id=np.arange(n), true_action=action, r=reward))
            state = (
                0.5 * state
                + (action * (1 + left) / 2)[:, None] * MOVES[kind]
                + 0.7 * rng.normal(size=state.shape)
            )
        return steps
