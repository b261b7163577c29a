"""The folds' held-out rows, put back in the log's order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.inference.rows import PolicyRows, ReadingRows, joined, kept_subjects
from unseen.evaluation.inference.scores import FoldScores
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions


class Contrast(NamedTuple):
    policy: str
    versus: str | None
    """None for usual care itself, since a policy may bear its name."""
    estimator: str


@dataclass(frozen=True, eq=False)
class SplitRows:
    """One reading of the record, on one split into folds."""

    reading: ReadingRows
    policies: dict[str, PolicyRows]
    usual_care: Floats
    """Its weight on each row."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    log: Transitions
    """Of the subjects that were kept."""
    readings: dict[tuple[str, ...], list[SplitRows]]
    """For the estimators that share a reading, its rows on each split."""

    @classmethod
    def gather(
        cls, log: Transitions, task: EvaluationTask, scores: Sequence[Sequence[FoldScores]]
    ) -> "HeldOut":
        kept = kept_subjects(log)
        subjects = log.subject[kept[log.subject]]
        by_split = [list(_split_rows(subjects, folds)) for folds in scores]
        readings = {
            names: [split[number] for split in by_split]
            for number, reading in enumerate(task.readings)
            if (names := tuple(name for name in reading.estimators if name in task.question.estimators))
        }
        return cls(log if kept.all() else log.select_subjects(kept), readings)


def _split_rows(subjects: Ints, folds: Sequence[FoldScores]) -> Iterator[SplitRows]:
    order = np.argsort(np.concatenate([np.flatnonzero(fold.held_out[subjects]) for fold in folds]))
    kept = [fold.rows for fold in folds if fold.rows is not None]
    usual_care = np.concatenate([rows.usual_care for rows in kept])[order]
    policies = list(zip(*(fold.policies for fold in folds), strict=True))
    for number, parts in enumerate(zip(*(rows.readings for rows in kept), strict=True)):
        own = {
            same[0].policy: joined([one.rows for one in same if one.rows is not None], order)
            for same in policies
            if same[0].reading == number
        }
        yield SplitRows(joined(parts, order), own, usual_care)
