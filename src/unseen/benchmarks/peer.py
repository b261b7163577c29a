"""Risk by a horizon with an exact record, beside R's lmtp on the same simulated logs.

It needs Rscript on the PATH, with the packages lmtp and ranger.
"""

import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import performance, run_in_r, seeds
from unseen.evaluation.api import evaluate
from unseen.storage import write_csv
from unseen.transitions import Transitions
from unseen.worlds.graded import COST_OF_DEATH, graded_ward

N_LOGS, N_SUBJECTS, HORIZON = 10, 3_000, 6
POLICIES = {"always": 1, "never": 0}
BATCHES = [f"{method},first={i}" for i in range(N_LOGS) for method in ("lmtp", "unseen")]


def run_batch(batch: str) -> pd.DataFrame:
    method, _, position = batch.partition(",")
    ((_, seed),), world = seeds(f"peer,{position}", 1), graded_ward()
    table = world.simulate(seed, N_SUBJECTS, HORIZON)
    table["died"] = 1 * (table["after_end"] == COST_OF_DEATH)
    rows = {"lmtp": _by_lmtp, "unseen": _by_unseen}[method](table, list(world.states.columns), seed)
    truths = {name: world.risk_of_death(policy, HORIZON, ever=False) for name, policy in POLICIES.items()}
    return rows.assign(method=method, seed=seed, truth=rows["policy"].map(truths), truth_se=0.0)


def _by_unseen(table: pd.DataFrame, state: list[str], seed: int) -> pd.DataFrame:
    with threadpool_limits(1):
        clock = time.process_time()
        log = Transitions.from_frame(table, "id", "t", state, "true_action", "died", terminal="end")
        rows = evaluate(log, POLICIES, record="exact", horizon=HORIZON, seed=seed).estimates
        return rows.assign(cpu_seconds=(time.process_time() - clock) / len(POLICIES))


def _by_lmtp(table: pd.DataFrame, state: list[str], seed: int) -> pd.DataFrame:
    """It takes one row per patient, with an end carried forward, and discharge as a competing event."""
    long = table[state].add_prefix("s_").assign(id=table["id"], t=table["t"], a=table["true_action"], seen=1)
    wide = long.assign(died=table["died"], left=table["end"] - table["died"]).pivot(index="id", columns="t")
    wide = wide.set_axis(
        [f"{name}_{step}" for name in wide.columns.unique(0) for step in range(HORIZON)], axis=1
    )
    for name in ("died", "left", "seen"):
        wide.update(wide.filter(regex=f"^{name}_").ffill(axis=1))
    return run_in_r("lmtp.R", [wide], HORIZON, seed % 2**31).assign(verdict="")


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    table = performance(rows, ["method", "policy"]).merge(
        rows.groupby(["method", "policy"], as_index=False)[["cpu_seconds"]].mean()
    )
    write_csv(rows, folder / "estimates.csv")
    write_csv(table, folder / "peer.csv")
    shown = [
        "method",
        "policy",
        "runs",
        "bias",
        "bias_se",
        "rmse",
        "rmse_se",
        "mean_se",
        "coverage",
        "cpu_seconds",
    ]
    print(table[shown].round(4).to_string(index=False))
