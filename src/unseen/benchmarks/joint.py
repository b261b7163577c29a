"""The joint model of latent types and hidden actions: coverage, error, and the cost of choosing the types."""

from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from unseen.benchmarks.replications import HELD_BACK, batch_names, performance, seeds, truth
from unseen.evaluation.api import evaluate
from unseen.storage import write_csv
from unseen.worlds.hidden_actions import Typed, flip_rates

WORLDS = {
    "1 type": Typed((1.0,), (1.0,)),
    "2 types": Typed(),
    "3 types": Typed((1.0, -0.6, 2.2), (0.45, 0.3, 0.25)),
    "2 types that start and are treated differently": Typed(shift=0.6),
    "2 types in fixed shares": Typed(fixed_shares=True),
}
CELLS = [f"{name},{tau}" for name in list(WORLDS)[:3] for tau in (0.0, 0.1, 0.3)]
CELLS += [f"{name},0.2" for name in list(WORLDS)[3:]]
BATCHES = batch_names(dict.fromkeys(CELLS, 60), start=HELD_BACK)


def run_batch(batch: str) -> pd.DataFrame:
    parts = []
    with threadpool_limits(1):
        for cell, seed in seeds(batch):
            name, tau = cell.split(",")
            world = WORLDS[name]
            log, rates = world.log(world.simulate(float(tau), seed)), flip_rates(float(tau))
            # The grid takes two folds, to save time. The other worlds take the default, and all estimators.
            in_grid = tau != "0.2"
            estimators = ["posterior", *([] if in_grid else ["lure", "corrected", "drl"])]
            run = partial(
                evaluate,
                log,
                {"target": Typed.target},
                world.gamma,
                estimators,
                2 if in_grid else 5,
                seed,
                rates,
                personalise=False,
                errors="random",
            )
            # The number of types is never given, except to price `auto` where there is only one.
            results = {"auto": run(n_types="auto")}
            right = results["auto"].types.n_types == len(world.shares)
            if len(world.shares) == 1:  # when auto answers one, it is the same fit
                results["one"] = results["auto"] if right else run(n_types=1)
            for setting, result in results.items():
                rows = result.estimates.assign(world=name, tau=float(tau), n_types=setting, right_count=right)
                parts.append(rows.assign(seed=seed, **truth(world)))
    return pd.concat(parts, ignore_index=True)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    keys = ["estimator", "n_types", "world", "tau"]
    table = performance(rows, keys).join(rows.groupby(keys)["right_count"].mean(), on=keys)
    # With fixed shares, the interval's allowance for sampling them is idle, so that cell is left out.
    pooled = performance(
        rows[(rows["n_types"] == "auto") & ~rows["world"].str.contains("fixed")], ["estimator"]
    )
    write_csv(table, folder / "by_cell.csv")
    write_csv(pooled, folder / "pooled.csv")
    print(table.round(3).to_string(index=False), pooled.round(3).to_string(index=False), sep="\n")
