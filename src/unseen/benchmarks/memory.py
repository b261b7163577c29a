"""Values where the past matters beyond the state, with default settings."""

import time
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, seeds
from unseen.evaluation.api import evaluate
from unseen.policy import PolicySpec, Shift
from unseen.storage import write_csv
from unseen.worlds.memory import BENEFITS, RECORD_RATES, MemoryWorld

N_LOGS, LOGS_PER_BATCH = 40, 10


@dataclass(frozen=True)
class Cell:
    """The target is ``policy`` against never treating."""

    world: MemoryWorld
    policy: PolicySpec = 1
    columns: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=lambda: {"record": "exact"})


def _with_rates(world: MemoryWorld, action: str = "a", errors: str = "random", **columns: Any) -> Cell:
    options = {"estimators": ["corrected"], "error_rates": RECORD_RATES, "errors": errors}
    return Cell(world, 1, {"action": action, **columns}, options)


def _with_charts(world: MemoryWorld, action: str, chart: str, **columns: Any) -> Cell:
    return Cell(
        world, 1, {"action": action, "validated_action": chart, **columns}, {"estimators": ["corrected"]}
    )


_BUILDS, _LATE = MemoryWorld("builds"), MemoryWorld(late_confounder=0.3)
CELLS = {
    **{name: Cell(MemoryWorld(name)) for name in BENEFITS},
    **{f"{name} without habit": Cell(MemoryWorld(name, habit=0)) for name in ("none", "builds", "wears off")},
    **{f"builds at strength {x}": Cell(replace(_BUILDS, strength=x)) for x in (0.1, 0.2, 0.4)},
    **{
        f"{name} for ever": Cell(MemoryWorld(name, horizon=None)) for name in ("none", "wears off", "delayed")
    },
    "builds in 300 subjects": Cell(replace(_BUILDS, n_subjects=300)),
    "late confounder": Cell(_LATE),
    "late confounder with lags": Cell(_LATE, columns={"lags": {"z": 2}}),
    "late confounder guiding at once": Cell(replace(_LATE, is_guided_late=False)),
    "nadir": Cell(MemoryWorld(nadir=0.6)),
    **{f"stale {x}": Cell(MemoryWorld(stale=x)) for x in (0.1, 0.5)},
    "four steps then stop": Cell(_BUILDS, "1 if steps_treated < 4 else 0"),
    "two low values": Cell(_BUILDS, "previous_action == 1 or (x < 0 and x_lag1 < 0)", {"lags": {"x": 1}}),
    "late modifier": Cell(MemoryWorld(late_modifier=0.3, habit=0), "z > 1"),
    "shift": Cell(_BUILDS, Shift(3)),
    **{
        f"wrong record and {name}": _with_rates(MemoryWorld(name)) for name in ("none", "builds", "wears off")
    },
    "wrong record and late confounder": _with_rates(_LATE),
    "wrong record and late confounder with lags": _with_rates(_LATE, lags={"z": 2}),
    **{f"wrong record and stale {x}": _with_rates(MemoryWorld(stale=x)) for x in (0.1, 0.5)},
    **{
        f"previous action and {record} with errors {errors}": _with_rates(
            MemoryWorld("rebound", habit=2.5), record, errors, previous_action=True
        )
        for record, errors in (("a", "random"), ("lasting", "random"), ("lasting", "any"))
    },
    "subjects' charts and lasting": _with_charts(_BUILDS, "lasting", "subject_chart"),
    "subjects' charts and differential": _with_charts(_BUILDS, "differential", "subject_chart"),
    "rows' charts and differential": _with_charts(MemoryWorld(), "differential", "row_chart"),
    "rows' charts and a past that matters": _with_charts(_BUILDS, "a", "row_chart"),
}
BATCHES = batch_names(dict.fromkeys(CELLS, N_LOGS), LOGS_PER_BATCH, HELD_BACK)


def run_batch(batch: str) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.concat([run_log(*run) for run in seeds(batch, LOGS_PER_BATCH)], ignore_index=True)


def run_log(name: str, seed: int) -> pd.DataFrame:
    cell = CELLS[name]
    log = cell.world.log(cell.world.simulate(seed), **cell.columns)
    clock = time.process_time()
    result = evaluate(
        log, {"policy": cell.policy, "never": 0}, seed=seed, **cell.world.question, **cell.options
    )
    return result.contrasts.rename(columns={"difference": "value"}).assign(
        cell=name,
        seed=seed,
        cpu_seconds=time.process_time() - clock,
        history="; ".join(result.history),
        **_truth(name),
    )


@cache
def _truth(name: str) -> dict[str, float]:
    values, errors = zip(*map(CELLS[name].world.true_value, (CELLS[name].policy, 0)), strict=True)
    return {"truth": values[0] - values[1], "truth_se": float(np.hypot(*errors))}


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    keys, rows = ["cell", "estimator"], rows.assign(with_history=rows["history"].fillna("") != "")
    table = performance(rows, keys).join(rows.groupby(keys)[["with_history", "cpu_seconds"]].mean(), on=keys)
    write_csv(rows, folder / "estimates.csv")
    write_csv(table, folder / "by_cell.csv")
    shown = [
        "runs",
        "bias",
        "bias_se",
        "rmse",
        "mean_se",
        "coverage",
        "supported",
        "supported_miss",
        "with_history",
    ]
    print(table[[*keys, *shown]].round(2).to_string(index=False))
