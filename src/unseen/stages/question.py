"""The question, from a study's settings. These list the policies as pairs, so that their order counts."""

from typing import Any

from unseen.evaluation.followed import FollowedLog, follow
from unseen.evaluation.settings import ModelSettings, Question
from unseen.stages.files import read_log
from unseen.stages.job import Job


def read_question(settings: dict[str, Any]) -> Question:
    given = settings["question"]
    return Question.model_validate(given | {"policies": dict(given["policies"])})


def read_model(settings: dict[str, Any]) -> ModelSettings:
    return ModelSettings(**settings["model"])


def read_followed_log(job: Job) -> FollowedLog:
    """The log as the study's question sees it."""
    return follow(read_log(job), job.settings["question"]["horizon"])
