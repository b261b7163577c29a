"""How well latent types are recovered in simulated worlds, scored on new individuals only.

A batch is ``part,world,individuals,steps,seed``. The seed draws the world's matrices, its individuals and
the fit. Methods are told the true number of types, except for ``auto``; Case 3 gets 24 codes.
In worlds with true ends, ``steps`` is the most that an individual has.
"""

import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from unseen.benchmarks import type_methods as methods
from unseen.benchmarks.type_methods import METHODS, Fitted, Task
from unseen.factors.correlation import canonical_correlations, correlations
from unseen.storage import atomic, write_csv
from unseen.worlds.icu_sepsis import icu_sepsis
from unseen.worlds.latent_types import Population, TypeWorld
from unseen.worlds.short_stays import LONGEST, MINORITIES, ShortStays

N_NEW = 1000
N_STAYS, N_NEW_STAYS = 2000, 5000
"""A tenth of the individuals may be all of a type, and each has few steps."""
STAYS = [case for case, minorities in MINORITIES.items() if minorities]
ICU_SEPSIS = "icu_sepsis"
BAYES = "Bayes' rule (ceiling)"
SIZES = {"case1": 100, "response": 100, "case2": 500, "case3": 100}
AUTOS = methods.AUTO, methods.AUTO_ONCE
PARTS = {
    "headline": [methods.DEFAULT, BAYES],
    "stays": [methods.AUTO_ONCE, methods.COUNTS, BAYES],
    "sepsis": [methods.AUTO_ONCE],
    "auto": [methods.AUTO],
    "methods": [name for name in METHODS if name not in (methods.DEFAULT, *AUTOS)] + [BAYES],
    "sizes": [methods.SUMMARIES, methods.RIDGE, methods.PAPER, methods.ONE_START, BAYES],
}
GRID = ((100, 5), (100, 25), (100, 100), (300, 25), (1000, 5), (1000, 25))
BATCHES = [
    *(f"headline,{case},{n},25,{seed}" for (case, n), seed in product(SIZES.items(), range(5))),
    *(f"auto,{case},100,25,{seed}" for case, seed in product(("case1", "response", "none"), range(10))),
    *(f"stays,{case},{N_STAYS},{LONGEST},{seed}" for seed, case in product(range(10), STAYS)),
    *(f"sepsis,{ICU_SEPSIS},{N_STAYS},18,{seed}" for seed in range(10)),
    *(f"methods,{case},{n},25,{seed}" for seed, (case, n) in product(range(3), SIZES.items())),
    *(f"sizes,{case},{n},{steps},{seed}" for seed, case, (n, steps) in product(range(2), SIZES, GRID)),
]
SCORES = ["ari", "pearson", "canonical", "r2"]


def score(fitted: Fitted, old: Population, new: Population) -> dict[str, float]:
    """The linear map to the true factor and the canonical directions come from the training individuals."""
    scores = {} if new.types is None else {"ari": adjusted_rand_score(new.types, fitted.label(new.log))}
    if new.factor.any():
        known, unknown = fitted.represent(old.log), fitted.represent(new.log)
        probe = LinearRegression().fit(known, old.factor)
        scores["pearson"] = correlations(probe.predict(unknown), new.factor).mean()
        scores["canonical"] = canonical_correlations(known, old.factor, unknown, new.factor).mean()
        scores["r2"] = probe.score(unknown, new.factor)
    if fitted.model is not None:
        scores |= {"n_types": fitted.model.n_types, "warned": float(bool(fitted.model.notes))}
        scores["by_columns"] = float(fitted.model.tilts is not None)
        scores["stability"] = np.nan if fitted.model.stability is None else fitted.model.stability
    return scores


def _draw(case: str, n: int, steps: int, seed: int) -> tuple[Population, Population, int, dict[str, Fitted]]:
    """Training and new individuals, the number of types, and what knowing the world would give."""
    if case == ICU_SEPSIS:  # it has no types, so only their number is scored
        table = icu_sepsis().simulate(seed, n, steps)
        patients = Population(table, icu_sepsis().log(table, "true_action"), None, np.zeros((n, 1)))
        return patients, patients, 1, {}
    world = ShortStays(case, seed) if case in MINORITIES else TypeWorld(case, seed)
    new = world.sample(N_NEW_STAYS if case in MINORITIES else N_NEW, steps, seed=1)
    ceiling = Fitted(lambda log: world.bayes_posterior(log).argmax(axis=1), world.bayes_factor)
    return world.sample(n, steps, seed=0), new, 24 if case == "case3" else len(world.shares), {BAYES: ceiling}


def run_batch(batch: str, updates: int | None = None) -> pd.DataFrame:
    part, case, *numbers = batch.split(",")
    n, steps, seed = map(int, numbers)
    old, new, n_types, known = _draw(case, n, steps, seed)
    task = Task(old.log, n_types, seed, updates)
    cell = {"part": part, "world": case, "individuals": n, "steps": steps, "seed": seed}
    rows = []
    with threadpool_limits(1):
        for name in PARTS[part]:
            start = time.process_time()
            fitted = known[name] if name == BAYES else METHODS[name](task)
            seconds = time.process_time() - start
            rows.append(cell | {"method": name, "cpu_seconds": seconds} | score(fitted, old, new))
            if name in (methods.DEFAULT, methods.ONE_START) and fitted.model and case == "case3":
                embedding = methods.embedded(fitted.model, task)
                rows.append(cell | {"method": methods.EMBEDDING} | score(embedding, old, new))
            if name in AUTOS:
                rows[-1]["right_number"] = float(rows[-1]["n_types"] == task.n_types)
    return pd.DataFrame(rows)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    """One table per part: means over seeds, each with its Monte Carlo standard error."""
    write_csv(rows, folder / "runs.csv")
    for part in rows["part"].unique():
        runs = rows[rows["part"] == part].dropna(axis=1, how="all")
        keys = ["world", "individuals", "steps", "method"]
        cells = runs.drop(columns=["part", "seed"]).groupby(keys, sort=False)
        table = cells.mean().join(cells.sem().add_suffix("_se"))
        table = table[[name + suffix for name in cells.mean() for suffix in ("", "_se")]].round(3)
        table = table.assign(seeds=cells.size()).reset_index()
        write_csv(table, folder / f"{part}.csv")
        if part in _PLOTS:
            with atomic(folder / f"{part}.svg") as scratch:
                _PLOTS[part](table).savefig(scratch, format="svg", metadata={"Date": None})


def _measure(world: object) -> tuple[str, str]:
    return ("r2", "R²") if world == "case3" else ("ari", "Adjusted Rand index")


def _plot_methods(table: pd.DataFrame) -> Figure:
    figure, names = Figure(figsize=(12, 5), layout="constrained"), list(table["method"].unique())
    panels = figure.subplots(1, table["world"].nunique(), sharey=True, squeeze=False)[0]
    for panel, (world, cell) in zip(panels, table.groupby("world", sort=False), strict=True):
        column, label = _measure(world)
        panel.errorbar(cell[column], cell["method"].map(names.index), xerr=cell[f"{column}_se"], fmt="o")
        panel.set(title=world, xlabel=label, xlim=(-0.1, 1.05))
        panel.grid(alpha=0.3)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.suptitle("New individuals in simulated worlds: mean and standard error over seeds")
    return figure


def _plot_sizes(table: pd.DataFrame) -> Figure:
    figure, names = Figure(figsize=(12, 7), layout="constrained"), list(table["method"].unique())
    table = table.sort_values(["steps", "individuals"])
    table = table.assign(size=table["individuals"].astype(str) + "\n× " + table["steps"].astype(str))
    for position, (world, cell) in enumerate(table.groupby("world"), start=1):
        panel, (column, label) = figure.add_subplot(2, 2, position), _measure(world)
        sizes = list(cell["size"].unique())
        for name, line in cell.groupby("method"):
            index = names.index(name)
            x = line["size"].map(sizes.index) + 0.1 * (index - len(names) / 2 + 0.5)
            panel.errorbar(
                x, line[column], line[f"{column}_se"], fmt="os^vDP"[index], c=f"C{index}", label=name
            )
        panel.set_xticks(range(len(sizes)), sizes)
        panel.set(title=world, xlabel="Training individuals × steps", ylabel=label, ylim=(-0.1, 1.05))
    handles, labels = max(
        (panel.get_legend_handles_labels() for panel in figure.axes), key=lambda x: len(x[0])
    )
    figure.legend(handles, labels, loc="outside lower center", ncols=3)
    figure.suptitle("New individuals in simulated worlds: mean and standard error over seeds")
    return figure


_PLOTS = {"methods": _plot_methods, "sizes": _plot_sizes}
