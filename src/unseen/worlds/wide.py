"""Simulated worlds whose state is wide for a log of 2,000 rows. They are ours.

In each, the action adds 1 to the reward and moves the column ``s``, which adds to the reward too.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.transitions import Transitions
from unseen.worlds.hidden_actions import Rng, logistic

GAMMA, N_SUBJECTS, N_STEPS = 0.9, 250, 8
RECORD_ERROR = 0.1
PERSISTENCE = 0.5
"""The share of its value that a numeric column keeps from one step to the next."""
FACTOR_LOADING = 0.2
"""Against noise of 1, so that no few columns measure the factor well."""
ALWAYS = (1 + 0.5 * GAMMA / (1 - PERSISTENCE * GAMMA)) / (1 - GAMMA)
"""The value of always treating, with any further columns, since their part in the reward has mean zero."""


@dataclass(frozen=True)
class WideState:
    """Beside ``s``, there are numeric columns ``x0``, ``x1``, ... or a ``site``, drawn anew at each step."""

    n_columns: int = 0
    n_levels: int = 0
    confounder: Literal["none", "one", "square", "product", "factor", "all"] = "none"
    """What drives both treatment and reward: the first column or level, the first column's square, the
    first two's product, a hidden factor that all columns measure, or a little of every column or level."""
    strength: float = 1.0

    def simulate(self, seed: int, n_subjects: int = N_SUBJECTS) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        s, steps = rng.normal(size=n_subjects), []
        shocks = rng.normal(size=(n_subjects, self.n_columns + 1))
        for time in range(N_STEPS + 1):
            columns, drive = self._sites(n_subjects, rng) if self.n_levels else self._columns(shocks)
            drive = self.strength * drive
            action = (rng.random(n_subjects) < logistic(s / 2 + drive)).astype(int)
            step = {
                "id": np.arange(n_subjects),
                "t": time,
                "true_action": action,
                "a": action ^ (rng.random(n_subjects) < RECORD_ERROR),
                "r": action + s / 2 + drive + rng.normal(0, 0.5, n_subjects),
                "s": s,
            }
            steps.append(pd.concat([pd.DataFrame(step), columns], axis=1))
            s = PERSISTENCE * s + 2 * (action - 0.5) + rng.normal(0, 0.5, n_subjects)
            shocks = PERSISTENCE * shocks + np.sqrt(1 - PERSISTENCE**2) * rng.normal(size=shocks.shape)
        return pd.concat(steps, ignore_index=True)

    def log(self, table: pd.DataFrame, action: str = "a") -> Transitions:
        return Transitions.from_frame(table, "id", "t", list(table.loc[:, "s":].columns), action, "r")

    def _columns(self, shocks: Floats) -> tuple[pd.DataFrame, Floats]:
        factor, values = shocks[:, 0], shocks[:, 1:]
        if self.confounder == "factor":
            values, drive = values + FACTOR_LOADING * factor[:, None], factor
        elif self.confounder == "all":
            drive = values.sum(axis=1) / np.sqrt(self.n_columns)
        elif self.confounder == "square":
            drive = (values[:, 0] ** 2 - 1) / np.sqrt(2)
        elif self.confounder == "product":
            drive = np.sign(values[:, 0] * values[:, 1])
        else:
            drive = values[:, 0] if self.confounder == "one" else np.zeros(len(values))
        return pd.DataFrame(values).add_prefix("x"), drive

    def _sites(self, count: int, rng: Rng) -> tuple[pd.DataFrame, Floats]:
        site, drive = rng.integers(self.n_levels, size=count), np.zeros(count)
        if self.confounder == "one":  # half of all rows are at the first site
            site *= rng.integers(2, size=count)
            drive = (site == 0) - (1 + 1 / self.n_levels) / 2
        elif self.confounder == "all":
            drive = np.resize([1.0, -1.0], self.n_levels)[site]
        return pd.DataFrame({"site": [f"site {number}" for number in site]}), drive
