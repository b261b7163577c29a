"""Values and error rates in worlds that the models do not fit, with each kind of record."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import batch_names, over_logs, performance, seeds
from unseen.evaluation.api import evaluate
from unseen.policy import PolicySpec
from unseen.storage import write_csv
from unseen.worlds.finite import GAMMA, N_SUBJECTS, RECORD_RATES, FiniteWorld
from unseen.worlds.graded import graded_ward
from unseen.worlds.icu_sepsis import icu_sepsis


class Setting(NamedTuple):
    make: Callable[[], FiniteWorld]
    sick: str
    """The policy that treats only the sick."""
    n_logs: int

    @property
    def policies(self) -> dict[str, PolicySpec]:
        return {"always": 1, "never": 0, "sick": self.sick}


class RecordKind(NamedTuple):
    columns: dict[str, Any]
    """What the log is given."""
    options: dict[str, Any]
    """What `evaluate` is told."""
    learns_rates: bool = False


_CORRECTED: dict[str, Any] = {"estimators": ["corrected"], "errors": "random"}
WORLDS = {
    "icu-sepsis": Setting(icu_sepsis, "sofa >= 7", 30),
    "graded": Setting(graded_ward, "pressure < 2 or oxygen == 0", 10),
}
RECORDS = {
    "exact": RecordKind({"action": "true_action"}, {"record": "exact", "estimators": ["drl"]}),
    "known rates": RecordKind({}, _CORRECTED | {"error_rates": RECORD_RATES}),
    "two records": RecordKind({"second_record": "second"}, _CORRECTED, learns_rates=True),
    "proxy": RecordKind(
        {"proxies": ["z"]}, _CORRECTED | {"estimators": ["lure", "corrected"]}, learns_rates=True
    ),
}
N_FOLDS, LOGS_PER_BATCH = 5, 2
BATCHES = batch_names(
    {f"{world},{record}": setting.n_logs for world, setting in WORLDS.items() for record in RECORDS},
    LOGS_PER_BATCH,
)


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.concat([run_log(*run) for run in seeds(batch, LOGS_PER_BATCH)], ignore_index=True)


def run_log(cell: str, seed: int, n_subjects: int = N_SUBJECTS) -> pd.DataFrame:
    """One log's estimates. ``cell`` is a world and a kind of record, with a comma between them."""
    name, record = cell.split(",")
    world, kind = WORLDS[name].make(), RECORDS[record]
    log = world.log(world.simulate(seed, n_subjects), **kind.columns)
    clock = time.process_time()
    result = evaluate(log, WORLDS[name].policies, GAMMA, n_folds=N_FOLDS, seed=seed, **kind.options)
    seconds = time.process_time() - clock
    rates = np.asarray(result.error_rates, dtype=float) if kind.learns_rates else np.full((2, 2), np.nan)
    return result.estimates.assign(
        world=name,
        record=record,
        seed=seed,
        transitions=len(log),
        cpu_seconds=seconds,
        false_rate=rates[0, 1],
        miss_rate=rates[1, 0],
        rate_error=np.abs(rates - RECORD_RATES).max(),
        truth=result.estimates["policy"].map(_truths(name)),
        truth_se=0.0,
    )


@cache
def _truths(world: str) -> dict[str, float]:
    setting = WORLDS[world]
    return {name: setting.make().true_value(policy) for name, policy in setting.policies.items()}


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    keys = ["world", "record", "estimator"]
    by_record = over_logs(rows, keys, ["false_rate", "miss_rate", "cpu_seconds"])
    by_record["worst_rate_error"] = rows.groupby(keys)["rate_error"].max().to_numpy()
    by_policy = performance(rows, [*keys, "policy"]).merge(
        over_logs(rows, [*keys, "policy"])[[*keys, "policy", "violated", "violated_se"]]
    )
    objections = rows[rows["verdict"] != "supported"].value_counts([*keys, "verdict", "check_id"])
    write_csv(rows, folder / "estimates.csv")
    write_csv(by_record, folder / "by_record.csv")
    write_csv(by_policy, folder / "by_policy.csv")
    write_csv(objections.sort_index().reset_index(), folder / "objections.csv")
    shown = [*keys, "policy", "bias", "bias_se", "rmse", "rmse_se", "mean_se", "coverage", "violated"]
    print(
        by_record.round(3).to_string(index=False),
        by_policy[shown].round(2).to_string(index=False),
        sep="\n\n",
    )
