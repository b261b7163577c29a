"""The question, from a plan. Plans list the policies as pairs, so that their order counts."""

from unseen.evaluation.settings import Question
from unseen.stages.job import Job


def read_question(job: Job) -> Question:
    given = job.settings["question"]
    return Question.model_validate(given | {"policies": dict(given["policies"])})
