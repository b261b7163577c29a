"""Check the question against the log, whose actions are known only once it has been read."""

from unseen.evaluation.task import EvaluationTask
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.question import read_model, read_question


def run(job: Job) -> None:
    EvaluationTask.make(read_log(job), read_question(job.settings), read_model(job.settings))
