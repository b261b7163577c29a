"""Find the Sepsis-3 cohort and its steps."""

from unseen.sources.sepsis.extract import extract
from unseen.sources.sepsis.settings import CohortSettings
from unseen.stages.job import Job
from unseen.storage import write_csv, write_table


def run(job: Job) -> None:
    settings = CohortSettings(**job.settings["cohort"])
    found = extract(job.input("scanned"), settings, threads=job.threads, memory_mb=job.memory_mb)
    write_table(found.cohort, job.output("cohort.parquet"))
    write_table(found.steps, job.output("steps.parquet"))
    write_csv(found.attrition, job.output("attrition.csv", shareable=True))
    job.metrics.update(stays=len(found.cohort), steps=len(found.steps))
