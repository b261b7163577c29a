"""Target trials: time zero, subgroups, weights and clusters, on simulated cohorts and beside two peers.

The batches `seq` need UNSEEN_PEER_PYTHON, a Python with pySEQTarget. `nhanes` needs Rscript with r-survey,
and the files of `records.py`.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.records import NHANES, read_study
from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, run_in_r, run_script, seeds
from unseen.errors import InputError
from unseen.evaluation.api import evaluate
from unseen.evaluation.results import Evaluation
from unseen.storage import write_csv
from unseen.transitions import Transitions
from unseen.worlds.dispensing import (
    HORIZON,
    KEPT,
    LEAST_SEVERITY,
    N_QUARTERS,
    WASHOUT,
    Dispensing,
    case_cohort,
)
from unseen.worlds.transplant import simulate_waiting_list

ARMS = {"always": 1, "never": 0}
SUBGROUPS = ["female", "diabetes", "severity > 0.5"]
COHORT, PER_BATCH, BOOTSTRAPS, SEEDS_COMPARED = Dispensing(in_diabetes=0.5), 10, 200, 5
WORLDS = {
    "no effect": replace(COHORT, benefit=0),
    "rising risk": replace(COHORT, trend=0.2),
    "16 clinics": replace(COHORT, n_clinics=16, is_sample=True),
}
RECORDS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "charts": ("dispensed", {"validated_action": "chart"}, {"estimators": ["corrected"]}),
    "rates": ("coin", {}, {"estimators": ["corrected"], "error_rates": [[0.9, 0.1], [0.1, 0.9]]}),
}
"""The action's column, and the further arguments of `from_frame` and of `evaluate`. Other cells are exact."""
CELLS = {"exact,first": 100, "exact,every": 100, "no effect,first": 100, "16 clinics,first": 200}
CELLS |= {"charts,first": 100, "charts,every": 30, "rates,first": 20, "intention,first": 120}
CELLS |= {"transplant,first": 40, "transplant,every": 40, "rising risk,every": 20, "case-cohort,first": 100}
PEERED = [f"seq,{time_zero},first={HELD_BACK + i}" for i in range(10) for time_zero in ("first", "every")]
BATCHES = [*batch_names(CELLS, PER_BATCH, HELD_BACK), *PEERED, "seeds", "nhanes"]


def run_batch(batch: str) -> pd.DataFrame:
    name, _, time_zero = batch.partition(",first=")[0].partition(",")
    with threadpool_limits(1):
        if name in ("seeds", "nhanes"):
            return pd.DataFrame(_by_seed() if name == "seeds" else _against_survey()).assign(cell=name)
        run = {"seq": _against_seq, "transplant": _transplant}.get(name, _one_log)
        return pd.concat(
            run(name, time_zero, seed).assign(cell=cell, seed=seed)
            for cell, seed in seeds(batch, 1 if name == "seq" else PER_BATCH)
        )


@cache
def _truths(world: Dispensing, action: str, time_zero: str) -> pd.DataFrame:
    risks = world.true_risks(action, time_zero)
    return risks.assign(difference=risks["always"] - risks["never"], intention=risks["start"] - risks["wait"])


def _with_truth(rows: pd.DataFrame, starts: pd.DataFrame) -> pd.DataFrame:
    """Each row's ``policy`` is a column of the ``starts``."""

    def truth(row: dict[Any, Any]) -> tuple[float, float]:
        own = starts[starts.eval(row["subgroup"]) == row["level"]] if row["subgroup"] else starts
        values = own[row["policy"]]
        return float(np.average(values, weights=own["weight"])), float(
            values.std() / own["id"].nunique() ** 0.5
        )

    rows = rows.reindex(columns=[*rows, *{"subgroup", "level"} - {*rows}]).fillna({"subgroup": ""})
    rows[["truth", "truth_se"]] = list(map(truth, rows.to_dict("records")))
    return rows.assign(level=rows["level"].fillna("").astype(str))


def _rows(result: Evaluation, contrast: str = "difference") -> pd.DataFrame:
    differences = pd.concat([result.contrasts, result.subgroups]).rename(columns={"difference": "value"})
    return pd.concat([result.estimates, differences.assign(policy=contrast)], ignore_index=True)


def _one_log(name: str, time_zero: str, seed: int) -> pd.DataFrame:
    world, (action, columns, options) = (
        WORLDS.get(name, COHORT),
        RECORDS.get(name, ("taken", {}, {"record": "exact"})),
    )
    table = world.simulate(seed)
    if name == "case-cohort":
        table, columns = case_cohort(table, seed), {"weight": "weight"}
    log = world.log(table, action, time_zero=time_zero, **columns)
    policies: dict[str, Any] = ARMS
    if name == "intention":
        policies = {"start": "1 if step == 0 else usual", "wait": "0 if step == 0 else usual"}
    result = evaluate(log, policies, horizon=HORIZON, curve=False, subgroups=SUBGROUPS, seed=seed, **options)
    return _with_truth(
        _rows(result, name if name == "intention" else "difference"), _truths(world, action, time_zero)
    )


def _transplant(_: str, time_zero: str, seed: int) -> pd.DataFrame:
    """Nobody has a transplant on the day of listing, so the trials begin a month later."""
    log = Transitions.from_frame(
        simulate_waiting_list(2_000, seed),
        *("id", "start", ["age"], "transplant"),
        period=30,
        follow_up_end="stop",
        status="event",
        previous_action=True,
        eligibility={"still waiting": "count(transplant, 1) == 0"},
        time_zero=time_zero,
    )
    rows = _rows(evaluate(log, ARMS, record="exact", horizon=6, curve=False, seed=seed))
    return rows.query("policy == 'difference'").assign(subgroup="", level="", truth=0.0, truth_se=0.0)


def _against_seq(_: str, time_zero: str, seed: int) -> pd.DataFrame:
    """Each gives both curves, with intervals, on one thread."""
    if not (python := os.environ.get("UNSEEN_PEER_PYTHON")):
        raise InputError("This batch needs UNSEEN_PEER_PYTHON: the path of a Python that has pySEQTarget.")
    table, clock = COHORT.simulate(seed), time.process_time()
    ours = _rows(evaluate(COHORT.log(table, time_zero=time_zero), ARMS, record="exact", horizon=HORIZON))
    ours = ours.assign(method="unseen", cpu_seconds=time.process_time() - clock)
    taken = table.groupby("id")["taken"]
    is_new = sum(taken.shift(lag) for lag in range(1, WASHOUT + 1)) == 0
    for_peer = table[["id", "quarter", "age", "diabetes", "severity", "taken", "event"]].assign(
        eligible=1 * (is_new & (table["severity"] > LEAST_SEVERITY)),
        protection=sum(
            (1 - KEPT) * KEPT**lag * taken.shift(lag + 1, fill_value=0) for lag in range(N_QUARTERS)
        ),
        lost=1
        * (
            ~table["id"].duplicated(keep="last") & (table["event"] == 0) & (table["quarter"] < N_QUARTERS - 1)
        ),
    )
    if time_zero == "first":
        for_peer["eligible"] *= for_peer.groupby("id")["eligible"].cumsum() == 1
    command = ["env", "POLARS_MAX_THREADS=1", "OMP_NUM_THREADS=1", python, "-P"]
    theirs = run_script(command, "seq_target.py", [for_peer], HORIZON, BOOTSTRAPS).assign(
        method="pySEQTarget"
    )
    return _with_truth(pd.concat([ours, theirs], ignore_index=True), _truths(COHORT, "taken", time_zero))


def _by_seed() -> Iterator[dict[str, Any]]:
    """How far the folds' seed moves each estimate, in its standard errors."""
    world = WORLDS["16 clinics"]
    for log in (world.log(world.simulate(HELD_BACK + i)) for i in range(PER_BATCH)):
        runs = pd.concat(
            _rows(evaluate(log, ARMS, record="exact", horizon=HORIZON, curve=False, seed=seed))
            for seed in range(SEEDS_COMPARED)
        )
        for policy, own in runs.groupby("policy"):
            moves = {"sd": own["value"].std(), "range": np.ptp(own["value"])}
            yield {"policy": policy} | {name: size / own["se"].mean() for name, size in moves.items()}


def _against_survey() -> Iterator[dict[str, Any]]:
    survey = read_study("nhanes.csv")
    designs = {"units within strata": ["stratum", "psu"], "strata": ["stratum"], "unit numbers": ["psu"]}
    for _, action, outcome, _ in NHANES.values():
        table = survey.assign(log_cadmium=np.log(survey["cadmium"])).dropna(subset=[action, outcome])
        for design, names in designs.items():
            log = Transitions.from_frame(
                table, None, None, [], action, outcome, weight="weight", cluster=names
            )
            ours = evaluate(log, ARMS, record="exact").contrasts.iloc[0]
            given = {"outcome": table[outcome], "action": table[action], "weight": table["weight"]}
            theirs = run_in_r("survey.R", [pd.DataFrame(given | {"cluster": log.cluster})]).iloc[0]
            ratios = {"value": ours["difference"] / theirs["value"], "se": ours["se"] / theirs["se"]}
            yield {"policy": outcome, "level": design, **ratios}


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows, folder / "estimates.csv")
    kind = rows["cell"].str.partition(",")[0]
    if len(own := rows[~kind.isin(["seq", "seeds", "nhanes"])]):
        table = performance(own, ["cell", "policy", "subgroup", "level"])
        write_csv(table, folder / "by_cell.csv")
        shown = ["runs", "bias", "bias_se", "rmse", "mean_se", "coverage", "coverage_se", "supported"]
        print(table.set_index(list(table)[:4])[shown].round(4).to_string())
    if "p_interaction" in rows:
        tests = rows.dropna(subset="p_interaction").drop_duplicates(["cell", "seed", "subgroup"])
        rejects = (tests["p_interaction"] < 0.05).groupby([tests["cell"], tests["subgroup"]])
        print("Interactions found at 5%", rejects.agg(["mean", "sem"]).round(3).to_string(), sep="\n")
    if len(own := rows[kind == "seq"]):
        table = performance(own, keys := ["cell", "policy", "method"]).set_index(keys)
        table["cpu_seconds"] = own.groupby(keys)["cpu_seconds"].mean()
        print(
            table[["runs", "bias", "rmse", "rmse_se", "mean_se", "coverage", "cpu_seconds"]]
            .round(4)
            .to_string()
        )
    if len(own := rows[kind == "seeds"]):
        print(own.groupby("policy")[["sd", "range"]].agg(["mean", "max"]).round(2).to_string())
    if len(own := rows[kind == "nhanes"]):
        print(
            "Ours over R's", own[["policy", "level", "value", "se"]].round(3).to_string(index=False), sep="\n"
        )
