"""Planned chart reviews against random ones: on the real records of `records.py`, over time, and in speed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks import records
from unseen.benchmarks.records import ARMS, DRAWS_PER_BATCH, N_CHARTS, N_DRAWS, NHANES, PEERS
from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, seeds
from unseen.evaluation.api import evaluate, plan_review
from unseen.storage import write_csv
from unseen.transitions import Transitions
from unseen.worlds.memory import MemoryWorld

WORLD, OVER_TIME, N_LOGS = MemoryWorld("builds", n_subjects=3_000, horizon=6), ("lasting", "differential"), 40
WAVES = {"one wave": (1.0,), "two waves": (0.5, 0.5), "random": ()}
"""The share of the charts in each."""
CELLS = {f"{name},{design}": N_DRAWS for name in NHANES for design in WAVES if design != "random"}
CELLS |= {f"{name},{design}": N_LOGS for name in OVER_TIME for design in WAVES}
RAKED = batch_names({f"{PEERS}{name},random": N_DRAWS for name in NHANES}, DRAWS_PER_BATCH, HELD_BACK)
BATCHES = [*batch_names(CELLS, DRAWS_PER_BATCH, HELD_BACK), *RAKED, "speed"]


def run_batch(batch: str) -> pd.DataFrame:
    if batch.startswith(PEERS):
        return records.run_batch(batch).query("method == 'raking'").assign(design="random, raked")
    with threadpool_limits(1):
        if batch == "speed":
            return _speed()
        name, design, _ = batch.split(",")
        found = [_one_review(name, WAVES[design], seed) for _, seed in seeds(batch, DRAWS_PER_BATCH)]
    return pd.DataFrame(found).assign(contrast=name, design=design)


def _one_review(name: str, shares: Sequence[float], seed: int) -> dict[str, Any]:
    question: dict[str, Any]
    if name in NHANES:
        own = records.cohort(name)
        table, truth = own.table, (records.gold_standard(name)["value"].iloc[0], 0.0)
        question, n_charts = {"horizon": 1}, N_CHARTS

        def build(table: pd.DataFrame, **columns: str) -> Transitions:
            return replace(own, table=table).log("record", **columns)
    else:
        table, truth = WORLD.simulate(seed).rename(columns={"true_action": "gold"}), _true_contrast()
        question, n_charts = WORLD.question, WORLD.n_subjects // 10

        def build(table: pd.DataFrame, **columns: str) -> Transitions:
            return WORLD.log(table, name, **columns)

    log, predicted = reviewed(table, build, n_charts, shares, seed, question)
    found = evaluate(log, ARMS, estimators=["corrected"], seed=seed, **question).contrasts.iloc[0]
    figures = {"value": found["difference"], **found[["se", "lower", "upper", "verdict"]]}
    return figures | {"predicted_se": predicted, "truth": truth[0], "truth_se": truth[1]}


def reviewed(
    table: pd.DataFrame,
    build: Callable[..., Transitions],
    n_charts: int,
    shares: Sequence[float],
    seed: int,
    question: dict[str, Any],
) -> tuple[Transitions, float]:
    """The log after all waves, and the last plan's standard error. A plan sees ``gold`` only as charts."""
    log, read, predicted = build(table), list[Any](), np.nan

    def with_charts(chance: "pd.Series[float] | float") -> Transitions:
        charted = table.assign(chart=table["gold"].where(table["id"].isin(read)), chance=chance)
        return build(charted, validated_action="chart", validation_chance="chance")

    for share in shares:
        plan = plan_review(log, ARMS, round(share * n_charts), seed, **question)
        read, predicted = [*read, *plan.chosen], plan.se
        log = with_charts(table["id"].map(plan.chances))
    if not shares:
        read = list(np.random.default_rng([seed, 1]).permutation(log.subject_ids)[:n_charts])
        log = with_charts(n_charts / log.n_subjects)
    return log, predicted


@cache
def _true_contrast() -> tuple[float, float]:
    (always, never), errors = np.array([WORLD.true_value(policy) for policy in ARMS.values()]).T
    return always - never, float(np.hypot(*errors))


def _speed() -> pd.DataFrame:
    """CPU seconds on one log, before any chart and after a first wave."""
    world = replace(WORLD, n_subjects=100_000, horizon=12)
    table, seconds = world.simulate(HELD_BACK).rename(columns={"true_action": "gold"}), {}
    first, _ = reviewed(table, lambda own, **more: world.log(own, "lasting", **more), 400, (), 0, {})
    for name, function, log, options in (
        ("exact-record estimate", evaluate, world.log(table, "gold"), {"record": "exact"}),
        ("first plan", plan_review, world.log(table, "lasting"), {"n_subjects": 400}),
        ("second plan", plan_review, first, {"n_subjects": 400}),
    ):
        started = time.process_time()
        function(log, ARMS, **world.question, **options)
        seconds[name] = time.process_time() - started
    return pd.DataFrame({"contrast": "speed", "design": list(seconds), "seconds": list(seconds.values())})


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows, folder / "estimates.csv")
    if len(speed := rows[rows["contrast"] == "speed"]):
        print(speed[["design", "seconds"]].round(1).to_string(index=False))
    if not len(rows := rows[rows["contrast"] != "speed"]):
        return
    table = performance(rows, keys := ["contrast", "design"]).set_index(keys)
    table["predicted_se"] = rows.reindex(columns=[*keys, "predicted_se"]).groupby(keys)["predicted_se"].mean()
    write_csv(table.reset_index(), folder / "by_cell.csv")
    shown = ["runs", "bias", "rmse", "rmse_se", "mean_se", "predicted_se", "coverage", "supported"]
    print(table[shown].round(3).to_string())
    rmse, noise = table["rmse"].unstack(), ((table["rmse_se"] / table["rmse"]) ** 2).unstack()
    for design in ("one wave", "two waves") if "random, raked" in rmse else ():
        ratios = (rmse[design] / rmse["random, raked"]).dropna()
        error = np.sqrt((noise[design] + noise["random, raked"]).sum()) / len(ratios)
        mean = np.exp(np.log(ratios).mean())
        print(f"{design}: {mean:.3f} ± {mean * error:.3f} of raking's RMSE, as a geometric mean")
        for name, ratio in ratios.items():  # a variance goes with 1/n − 1/N
            size = len(records.cohort(str(name)).table)
            print(f"  {name}: as {1 / (ratio**2 * (1 / N_CHARTS - 1 / size) + 1 / size):,.0f} random charts")
