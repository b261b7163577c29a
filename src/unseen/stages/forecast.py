"""Forecast the primary interval's width against the number of charts reviewed."""

from unseen.errors import InputError
from unseen.evaluation.review.plan import ReviewDesign
from unseen.stages.files import read_log
from unseen.stages.job import Job
from unseen.stages.question import read_model, read_question
from unseen.storage import save


def run(job: Job) -> None:
    """Saves a list with the result. A study that no review can be planned for gets none, and a note."""
    try:
        found = [
            ReviewDesign.of(read_log(job), read_question(job.settings), read_model(job.settings)).forecast()
        ]
    except InputError as error:
        found, job.labels["note"] = [], f"There is no forecast for a chart review. {error}"
    save(found, job.output("forecast.safetensors"))
