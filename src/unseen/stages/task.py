"""The study's question, checked against its log. The stages that need no policy do without this module."""

from unseen.evaluation.task import Task
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.question import read_model, read_question


def read_task(job: Job) -> Task:
    return Task.from_log(read_log(job), read_question(job.settings), read_model(job.settings))
