"""Time and memory of `evaluate`, with its checks, on one thread. Each size runs in a process of its own."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.evaluation.api import evaluate
from unseen.policy import PolicySpec
from unseen.storage import write_csv
from unseen.worlds import wide
from unseen.worlds.hidden_actions import Continuous, Wide, World

TAU = 0.2


class Case(NamedTuple):
    world: World | wide.WideState
    n_subjects: int
    n_folds: int = 5
    runs: int = 1
    """How many to take the median of."""
    estimators: tuple[str, ...] = ("lure",)


_DEFAULTS_AND_POSTERIOR = ("lure", "drl", "posterior")
CASES = {
    "25000 rows,2 columns": Case(Continuous(), 500, n_folds=2, runs=9),
    "100000 rows,40 columns": Case(Wide(), 2_000),
    "1000000 rows,40 columns": Case(Wide(), 20_000),
    "2000 rows,1000 columns": Case(
        wide.WideState(n_columns=1_000, confounder="factor"), 250, estimators=_DEFAULTS_AND_POSTERIOR
    ),
    "2000 rows,900 levels": Case(
        wide.WideState(n_levels=900, confounder="one"), 250, estimators=_DEFAULTS_AND_POSTERIOR
    ),
}
BATCHES = list(CASES)


def _measure(case: str) -> dict[str, object]:
    world, n_subjects, n_folds, count, estimators = CASES[case]
    policy: PolicySpec
    if isinstance(world, World):
        log, policy, gamma = world.log(world.simulate(TAU, 0, n_subjects)), Continuous.target, world.gamma
    else:
        log, policy, gamma = world.log(world.simulate(0, n_subjects)), 1, wide.GAMMA
    walls, clocks = [], []
    with threadpool_limits(1):
        for _ in range(count):
            wall, clock = time.perf_counter(), time.process_time()
            result = evaluate(log, {"target": policy}, gamma, estimators, n_folds)
            walls.append(time.perf_counter() - wall)
            clocks.append(time.process_time() - clock)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    times = {"wall_seconds": np.median(walls), "cpu_seconds": np.median(clocks), "peak_gib": peak}
    return {"case": case, "folds": n_folds, **times, **result.estimates.iloc[0][["value", "se", "verdict"]]}


def run_batch(batch: str) -> pd.DataFrame:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pd.DataFrame([pool.submit(_measure, batch).result()])


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows, folder / "speed.csv")
    print(rows.round(3).to_string(index=False))
