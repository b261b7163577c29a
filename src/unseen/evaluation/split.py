"""One fold's two sides: the training subjects, and the held-out ones."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from unseen.arrays import Flags
from unseen.errors import InputError
from unseen.evaluation.features.encoding import StateEncoder, StateFeatures
from unseen.evaluation.numerics import FeatureMatrix
from unseen.transitions import Transitions

T = TypeVar("T")
TRAIN, TEST = 0, 1
"""Positions in `Sides`."""


class Sides(NamedTuple, Generic[T]):
    train: T
    test: T


@dataclass(frozen=True, eq=False)
class FoldSplit:
    whole: Transitions
    held_out: Flags
    """Per subject of the whole log."""
    logs: Sides[Transitions]
    encoder: StateEncoder
    """Fitted on the training side."""

    @classmethod
    def make(cls, log: Transitions, held_out: Flags, features: StateFeatures) -> "FoldSplit":
        logs = Sides(log.select_subjects(~held_out), log.select_subjects(held_out))
        if not len(logs.train) or not len(logs.test):
            raise InputError("A fold has no transitions on one side. Lower n_folds.")
        return cls(log, held_out, logs, StateEncoder.fit(features, logs.train.state))

    def designs(self) -> Sides[FeatureMatrix]:
        return Sides(*(FeatureMatrix(self.encoder.design(log.state)) for log in self.logs))
