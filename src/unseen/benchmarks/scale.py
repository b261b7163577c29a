"""Time and peak memory of each stage on an enlarged MIMIC-format folder, beside the time to merely unzip it.

``UNSEEN_SCALE_DATA`` names the folder to enlarge; without it, a simulated hospital of 100 patients is used.
``UNSEEN_SCALE_KEEP`` names a folder in which the enlarged tables are kept for another run.
``UNSEEN_SCALE_CONFIG`` names a study's configuration, to run in place of the default study.
"""

import os
import re
import resource
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil
import yaml
from matplotlib.figure import Figure

from unseen.benchmarks.workspace import Workspace
from unseen.sources.databases import DATABASES, source_of
from unseen.sources.sepsis.enlarge import enlarge
from unseen.storage import atomic, write_csv
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

BATCHES = ["4x", "40x", "full"]
# The rows of MIMIC-III 1.4 and MIMIC-IV 3.1, as mimic-code's scripts check them after a build.
FULL_ROWS = {
    "mimic3": {
        **{"PATIENTS": 46_520, "ADMISSIONS": 58_976, "ICUSTAYS": 61_532, "MICROBIOLOGYEVENTS": 631_726},
        **{"PROCEDUREEVENTS_MV": 258_066, "PRESCRIPTIONS": 4_156_450, "OUTPUTEVENTS": 4_349_218},
        **{"INPUTEVENTS_MV": 3_618_991, "INPUTEVENTS_CV": 17_527_935},
        **{"LABEVENTS": 27_854_055, "CHARTEVENTS": 330_712_483},
    },
    "mimic4": {
        **{"hosp/patients": 364_627, "hosp/admissions": 546_028, "hosp/microbiologyevents": 3_988_224},
        **{"hosp/prescriptions": 20_292_611, "hosp/poe": 52_212_109, "hosp/labevents": 158_374_764},
        **{"hosp/emar": 42_808_593, "hosp/emar_detail": 87_371_064},
        **{"icu/icustays": 94_458, "icu/procedureevents": 808_706, "icu/outputevents": 5_359_395},
        **{"icu/inputevents": 10_953_713, "icu/chartevents": 432_997_491},
    },
}
CORES = 2
EXTRACTION = ["scan", "extract"]
UNZIP, WHOLE = "gzip -t", "whole study"
SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Enlarged:
    name: str
    tables: list[Path]
    config: dict[str, Any]
    scratch: Path

    def unzip(self) -> dict[str, Any]:
        return measure(UNZIP, subprocess.Popen(["gzip", "-t", *self.tables]))


@contextmanager
def enlarged(batch: str) -> Iterator[Enlarged]:
    """``batch`` is a number of copies, such as ``40x``, or ``full``."""
    # In the working folder: the system's temporary one is often too small for gigabytes.
    with TemporaryDirectory(prefix=".scale-", dir=Path.cwd()) as name:
        scratch = Path(name)
        small = (
            Path(given).resolve() if (given := os.environ.get("UNSEEN_SCALE_DATA")) else scratch / "simulated"
        )
        if not given:
            write_tables(HospitalSettings(n_patients=100), small)
        source = source_of(small)
        data = Path(os.environ.get("UNSEEN_SCALE_KEEP") or scratch).resolve() / f"{small.name}-{batch}"
        size = FULL_ROWS[source] if batch == "full" else int(batch.removesuffix("x"))
        tables = enlarge(DATABASES[source], small, data, size)
        file = os.environ.get("UNSEEN_SCALE_CONFIG")
        config = yaml.safe_load(Path(file).read_text("utf-8")) if file else {}
        yield Enlarged(
            small.name, tables, config | {"study": "scale", "source": source, "data": str(data)}, scratch
        )


def run_batch(batch: str) -> pd.DataFrame:
    """Enlarge the folder, unzip it, and run the whole study on it through Snakemake."""
    with enlarged(batch) as big:
        unzip = big.unzip()
        study = Workspace(big.scratch / "study", big.config)
        whole = measure(WHOLE, study.start(cores=CORES))
        receipts = sorted(study.receipts().values(), key=lambda receipt: receipt.started)
        usage = {"seconds": "sum", "cpu_seconds": "sum", "peak_memory_mb": "max"}
        jobs = pd.DataFrame([{key: getattr(r, key) for key in ("stage", "job", *usage)} for r in receipts])
        jobs["asked_memory_mb"] = jobs["job"].map(asked_memory(study))
        usage["asked_memory_mb"] = "min"
        stages = jobs.groupby("stage", sort=False).agg(usage).reset_index()
        return pd.concat([pd.DataFrame([unzip]), stages, pd.DataFrame([whole])], ignore_index=True).assign(
            source=big.name,
            size=batch,
            input_mb=sum(t.stat().st_size for t in big.tables) / 2**20,
        )


def asked_memory(study: Workspace) -> dict[str, int]:
    """Each job's ``mem_mb`` at its first attempt, from Snakemake's log."""
    [log] = (study.folder / ".snakemake" / "log").iterdir()
    jobs = re.findall(r"^ +log: \S*?([\w-]+)\.log$.*?\bmem_mb=(\d+)", log.read_text("utf-8"), re.M | re.S)
    return {job: int(megabytes) for job, megabytes in reversed(jobs)}


def measure(stage: str, process: "subprocess.Popen[Any]") -> dict[str, Any]:
    """Wait for a process. Its memory is the largest sampled sum over it and all its descendants."""
    started, used, peak = time.perf_counter(), _children_cpu(), 0
    root = psutil.Process(process.pid)
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(process.communicate)
        while not wait([output], SAMPLE_SECONDS).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in (root, *root.children(recursive=True))))
    if process.returncode:
        raise RuntimeError(f"{stage} ended with status {process.returncode}:\n{output.result()[0] or ''}")
    seconds, cpu_seconds = time.perf_counter() - started, _children_cpu() - used
    return {"stage": stage, "seconds": seconds, "cpu_seconds": cpu_seconds, "peak_memory_mb": peak / 2**20}


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    """stages.csv has a row per size and stage, with a stage's jobs added up; summary.csv has one per size."""
    write_csv(rows.round(1), folder / "stages.csv")
    seconds, memory, asked = (
        rows.pivot(index=["input_mb", "size"], columns="stage", values=name)
        for name in ("seconds", "peak_memory_mb", "asked_memory_mb")
    )
    extraction = seconds[EXTRACTION].sum(axis=1)
    summary = pd.DataFrame(
        {
            "unzip_seconds": seconds[UNZIP],
            "extraction_seconds": extraction,
            "extraction_over_unzip": extraction / seconds[UNZIP],
            "extraction_peak_mb": memory[EXTRACTION].max(axis=1),
            "study_seconds": seconds[WHOLE],
            "study_peak_mb": memory.max(axis=1),
            "most_of_asked_memory": (memory / asked).max(axis=1),
        }
    )
    write_csv(summary.round(2).reset_index(), folder / "summary.csv")

    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for label, values in {WHOLE: seconds[WHOLE], "extraction": extraction, UNZIP: seconds[UNZIP]}.items():
        axes.loglog(values.index.get_level_values("input_mb"), values, marker="o", label=label)
    axes.set(xlabel=f"MiB of zipped copies of {rows['source'].iloc[0]}", ylabel=f"Seconds on {CORES} cores")
    axes.legend(frameon=False)
    with atomic(folder / "scale.svg") as scratch:
        figure.savefig(scratch, format="svg")
