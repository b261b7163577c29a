"""The question, from a study's settings. These list the policies as pairs, so that their order counts."""

from typing import Any

from unseen.evaluation.settings import Question


def read_question(settings: dict[str, Any]) -> Question:
    given = settings["question"]
    return Question.model_validate(given | {"policies": dict(given["policies"])})
