"""One fold's two sides: the training subjects, and the held-out ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.logs import halves
from unseen.evaluation.numerics import FeatureMatrix

T = TypeVar("T")
TRAIN, TEST = 0, 1
"""Positions in `Sides`."""


class Sides(NamedTuple, Generic[T]):
    train: T
    test: T


@dataclass(frozen=True, eq=False)
class Fold:
    whole: FollowedLog
    held_out: Flags
    """Per subject of the whole log."""
    logs: Sides[FollowedLog]
    encoder: StateEncoder
    """Fitted on the training side."""
    half: Flags
    """Per training row, its subject's half. Learners and penalties are chosen by holding each half out."""
    missing_weights: Sides[Floats]
    """Inverse probability weights for steps that are missing; one where none are."""

    @classmethod
    def make(
        cls, log: FollowedLog, held_out: Flags, features: StateFeatures, missing_weights: Floats | None = None
    ) -> "Fold":
        logs = Sides(log.select_subjects(~held_out), log.select_subjects(held_out))
        if not len(logs.train) or not len(logs.test):
            raise InputError("A fold has no transitions on one side. Lower n_folds.")
        weights = _sides(
            np.ones(len(log)) if missing_weights is None else missing_weights, held_out[log.subject]
        )
        return cls(
            log, held_out, logs, StateEncoder.fit(features, logs.train.state), halves(logs.train), weights
        )

    @cached_property
    def row_weights(self) -> Sides[Floats]:
        """``missing_weights``, times the episodes' own on the training side. `inference` applies the rest."""
        train = self.logs.train
        return Sides(
            self.missing_weights.train * train.fitting_weights[train.episode], self.missing_weights.test
        )

    def sides(self, values: Floats) -> Sides[Floats]:
        """Values for the rows of the whole log, which are their last axis, on each side."""
        return _sides(values, self.held_out[self.whole.subject])

    def design(self, states: pd.DataFrame) -> FeatureMatrix:
        return FeatureMatrix(self.encoder.design(states))

    @cached_property
    def designs(self) -> Sides[FeatureMatrix]:
        return Sides(*(self.design(log.state) for log in self.logs))


def _sides(values: Floats, held_out: Flags) -> Sides[Floats]:
    return Sides(values.compress(~held_out, axis=-1), values.compress(held_out, axis=-1))
