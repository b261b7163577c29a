"""Simulated cohorts with one confounded decision, which has no effect on the outcome. They are ours."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from unseen.transitions import Transitions

MM_HG_PER_KPA = 7.5


@dataclass(frozen=True)
class OneDecision:
    """A standard normal x is charted as a blood pressure. The same seed gives the same patients."""

    n_subjects: int = 1_000
    log_sd: float = 0.0
    """If positive, x is charted as a log-normal value with this σ instead."""
    wrong_units: int = 0
    """The number of cells that are multiplied or divided by `MM_HG_PER_KPA`."""
    confounder: Literal["x", "charted", "square", "boxes"] = "x"
    """What drives treatment and outcome: x, its charted value, its square, or thresholds in x and age."""
    risk: float = 0.0
    """If positive, the outcome is an event with about this chance."""

    def simulate(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        x, age, noise = rng.normal(size=(3, self.n_subjects))
        charted = np.exp(self.log_sd * x) if self.log_sd else (120 + 15 * x).round()
        drive = {
            "x": x,
            "charted": (charted - charted.mean()) / charted.std(),
            "square": (x**2 - 1) / 2,
            "boxes": 2.0 * ((np.abs(x) > 0.7) ^ (age > 0)) - 1,
        }[self.confounder]
        action, chance = rng.random((2, self.n_subjects))
        outcome = 1.0 * (chance < self.risk * 2 * expit(drive)) if self.risk else 2 * drive + noise
        charted[: self.wrong_units] *= MM_HG_PER_KPA ** rng.choice([-1, 1], self.wrong_units)
        treated = 1 * (action < expit(drive.clip(-3, 3)))
        return pd.DataFrame({"sbp": charted, "age": 60 + 10 * age, "a": treated, "y": outcome})

    def log(self, table: pd.DataFrame) -> Transitions:
        return Transitions.from_frame(table, None, None, ["sbp", "age"], "a", "y")
