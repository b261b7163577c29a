"""The whole command that makes steps.parquet, Snakemake's start included, against ``gzip -t`` on its input.

The folder is chosen and enlarged as in `scale`. The two commands take turns, so that both meet the same load.
"""

import os
from pathlib import Path

import pandas as pd

from unseen.benchmarks.scale import CORES, UNZIP, enlarged, measure
from unseen.benchmarks.workspace import Workspace
from unseen.storage import write_csv

BATCHES = ["40x"]
RUNS = 3
COMMAND = "snakemake extract"


def run_batch(batch: str) -> pd.DataFrame:
    rows = []
    with enlarged(batch) as big:
        for run in range(RUNS):
            study = Workspace(big.scratch / f"run-{run}", big.config)
            for timed in big.unzip(), measure(COMMAND, study.start("extract", cores=CORES)):
                rows.append(timed | {"source": big.name, "run": run, "load": os.getloadavg()[0]})
    return pd.DataFrame(rows)


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    """runs.csv has each command's figures, and summary.csv the ratios of their medians."""
    write_csv(rows.round(2), folder / "runs.csv")
    medians = rows.groupby("stage")[["seconds", "cpu_seconds"]].median()
    command, unzip = medians.loc[COMMAND], medians.loc[UNZIP]
    figures = {
        "unzip_seconds": unzip["seconds"],
        "command_seconds": command["seconds"],
        "wall_ratio": command["seconds"] / unzip["seconds"],
        "cpu_ratio": command["cpu_seconds"] / unzip["cpu_seconds"],
        "peak_memory_mb": rows["peak_memory_mb"].max(),
        "load": rows["load"].mean(),
    }
    write_csv(summary := pd.DataFrame([figures]).round(2), folder / "summary.csv")
    print(summary.to_string(index=False))
