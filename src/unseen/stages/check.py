"""Check the question against the log, whose actions are known only once it has been read."""

from unseen.evaluation.question import Plan
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.question import read_question


def run(job: Job) -> None:
    n_types = job.settings["model"]["n_types"]
    Plan.make(read_log(job), read_question(job.settings), 2 if n_types == "auto" else n_types)
