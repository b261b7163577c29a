"""The simulated hospital over 10 seeds, through the real extraction, against its true values.

With one type it tests LURE. With two it tests the joint model, and rolls out the policies that are learned
from each seed's log. The estimators are told the number of types, and nothing else about the simulator.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from unseen.benchmarks.replications import HELD_BACK
from unseen.evaluation.api import evaluate, learn_policy
from unseen.evaluation.results import TYPE_KNOWN, USABLE
from unseen.policy import PolicySpec, parse_policy
from unseen.storage import write_csv
from unseen.worlds.hospital.learned import learned_values
from unseen.worlds.hospital.sample import hospital_log
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import true_values

POLICIES: dict[str, PolicySpec] = {"Always IV": 1, "No IV": 0, "SOFA-tailored": "sofa >= 3"}
GAMMA = 0.9
BATCHES = [f"types={n_types},seed={seed}" for n_types in (1, 2) for seed in range(HELD_BACK, HELD_BACK + 10)]


def run_batch(batch: str) -> pd.DataFrame:
    n_types, seed = (int(part.partition("=")[2]) for part in batch.split(","))
    hospital = HospitalSettings(n_types=n_types, seed=seed)
    log, truth = hospital_log(hospital), _truth(n_types)
    estimators = ["lure", "drl"] if n_types == 1 else ["posterior"]
    result = evaluate(log, POLICIES, GAMMA, estimators, seed=seed, n_types=n_types, higher_is_better=False)
    rows = [result.estimates]
    if n_types > 1:
        policy = learn_policy(log, GAMMA, n_types, seed, higher_is_better=False)
        learned = learned_values(
            hospital, policy, GAMMA, rollouts=RolloutSettings(n_rollouts=1500, seed=1 + seed)
        )
        truth = pd.concat([truth, learned[learned["policy"] != TYPE_KNOWN]])
        rows += [result.types.personalised, result.types.estimates]
    table = pd.concat(rows).reindex(columns=[*result.estimates, "type"]).astype({"type": "Int64"})
    truth = truth.rename(columns={"value": "truth", "se": "truth_se"}).drop(columns=["share", "type"])
    names = dict(_truth(n_types)[["type", "type_name"]].dropna().to_numpy())
    table["type_name"] = [names.get(kind, "all") for kind in table.pop("type")]
    return table.merge(truth).assign(n_types=n_types, seed=seed)


@cache
def _truth(n_types: int) -> pd.DataFrame:
    policies = [parse_policy(name, spec) for name, spec in POLICIES.items()]
    rollouts = RolloutSettings(n_rollouts=10_000)
    return true_values(HospitalSettings(n_types=n_types), policies, GAMMA, rollouts=rollouts)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    rows = rows.assign(
        error=rows["value"] - rows["truth"], covered=rows["truth"].between(rows["lower"], rows["upper"])
    )
    table = rows.groupby(["n_types", "type_name", "estimator", "policy"]).agg(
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
    if (rows["policy"] == USABLE).any():
        write_csv(gains := _gains(rows), folder / "gains.csv")
        print(gains.drop(columns="seed").agg(["mean", "sem", "min", "max"]).round(2).to_string())


def _gains(rows: pd.DataFrame) -> pd.DataFrame:
    """Per seed, the rolled-out cost of the usable policy and of the best one that is blind to the type."""
    costs = rows.query("n_types == 2 and type_name == 'all'").pivot_table("truth", "seed", "policy")
    table = pd.DataFrame({"usable": costs.pop(USABLE), "best_single": costs.min(axis=1)})
    return table.assign(gain=table["best_single"] - table["usable"]).reset_index()
