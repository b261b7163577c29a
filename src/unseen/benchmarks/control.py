"""Individualized policies on Pendulum, against the same learner blind, told the type, and from scratch.

Blind, told and inferred learners share their exploration, steps, updates and seeds. All four meet the same
new individuals, starting states and noise, and get the same steps and updates on them.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import adjusted_rand_score

from unseen.control.agent import Agent
from unseen.control.codes import CodeSource, Fixed, Inferred, WithCode, standardise
from unseen.control.exploration import explore
from unseen.control.individualized import learn_individualized
from unseen.control.settings import ControlSettings
from unseen.report.figures.canvas import MARKERS, SERIES, as_svg, canvas
from unseen.storage import atomic, write_csv
from unseen.worlds.pendulum import PendulumWorld

SEEDS = {"torque_sign": range(5, 10), "gravity": range(5, 8)}
"""None of these was used to choose a setting."""
BATCHES = [f"hidden={hidden},seed={seed}" for hidden, seeds in SEEDS.items() for seed in seeds]
LEARNERS = ("inferred", "told", "blind", "scratch")
N_TRAINING, N_NEW, N_EPISODES = 48, 24, 10
NEW_SEEDS = 1_000_000
"""Keeps the new individuals' seeds apart from those of training."""


def run_batch(batch: str) -> pd.DataFrame:
    hidden, seed = (part.partition("=")[2] for part in batch.split(","))
    world = PendulumWorld(hidden)  # type: ignore[arg-type]
    return compare(world, ControlSettings(seed=int(seed)), N_TRAINING, N_NEW, N_EPISODES)


def compare(
    world: PendulumWorld, settings: ControlSettings, n_training: int, n_new: int, n_episodes: int
) -> pd.DataFrame:
    """Returns by episode. Episode 0 is untuned, on ``n_new`` individuals; the rest tune one per type."""
    policy = learn_individualized(world.individuals(n_training), settings)
    exploration = explore(world.individuals(n_training), settings)
    told, blind = standardise(np.eye(world.n_types)), np.zeros((world.n_types, 0))

    def trained(codes: np.ndarray) -> Agent:
        return Agent(settings).train(
            world.individuals(n_training), codes[world.types(n_training)], exploration
        )

    learners: dict[str, tuple[Agent, Callable[[int], CodeSource]]] = {
        "inferred": (policy.agent, lambda kind: Inferred(policy.types)),
        "told": (trained(told), lambda kind: Fixed(told[kind])),
        "blind": (trained(blind), lambda kind: Fixed(blind[kind])),
        "scratch": (Agent(settings), lambda kind: Fixed(blind[kind])),
    }
    seed, kinds = NEW_SEEDS * (settings.seed + 1), world.types(n_new)
    tables, agreement = [], np.nan
    for name, (agent, source) in learners.items():
        new = [WithCode(env, source(kind)) for env, kind in zip(world.individuals(n_new), kinds, strict=True)]
        first = agent.returns(new, seed)
        tables.append(pd.DataFrame({"learner": name, "type": kinds, "episode": 0, "return": first}))
        if found := [e.source.tracker.probabilities.argmax() for e in new if isinstance(e.source, Inferred)]:
            agreement = adjusted_rand_score(kinds, found)
        for kind, env in enumerate(world.individuals(world.n_types)):
            returns = agent.tune(WithCode(env, source(kind)), n_episodes, seed + n_new + kind)[1]
            episodes = np.arange(1, n_episodes + 1)
            tables.append(
                pd.DataFrame({"learner": name, "type": kind, "episode": episodes, "return": returns})
            )
    return pd.concat(tables, ignore_index=True).assign(
        hidden=world.hidden, seed=settings.seed, n_types=policy.types.n_types, rand_index=agreement
    )


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    """Errors are standard errors across seeds."""
    keys = ["hidden", "learner", "seed"]
    curves = rows[rows["episode"] > 0].groupby([*keys, "episode"])["return"].mean()
    first = rows[rows["episode"] == 0].groupby(keys)["return"].mean()
    scratch = first.where(first.index.get_level_values("learner") == "scratch")
    by_seed = pd.DataFrame(
        {
            "first_return": first,
            "jump_start": first - scratch.groupby(["hidden", "seed"]).transform("mean"),
            "accumulated": curves.groupby(keys).sum(),
        }
    )
    summary = by_seed.groupby(keys[:2]).agg(["mean", "sem"])
    summary.columns = pd.Index(name + suffix for name in by_seed.columns for suffix in ("", "_se"))
    tables = {
        "by_seed": by_seed,
        "summary": summary.assign(seeds=by_seed.groupby(keys[:2]).size()),
        "gap_closed": pd.DataFrame(
            {"hidden": hidden, "measure": measure} | gap_closed(part[measure].unstack("learner"))
            for hidden, part in by_seed.groupby("hidden")
            for measure in ("first_return", "accumulated")
        ).set_index("hidden"),
        "types": rows.groupby(["hidden", "seed"])[["n_types", "rand_index"]].first(),
    }
    for name, table in tables.items():
        write_csv(table.reset_index(), folder / f"{name}.csv")
        print(table.round(3).to_string())
    write_csv(curves.reset_index(), folder / "learning_curves.csv")
    with atomic(folder / "learning_curves.svg") as scratch_file:
        scratch_file.write_text(_plot(curves.reset_index()), encoding="utf-8")


def gap_closed(by_seed: pd.DataFrame) -> dict[str, float]:
    """(inferred − blind) / (told − blind), of the means over seeds, with the delta method's error."""
    gained, gap = by_seed["inferred"] - by_seed["blind"], by_seed["told"] - by_seed["blind"]
    share = gained.mean() / gap.mean()
    return {
        "gap": gap.mean(),
        "gap_se": gap.sem(),
        "share_closed": share,
        "share_closed_se": (gained - share * gap).sem() / abs(gap.mean()),
    }


@as_svg
def _plot(curves: pd.DataFrame) -> Figure:
    figure = canvas(3.1)
    panels = figure.subplots(1, curves["hidden"].nunique(), sharey=True, squeeze=False)[0]
    for axes, (hidden, part) in zip(panels, curves.groupby("hidden"), strict=True):
        for name, colour, marker in zip(LEARNERS, SERIES, MARKERS, strict=False):
            seeds = part[part["learner"] == name].groupby("episode")["return"].agg(["mean", "min", "max"])
            axes.plot(seeds["mean"], color=colour, marker=marker, markersize=3.5, label=name)
            axes.fill_between(seeds.index, seeds["min"], seeds["max"], color=colour, alpha=0.13, linewidth=0)
        axes.set(title=f"Hidden {str(hidden).replace('_', ' ')}", xlabel="Episode of a new individual")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y")
    panels[0].set_ylabel("Simulated return:\nmean and range of the seeds")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
