"""Reading the fits that earlier stages of the evaluation stored."""

from unseen.evaluation.actions.fold_em import FoldEM
from unseen.evaluation.actions.pilot import Pilot
from unseen.stages.job import Job
from unseen.storage import load


def read_pilot(job: Job) -> Pilot:
    return load(Pilot, job.input("survey.safetensors"))


def read_em(job: Job) -> dict[int, list[FoldEM]]:
    """Those among the job's inputs, by fold and then by repeat."""
    paths = (path for path in job.inputs if path.name.startswith("em-") and path.suffix == ".safetensors")
    return {int(path.stem.removeprefix("em-")): load(list[FoldEM], path) for path in paths}
