"""Real records that are wrong, against the gold standard that was measured beside them.

The files are looked for as in `real_studies.py`. Raking needs Rscript, with r-survey and r-mass.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from threadpoolctl import threadpool_limits

from unseen.arrays import Flags, Floats, Ints
from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, run_in_r, seeds
from unseen.evaluation.api import evaluate
from unseen.evaluation.results import Evaluation
from unseen.storage import write_csv
from unseen.transitions import Transitions

ARMS = {"always": 1, "never": 0}
N_CHARTS, N_DRAWS, DRAWS_PER_BATCH = 600, 100, 20
NHANES = {
    "smoking and cadmium": ("smoker_self", "smoker_cotinine", "log_cadmium", 0),
    "smoking and white cells": ("smoker_self", "smoker_cotinine", "wbc", 0),
    "statin and cholesterol": ("chol_drug_self", "statin_bottle", "total_chol", 45),
}
"""The record, the gold standard, the outcome, and the least age."""
PEERS = "peers: "
CTN, CTN_TESTS, CTN_SHARE = "cocaine and opioids", 6, 0.2
SAMPLES = [*(f"{name},{design}" for name in NHANES for design in ("random", "stratified")), f"{CTN},random"]
DRAWN = batch_names(dict.fromkeys(SAMPLES, N_DRAWS), DRAWS_PER_BATCH, HELD_BACK)
BATCHES = [*NHANES, CTN, "hsv", *DRAWN, *(PEERS + batch for batch in DRAWN)]


@dataclass(frozen=True)
class Cohort:
    table: pd.DataFrame
    """With the columns ``id, record, gold, outcome``, and ``time`` if there are several steps."""
    state: list[str]

    def log(self, action: str, **columns: Any) -> Transitions:
        time = "time" if "time" in self.table else None
        return Transitions.from_frame(
            self.table, "id", time, self.state, action, "outcome", previous_action=bool(time), **columns
        )

    def evaluate(self, log: Transitions, **options: Any) -> Evaluation:
        return evaluate(log, ARMS, horizon=CTN_TESTS if "time" in self.table else 1, curve=False, **options)

    def contrast(self, method: str, log: Transitions, **options: Any) -> pd.DataFrame:
        found = self.evaluate(log, **options).contrasts
        return found.rename(columns={"difference": "value"}).assign(method=method)


def read_study(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ.get("UNSEEN_STUDY_DATA", ".")) / name)


@cache
def cohort(name: str) -> Cohort:
    if name in NHANES:
        (*columns, least_age), table = NHANES[name], read_study("nhanes.csv").astype({"race": "category"})
        table = (
            table.assign(log_cadmium=np.log(table["cadmium"]))
            .query(f"age >= {least_age}")
            .dropna(subset=columns)
        )
        table = table.rename(columns=dict(zip(columns, ("record", "gold", "outcome"), strict=True)))
        return Cohort(table.reset_index(drop=True), ["age", "male", "race"])
    table = read_study("ctn_weekly.csv").query("week >= 2").dropna(subset=["cocaine_urine", "opioid_urine"])
    table = table.rename(columns={"who": "id", "cocaine_self": "record", "cocaine_urine": "gold"})
    tests = table.astype({"trial": "category"}).sort_values(["id", "week"]).groupby("id")
    table = tests.obj.assign(time=tests.cumcount(), outcome=tests["opioid_urine"].shift(-1))
    table = table[(tests["week"].transform("size") > CTN_TESTS) & (table["time"] < CTN_TESTS)]
    base = [name for name in table if name.startswith("base_")]
    return Cohort(table.reset_index(drop=True), ["age", "male", "trial", *base, "opioid_urine"])


@cache
def gold_standard(name: str) -> pd.DataFrame:
    return cohort(name).contrast("gold standard", cohort(name).log("gold"), record="exact")


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        if batch == "hsv":
            return _hsv()
        by_peers, batch = batch.startswith(PEERS), batch.removeprefix(PEERS)
        name, _, design = batch.partition(",first=")[0].partition(",")
        rows = pd.concat(_with_charts(name, design, batch, by_peers) if design else _without_charts(name))
    truth = rows.get("truth", pd.Series(np.nan, rows.index)).fillna(gold_standard(name)["value"].iloc[0])
    return rows.assign(contrast=name, design=design, truth=truth, truth_se=0.0).reset_index(drop=True)


def _without_charts(name: str) -> Iterator[pd.DataFrame]:
    own = cohort(name)
    log, rates = own.log("record"), pd.crosstab(own.table["gold"], own.table["record"], normalize="index")
    yield gold_standard(name)
    yield own.contrast("trusting the record", log, record="exact")
    for errors in ("any", "random"):
        yield own.contrast(
            f"true rates, {errors}", log, estimators=["corrected"], error_rates=rates, errors=errors
        )


def _with_charts(name: str, design: str, batch: str, by_peers: bool) -> Iterator[pd.DataFrame]:
    """The stratified design takes equally many of each record and third of the outcome.

    The peers are told the design. `corrected` has to estimate the chances.
    """
    own, draws = cohort(name), {}
    people = own.table.drop_duplicates("id")
    thirds = pd.qcut(people["outcome"], 3, labels=False) if design == "stratified" else None
    stratum = np.zeros(len(people), int) if thirds is None else (3 * people["record"] + thirds).to_numpy(int)
    for _, seed in seeds(batch, DRAWS_PER_BATCH):
        chosen, weight = _sample(stratum, round(CTN_SHARE * len(people)) if name == CTN else N_CHARTS, seed)
        draws[f"draw{seed}"] = chosen * 1
        if by_peers:
            alone = replace(own.log("gold"), weight=weight).select_subjects(chosen)
            yield own.contrast("validated alone", alone, record="exact", seed=seed)
        else:
            chart = own.table["gold"].where(own.table["id"].isin(people["id"][chosen]))
            log = replace(own, table=own.table.assign(chart=chart)).log("record", validated_action="chart")
            yield own.contrast("corrected", log, estimators=["corrected"], seed=seed)
    if by_peers and name in NHANES:
        columns = own.table[["record", "gold", "outcome", *own.state]].assign(stratum=stratum)
        yield run_in_r("raking.R", [columns, pd.DataFrame(draws)]).assign(method="raking", verdict="")


def _sample(stratum: Ints, size: int, seed: int) -> tuple[Flags, Floats]:
    """Who is chosen, and one over each subject's chance."""
    sizes, order = np.bincount(stratum), pd.Series(np.random.default_rng(seed).random(len(stratum)))
    each = size // len(sizes)
    return (order.groupby(stratum).rank() <= each).to_numpy(), sizes[stratum] / each


def _hsv() -> pd.DataFrame:
    """The log odds ratio, with no covariates. The reference is maximum likelihood with differential error."""
    table, rows = read_study("hsv.csv"), []
    log = Transitions.from_frame(table, "id", None, [], "hsv_blot", "cancer", validated_action="hsv_refined")
    found = evaluate(log, ARMS, estimators=["corrected", "drl"]).estimates
    for name, method in (("corrected", "corrected"), ("drl", "trusting the record")):
        own = found[found["estimator"] == name]
        rows.append(
            {"method": method, "value": -np.diff(logit(own["value"]))[0], "verdict": own["verdict"].max()}
        )
    exposed = (
        table.groupby(["cancer", "hsv_blot"])["hsv_refined"].transform("mean").groupby(table["cancer"]).mean()
    )
    return pd.DataFrame(rows).assign(contrast="hsv", design="", truth=np.diff(logit(exposed))[0])


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows, folder / "estimates.csv")
    once = rows[rows["design"] == ""].reindex(
        columns=["contrast", "method", "value", "least", "most", "lower", "upper", "truth", "verdict"]
    )
    print(once.round(3).to_string(index=False, na_rep=""))
    if len(drawn := rows[rows["design"] != ""]):
        table = performance(drawn, keys := ["contrast", "design", "method"])
        write_csv(table, folder / "by_cell.csv")
        print(
            table[[*keys, "runs", "bias", "rmse", "rmse_se", "mean_se", "coverage", "supported"]]
            .round(3)
            .to_string(index=False)
        )
