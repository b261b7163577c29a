"""Predict for one held-out fold under each policy, once for each repeat."""

from unseen.evaluation.analyses.values import EXTRAS
from unseen.evaluation.crossfit import fit_fold
from unseen.evaluation.measurement.models import measure
from unseen.stages.files import read_folds
from unseen.stages.fits import read_em, read_survey
from unseen.stages.job import Job
from unseen.stages.task import read_task
from unseen.storage import save


def run(job: Job) -> None:
    assert job.fold is not None
    task, stored = read_task(job), read_em(job).get(job.fold)
    measurement = measure(task, read_survey(job))
    fits = [
        fit_fold(task, measurement, split, job.fold, EXTRAS, stored[repeat] if stored else None)
        for repeat, split in enumerate(read_folds(job))
    ]
    save(fits, job.output(f"values-{job.fold}.safetensors"))
