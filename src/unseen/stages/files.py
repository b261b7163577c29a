"""Reading what several stages read."""

from unseen.arrays import Ints
from unseen.stages.job import Job
from unseen.storage import read_table, read_transitions
from unseen.transitions import Transitions

TRANSITIONS, REVIEWED = "transitions.safetensors", "reviewed.safetensors"


def read_log(job: Job) -> Transitions:
    """With the answers of a chart review, if the rule declares them."""
    return read_transitions(job.optional_input(REVIEWED) or job.input(TRANSITIONS))


def read_folds(job: Job) -> Ints:
    """Each subject's fold in each repeat, as a (repeats, subjects) array."""
    return read_table(job.input("folds.parquet")).drop(columns="subject").to_numpy().T


def count(log: Transitions) -> dict[str, float]:
    return {"subjects": log.n_subjects, "transitions": len(log), "terminal": int(log.terminal.sum())}
