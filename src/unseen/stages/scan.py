"""Filter the raw MIMIC-III tables."""

from unseen.sources.sepsis.scan import scan
from unseen.stages.job import Job


def run(job: Job) -> None:
    raw = job.optional_input("raw") or job.inputs[0].parent
    scan(raw, job.output("scanned"), threads=job.threads, memory_mb=job.memory_mb)
