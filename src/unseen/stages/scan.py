"""Read a database's raw tables into the sepsis study's common tables."""

import warnings
from dataclasses import asdict

from unseen.sources.databases import SEPSIS_SOURCES
from unseen.sources.sepsis.scan import scan
from unseen.stages.job import Job
from unseen.storage import write_json


def run(job: Job) -> None:
    release, simulated = SEPSIS_SOURCES[job.settings["source"]], job.optional_input("raw")
    data = simulated or release.folder_of(job.inputs[0])
    check = scan(release, data, job.output("scanned"), threads=job.threads, memory_mb=job.memory_mb)
    write_json(asdict(check), job.output("data_check.json"))
    print(*check.lines(), sep="\n")
    for warning in () if simulated else (*check.warnings(), *check.absent):
        warnings.warn(warning, stacklevel=1)
