"""A simulated clinic: the tutorial's table of visits. Its numbers are invented.

A dose raises the next blood pressure and the well-being score, and helps most when the pressure is low.
Low pressure also prompts doses, and 15% of the entries in ``treated`` are wrong.
"""

import numpy as np
import pandas as pd

RECORD_ERROR = 0.15


def simulate_visits(
    n_subjects: int = 200, n_visits: int = 8, seed: int = 0, with_truth: bool = False
) -> pd.DataFrame:
    """One row per subject and visit: ``id, visit, sbp, age, treated, score``. The truth is ``dosed``."""
    rng = np.random.default_rng(seed)
    age, sbp = rng.integers(35, 86, n_subjects), rng.normal(105, 10, n_subjects).round()
    visits = []
    for visit in range(1, n_visits + 1):
        dosed = rng.random(n_subjects) < 1 / (1 + np.exp((sbp - 105) / 15))
        score = 5 + 0.05 * (sbp - 105) - 0.02 * (age - 60) + dosed * (1.5 - 0.02 * (sbp - 105))
        columns = {
            "id": np.arange(1, n_subjects + 1),
            "visit": visit,
            "sbp": sbp.astype(int),
            "age": age,
            "treated": (dosed ^ (rng.random(n_subjects) < RECORD_ERROR)).astype(int),
            "score": (score + rng.normal(0, 0.8, n_subjects)).round(1),
        }
        visits.append(pd.DataFrame(columns | ({"dosed": dosed * 1} if with_truth else {})))
        sbp = (100 + 0.5 * (sbp - 105) + 10 * dosed + rng.normal(0, 5, n_subjects)).round()
    return pd.concat(visits).sort_values(["id", "visit"], ignore_index=True)
