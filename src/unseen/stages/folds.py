"""Split the subjects into folds."""

import pandas as pd

from unseen.folds import assign_folds
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.storage import write_table


def run(job: Job) -> None:
    log = read_log(job)
    splits = assign_folds(log, **job.settings)
    table = {"subject": log.subject_ids} | {f"repeat_{repeat}": split for repeat, split in enumerate(splits)}
    write_table(pd.DataFrame(table), job.output("folds.parquet"))
    job.metrics.update(repeats=len(splits))
