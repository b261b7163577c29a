"""The simulated hospital over 20 seeds, through the real extraction, against its true values."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import unseen
from unseen.policy import parse_policy
from unseen.storage import write_csv
from unseen.worlds.hospital.sample import hospital_log
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import true_values

POLICIES = {"Always IV": 1, "No IV": 0, "SOFA-tailored": "sofa >= 3"}
GAMMA = 0.9
ROLLOUTS = RolloutSettings(n_rollouts=20_000)
BATCHES = [f"types={n_types},seed={seed}" for n_types in (1,) for seed in range(20)]


@cache
def _truth(n_types: int) -> pd.DataFrame:
    policies = [parse_policy(name, spec) for name, spec in POLICIES.items()]
    table = true_values(HospitalSettings(n_types=n_types), policies, GAMMA, rollouts=ROLLOUTS)
    overall = table[table["type"].isna()]
    return overall[["policy", "value", "se"]].rename(columns={"value": "truth", "se": "truth_se"})


def run_batch(batch: str) -> pd.DataFrame:
    n_types, seed = (int(part.partition("=")[2]) for part in batch.split(","))
    log = hospital_log(HospitalSettings(n_types=n_types, seed=seed))
    result = unseen.evaluate(log, policies=POLICIES, gamma=GAMMA, estimators=["lure", "drl"], seed=seed)
    return result.estimates.merge(_truth(n_types)).assign(n_types=n_types, seed=seed)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    rows = rows.assign(
        error=rows["value"] - rows["truth"], covered=rows["truth"].between(rows["lower"], rows["upper"])
    )
    table = rows.groupby(["n_types", "estimator", "policy"]).agg(
        seeds=("seed", "size"),
        truth=("truth", "mean"),
        truth_se=("truth_se", "max"),
        bias=("error", "mean"),
        bias_se=("error", "sem"),
        rmse=("error", lambda error: np.sqrt(np.mean(error**2))),
        mean_se=("se", "mean"),
        covered=("covered", "sum"),
        supported=("verdict", lambda verdict: (verdict == "supported").sum()),
    )
    write_csv(rows, folder / "estimates.csv")
    write_csv(table.reset_index(), folder / "summary.csv")
    print(table.round(2).to_string())
