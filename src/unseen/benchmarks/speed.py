"""Time and memory of `lure`, with its checks, on one thread. Each size runs in a process of its own."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.evaluation.api import evaluate
from unseen.storage import write_csv
from unseen.worlds.hidden_actions import Continuous, Wide

CASES = {
    "25000 rows,2 columns": (Continuous(), 500, 2, 9),
    "100000 rows,40 columns": (Wide(), 2_000, 5, 1),
    "1000000 rows,40 columns": (Wide(), 20_000, 5, 1),
}
"""The world, its subjects, the folds, and how many runs to take the median of."""
BATCHES = list(CASES)


def _measure(case: str) -> dict[str, object]:
    world, n_subjects, n_folds, count = CASES[case]
    log, walls, clocks = world.log(world.simulate(0.2, 0, n_subjects)), [], []
    with threadpool_limits(1):
        for _ in range(count):
            wall, clock = time.perf_counter(), time.process_time()
            result = evaluate(log, {"target": Continuous.target}, world.gamma, ["lure"], n_folds)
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
