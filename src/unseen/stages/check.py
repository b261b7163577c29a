"""Check the question against the log, whose actions are known only once it has been read."""

from unseen.stages.job import Job
from unseen.stages.task import read_task


def run(job: Job) -> None:
    read_task(job)
