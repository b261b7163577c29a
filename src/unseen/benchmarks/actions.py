"""Every estimator on the hidden-action worlds, as the record gets worse.

The oracle is `drl` on the true action. τ cannot affect it, so it is the runs of `drl` at τ = 0.
"""

import time
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, seeds, truth
from unseen.evaluation.api import evaluate
from unseen.evaluation.settings import ESTIMATORS
from unseen.storage import atomic, write_csv
from unseen.worlds.hidden_actions import CartPole, Continuous, Tabular, ThreeActions, World, flip_rates

WORLDS = {"tabular": Tabular(), "continuous": Continuous(), "cartpole": CartPole(), "three": ThreeActions()}
PAPER = ("tabular", "continuous")
N_FOLDS = 5
TAUS = (0.0, 0.05, 0.1, 0.2, 0.3)
AUTHORS_RMSE = {
    ("tabular", "lure"): (0.101, 0.114, 0.174, 0.260),
    ("tabular", "drl"): (0.196, 0.344, 0.615, 0.856),
    ("continuous", "lure"): (0.114, 0.120, 0.146, 0.206),
    ("continuous", "drl"): (0.284, 0.528, 1.06, 1.60),
}
"""The stored results of Bian, Zhou and Cui, over 100 runs, for the positive τ."""

RUNS = {f"{name},{tau}": 200 if name in PAPER else 100 for name in WORLDS for tau in TAUS}
BATCHES = batch_names(RUNS, start=HELD_BACK)


def run_batch(batch: str) -> pd.DataFrame:
    parts = []
    with threadpool_limits(1):
        for position, (cell, seed) in enumerate(seeds(batch)):
            name, tau = cell.split(",")
            world = WORLDS[name]
            table = world.simulate(float(tau), seed)
            options = {  # in the paper's worlds the initial distribution is known
                "seed": seed,
                "errors": "random",
                "error_rates": flip_rates(float(tau), world.n_actions),
                "initial_states": world.initial_states() if isinstance(world, Tabular | Continuous) else None,
            }
            rows = _run(world, table, ESTIMATORS, options)
            if position < 3 and batch.endswith(
                f"0.2,first={HELD_BACK}"
            ):  # they share work, so time each alone
                rows["seconds"] = [_run(world, table, [by], options)["seconds"][0] for by in ESTIMATORS]
            else:
                rows["seconds"] = float("nan")
            parts.append(rows.assign(world=name, tau=float(tau), seed=seed, **truth(world, 500_000)))
    return pd.concat(parts, ignore_index=True)


def _run(world: World, table: pd.DataFrame, estimators: Any, options: dict[str, Any]) -> pd.DataFrame:
    log, began = world.log(table), time.process_time()
    result = evaluate(log, {"target": type(world).target}, world.gamma, estimators, N_FOLDS, **options)
    return result.estimates.assign(seconds=time.process_time() - began)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    oracle = rows[(rows["estimator"] == "drl") & (rows["tau"] == 0)].assign(estimator="oracle")
    table = performance(
        pd.concat([rows, *(oracle.assign(tau=tau) for tau in TAUS)]), ["world", "estimator", "tau"]
    )
    rows = pd.concat([rows, oracle], ignore_index=True)
    authors = {
        (*key, tau): rmse
        for key, row in AUTHORS_RMSE.items()
        for tau, rmse in zip(TAUS[1:], row, strict=True)
    }
    table["authors_rmse"] = [
        authors.get(key) for key in zip(table["world"], table["estimator"], table["tau"], strict=True)
    ]
    pooled = performance(rows, ["world", "estimator"])
    pooled["seconds"] = rows.groupby(["world", "estimator"])["seconds"].median().to_numpy()
    write_csv(table, folder / "by_tau.csv")
    write_csv(pooled, folder / "pooled.csv")
    _plot(table, pooled, folder / "actions.svg")
    print(pooled.round(3).to_string(index=False))


def _plot(table: pd.DataFrame, pooled: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(14, 12), layout="constrained")
    figure.suptitle("Simulated logs; bars are Monte Carlo errors")
    for column, (world, cells) in zip(
        figure.subplots(4, len(WORLDS)).T, table.groupby("world"), strict=False
    ):
        for axes, measure in zip(column, ("bias", "rmse", "coverage"), strict=False):
            for estimator, line in cells.groupby("estimator"):
                axes.errorbar(
                    line["tau"], line[measure], line[f"{measure}_se"], marker="o", ms=3, label=estimator
                )
            axes.set(xlabel="τ", ylabel=measure)
        stored = cells[(cells["estimator"] == "lure") & cells["authors_rmse"].notna()]
        column[1].plot(stored["tau"], stored["authors_rmse"], "k--", label="authors' lure")
        column[0].set_title(world)
        column[1].set_yscale("log")
        column[2].axhline(0.95, color="grey", linewidth=0.8)
        times = pooled[pooled["world"] == world]
        column[3].barh(times["estimator"], times["seconds"])
        column[3].set_xlabel("CPU seconds, with the checks")
    figure.legend(*figure.axes[len(WORLDS)].get_legend_handles_labels(), loc="outside lower center", ncols=10)
    with atomic(path) as scratch:
        figure.savefig(scratch, format="svg")
