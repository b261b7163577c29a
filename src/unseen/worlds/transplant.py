"""A simulated waiting list, in the (start, stop] layout of the Stanford heart transplant table. It is ours.

A transplant does nothing. Yet only those who survive the wait get one, and the hazard is highest at first.
"""

import numpy as np
import pandas as pd

MEAN_WAIT, LONGEST_FOLLOW_UP = 120, 1_000
"""In days."""


def simulate_waiting_list(n_subjects: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    age = rng.normal(45, 10, n_subjects).round()
    death = np.ceil(400 * np.exp(-0.03 * (age - 45)) * rng.weibull(0.6, n_subjects))
    wait = np.ceil(rng.exponential(MEAN_WAIT, n_subjects))
    end = np.minimum(death, rng.integers(LONGEST_FOLLOW_UP // 3, LONGEST_FOLLOW_UP, n_subjects))
    each = pd.DataFrame({"id": np.arange(n_subjects), "age": age, "stop": end, "event": 1 * (death == end)})
    waiting = each.assign(
        start=0.0, stop=np.minimum(wait, end), event=each["event"] * (end <= wait), transplant=0
    )
    table = pd.concat([waiting, each.assign(start=wait, transplant=1)[wait < end]])
    return table.sort_values(["id", "start"])[["id", "start", "stop", "event", "age", "transplant"]]
