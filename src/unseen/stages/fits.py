"""Reading the fits that earlier stages of the evaluation stored."""

from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.in_fold import FoldEM
from unseen.stages.job import Job
from unseen.storage import load


def read_survey(job: Job) -> Survey:
    return load(Survey, job.input("survey.safetensors"))


def read_em(job: Job) -> dict[int, list[FoldEM]]:
    """Those among the job's inputs, by fold and then by repeat."""
    paths = (path for path in job.inputs if path.name.startswith("em-") and path.suffix == ".safetensors")
    return {int(path.stem.removeprefix("em-")): load(list[FoldEM], path) for path in paths}
