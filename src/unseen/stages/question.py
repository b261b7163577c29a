"""The question, from a study's settings. These list the policies as pairs, so that their order counts."""

from typing import Any

from unseen.evaluation.settings import ModelSettings, Question


def read_question(settings: dict[str, Any]) -> Question:
    given = settings["question"]
    return Question.model_validate(given | {"policies": dict(given["policies"])})


def read_model(settings: dict[str, Any]) -> ModelSettings:
    return ModelSettings(**settings["model"])
