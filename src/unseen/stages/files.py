"""Reading what several stages read."""

from unseen.stages.job import Job
from unseen.storage import read_transitions
from unseen.transitions import Transitions

TRANSITIONS = "transitions.safetensors"


def read_log(job: Job) -> Transitions:
    return read_transitions(job.input(TRANSITIONS))


def count(log: Transitions) -> dict[str, float]:
    return {"subjects": log.n_subjects, "transitions": len(log), "terminal": int(log.terminal.sum())}
