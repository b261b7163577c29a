"""Reading what several stages read, and counting it for MLflow."""

import math

import numpy as np

from unseen.arrays import Ints
from unseen.disclosure import SHARED, Group, Units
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
    """What is withheld is left out."""
    unused = Group.of(() if log.incomplete is None else log.incomplete.subject)
    ended = np.bincount(log.episode[log.terminal], minlength=len(log.initial_subject)) > 0
    counts = {
        "subjects": SHARED.count(Group.of_subjects(log.n_subjects)),
        "transitions": SHARED.part(Group.of(log.subject), unused),
        "terminal": SHARED.part(Group.of(log.initial_subject[ended]), Group.of(log.initial_subject[~ended])),
    }
    return {name: n for name, n in counts.items() if n is not None}


def type_metrics(metrics: dict[str, float], log: Transitions) -> dict[str, float]:
    """The encoder's, whose smallest share is a count of subjects."""
    shown = metrics | {"smallest_share": SHARED.share(metrics["smallest_share"], Units([1] * log.n_subjects))}
    return {name: value for name, value in shown.items() if not math.isnan(value)}
