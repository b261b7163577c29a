"""Find the Sepsis-3 cohort and its steps."""

from collections.abc import Iterator

import pandas as pd

from unseen.disclosure import SHARED, Group
from unseen.sources.sepsis.extract import extract_batches
from unseen.sources.sepsis.settings import CohortSettings
from unseen.stages.job import Job
from unseen.storage import write_csv, write_parts


def run(job: Job) -> None:
    settings, cohorts, n_steps = CohortSettings(**job.settings["cohort"]), [], []

    def steps() -> Iterator[pd.DataFrame]:
        """Each batch's steps are written before the next is made."""
        for found in extract_batches(
            job.input("scanned"), settings, threads=job.threads, memory_mb=job.memory_mb
        ):
            if len(found.cohort):
                cohorts.append(found.cohort)
                n_steps.append(len(found.steps))
                yield found.steps
        write_csv(found.attrition, job.output("attrition.csv"))

    write_parts(steps(), job.output("steps.parquet"))
    write_parts(cohorts, job.output("cohort.parquet"))
    subjects = pd.concat([cohort["subject_id"] for cohort in cohorts]).nunique()
    for name, size in (("stays", sum(map(len, cohorts))), ("steps", sum(n_steps))):
        if (shown := SHARED.count(Group(size, subjects))) is not None:
            job.metrics[name] = shown
