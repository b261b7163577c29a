"""Kill a small study with SIGKILL at seeded points, resume it, and compare it with an unbroken run.

The points fall in planning, in each phase of a job, and in tracking. Half of the kills take Snakemake with
its jobs. The others take Snakemake alone, so that its jobs are still running when it resumes.
"""

import json
import os
import random
import re
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from unseen.benchmarks.workspace import SMALL_STUDY, Workspace
from unseen.storage import write_csv
from unseen.tracking.receipts import hash_file

UNBROKEN = "unbroken"
BATCHES = [UNBROKEN, *map(str, range(20))]
JOBS = (
    *("extract", "em-0", "simulate", "report", "scan", "values-1", "factors", "aggregate", "survey"),
    *("surrogate", "rehearsal", "folds", "sensitivity"),
)
COMPARED = ("cohort.parquet", "steps.parquet", "types.parquet", "estimates.csv", "contrasts.csv")


@dataclass(frozen=True)
class KillPoint:
    """``delay`` seconds after a path that matches ``sign`` appears under ``results/``."""

    sign: str
    delay: float
    with_jobs: bool

    @classmethod
    def from_seed(cls, seed: int) -> Self:
        rng = random.Random(seed)
        job = JOBS[seed % len(JOBS)]
        moments = {
            0: [("mlartifacts/*", 0.5), (".mlflow-draft/*", 1.0), ("mlflow.db", 0.5)][seed // 5 % 3],
            1: (f"*/.partial/{job}/out/*", 0.0),  # while the job writes
            2: (f"*/receipts/{job}.json", 0.0),  # when it has ended, but Snakemake does not know yet
            3: (f"*/.partial/{job}", 1.0),  # while it computes
            4: ("*/plans/*", 0.3) if seed == 4 else (f"*/.partial/{job}/parcel", 0.0),  # as its outputs move
        }
        sign, longest_delay = moments[seed % len(moments)]
        return cls(sign, rng.uniform(0, longest_delay), with_jobs=seed % 2 == 0)


def kill_and_resume(study: Workspace, point: KillPoint) -> bool:
    """Whether the kill came before the end. The study is resumed by the documented commands."""
    with study.start() as snakemake, ThreadPoolExecutor(1) as reader:
        assert snakemake.stdout is not None
        reader.submit(snakemake.stdout.read)  # ends when the last orphaned job has
        signs = [
            point.sign,
            re.sub(r"\.partial/([^/]+).*", r"receipts/\1.json", point.sign),
        ]  # if it is missed
        while snakemake.poll() is None and not any(_exists(study.results.parent, sign) for sign in signs):
            time.sleep(0.003)
        time.sleep(point.delay)
        with suppress(ProcessLookupError):
            if point.with_jobs:
                os.killpg(snakemake.pid, signal.SIGKILL)
            snakemake.kill()
        was_killed = snakemake.wait() == -signal.SIGKILL
        study.run("--unlock")
        study.run("--rerun-incomplete")
    return was_killed


def _exists(folder: Path, pattern: str) -> bool:
    with suppress(FileNotFoundError):  # a job may clear its folder meanwhile
        return any(folder.glob(pattern))
    return False


def outcome(study: Workspace) -> dict[str, str]:
    """What must not depend on interruptions: the results, and the MLflow runs with their status."""
    results = {name: hash_file(study.results / name) for name in COMPARED}
    return {"results": json.dumps(results), "runs": json.dumps(study.tracked_runs())}


def run_batch(batch: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        study = Workspace(Path(folder), SMALL_STUDY)
        if batch == UNBROKEN:
            study.run()
            return pd.DataFrame([{"point": batch, **outcome(study)}])
        point = KillPoint.from_seed(int(batch))
        was_killed = kill_and_resume(study, point)
        return pd.DataFrame([{"point": batch, **asdict(point), "was_killed": was_killed, **outcome(study)}])


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    table = rows.set_index("point")
    unbroken = table.loc[UNBROKEN]
    table = table.drop(index=UNBROKEN)
    table["same_results"] = table.pop("results") == unbroken["results"]
    table["each_run_once"] = table.pop("runs") == unbroken["runs"]
    write_csv(table.reset_index(), folder / "recovery.csv")
    print(table.to_string())
