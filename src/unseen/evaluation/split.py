"""One fold's two sides: the training subjects, and the held-out ones."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.features.encoding import StateEncoder, StateFeatures
from unseen.evaluation.logs import halves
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
    half: Flags
    """Per training row, its subject's half. Learners and penalties are chosen by holding each half out."""
    row_weights: Sides[Floats]
    """By which the transitions stand in for lost steps; one where there are none."""

    @classmethod
    def make(
        cls, log: Transitions, held_out: Flags, features: StateFeatures, row_weights: Floats | None = None
    ) -> "FoldSplit":
        logs = Sides(log.select_subjects(~held_out), log.select_subjects(held_out))
        if not len(logs.train) or not len(logs.test):
            raise InputError("A fold has no transitions on one side. Lower n_folds.")
        weights = _sides(np.ones(len(log)) if row_weights is None else row_weights, held_out[log.subject])
        return cls(
            log, held_out, logs, StateEncoder.fit(features, logs.train.state), halves(logs.train), weights
        )

    def sides(self, values: Floats) -> Sides[Floats]:
        """Values for the rows of the whole log, which are their last axis, on each side."""
        return _sides(values, self.held_out[self.whole.subject])

    def design(self, states: pd.DataFrame) -> FeatureMatrix:
        return FeatureMatrix(self.encoder.design(states))

    def designs(self) -> Sides[FeatureMatrix]:
        return Sides(*(self.design(log.state) for log in self.logs))


def _sides(values: Floats, held_out: Flags) -> Sides[Floats]:
    return Sides(values.compress(~held_out, axis=-1), values.compress(held_out, axis=-1))
