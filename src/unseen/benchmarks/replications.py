"""What the simulation benchmarks of policy evaluation share: batch names, truths, and summaries."""

import shutil
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from unseen.errors import InputError
from unseen.report.comparisons import best_checked
from unseen.storage import write_csv
from unseen.worlds.hidden_actions import World

BATCH_SIZE = 20
HELD_BACK = 5000
"""Replications from this one on give the published figures. Develop on earlier ones."""


def batch_names(replications: dict[str, int], size: int = BATCH_SIZE, start: int = 0) -> list[str]:
    """Each cell's replications in batches, ordered so that every cell fills at the same pace."""
    batches = [
        (first / n, f"{cell},first={start + first}")
        for cell, n in replications.items()
        for first in range(0, n, size)
    ]
    return [name for _, name in sorted(batches, key=lambda pair: pair[0])]


def seeds(batch: str, size: int = BATCH_SIZE) -> Iterator[tuple[str, int]]:
    """The batch's cell with each of its seeds. No two cells share data."""
    cell, _, first = batch.rpartition(",first=")
    for replication in range(int(first), int(first) + size):
        yield cell, zlib.crc32(cell.encode()) // 2 + replication


@cache
def truth(world: World, n_rollouts: int = 100_000) -> dict[str, float]:
    value, se = world.true_value(n_rollouts=n_rollouts)
    return {"truth": value, "truth_se": se}


def run_in_r(script: str, tables: Sequence[pd.DataFrame], *arguments: int) -> pd.DataFrame:
    if (program := shutil.which("Rscript")) is None:
        raise InputError(f"This benchmark needs Rscript on the PATH, with the packages that {script} uses.")
    return run_script([program], script, tables, *arguments)


def run_script(
    command: Sequence[str], script: str, tables: Sequence[pd.DataFrame], *arguments: int
) -> pd.DataFrame:
    """A script of this folder, which takes the paths of the ``tables``, that of its result, and the rest."""
    with TemporaryDirectory() as folder:
        *given, found = (Path(folder, f"{i}.csv") for i in range(len(tables) + 1))
        for table, path in zip(tables, given, strict=True):
            write_csv(table, path)
        subprocess.run(
            [*command, Path(__file__).with_name(script), *given, found, *map(str, arguments)], check=True
        )
        return pd.read_csv(found)


def as_headline(estimates: pd.DataFrame, name: str) -> pd.DataFrame:
    """The rows that would head the report of a study with one type and an uncertain record."""
    leading = best_checked(estimates, has_types=False, is_exact=False)
    return estimates[estimates["estimator"] == leading].assign(estimator=name)


def performance(rows: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """Bias, RMSE, coverage and the verdicts' rates, each with its Monte Carlo error."""

    def summary(group: pd.DataFrame) -> "pd.Series[float]":
        errors, count = group["value"] - group["truth"], len(group)
        covered, supported = (
            group["truth"].between(group["lower"], group["upper"]),
            group["verdict"] == "supported",
        )
        rmse = float(np.sqrt((errors**2).mean()))
        figures = {
            "runs": count,
            "bias": errors.mean(),
            "bias_se": np.hypot(errors.std() / np.sqrt(count), group["truth_se"].max()),
            "rmse": rmse,
            "rmse_se": (errors**2).std() / np.sqrt(count) / (2 * rmse),
            "mean_se": group["se"].mean(),
        }
        for name, flags in {
            "coverage": covered,
            "supported": supported,
            "supported_miss": supported & ~covered,
        }.items():
            figures |= {name: flags.mean(), f"{name}_se": flags.std() / np.sqrt(count)}
        return pd.Series(figures)

    return rows.groupby(list(by), sort=True).apply(summary).reset_index().astype({"runs": int})


def over_logs(rows: pd.DataFrame, keys: Sequence[str], further: Sequence[str] = ()) -> pd.DataFrame:
    """Pooled over policies. They share a log's luck, so the Monte Carlo errors are taken between logs."""
    figures = rows.assign(
        coverage=rows["truth"].between(rows["lower"], rows["upper"]),
        violated=rows["verdict"] == "violated",
        square=(rows["value"] - rows["truth"]) ** 2,
    )
    averaged = ["coverage", "violated", "square", *further]
    logs = figures.groupby([*keys, "seed"])[averaged].mean().groupby(list(keys))
    table = pd.DataFrame({"logs": logs.size()})
    for name in averaged:
        table[name], table[f"{name}_se"] = logs[name].mean(), logs[name].sem()
    table["square"] = np.sqrt(table["square"])
    table["square_se"] /= 2 * table["square"]
    return table.rename(columns={"square": "rmse", "square_se": "rmse_se"}).reset_index()
