"""One fold's two sides, the training subjects and the held-out ones, in the default learners' features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import PlainEncoder, StateEncoder, StateFeatures
from unseen.evaluation.learners.features import choose_state_features
from unseen.evaluation.logs import halves
from unseen.evaluation.numerics import MOST_DOUBLE_PRECISION, FeatureMatrix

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
    columns: StateFeatures
    """Every column of the state, with its levels."""
    encoder: StateEncoder
    """Chosen and fitted on the training side."""
    designs: Sides[FeatureMatrix]
    half: Flags
    """Per training row, its subject's half. Learners and penalties are chosen by holding each half out."""
    missing_weights: Sides[Floats]
    """Inverse probability weights for steps that are missing; one where none are."""

    @classmethod
    def make(
        cls,
        log: FollowedLog,
        held_out: Flags,
        columns: StateFeatures,
        features: StateFeatures | None = None,
        has_types: bool = False,
    ) -> "Fold":
        logs = Sides(log.select_subjects(~held_out), log.select_subjects(held_out))
        if not len(logs.train) or (held_out.any() and not len(logs.test)):
            raise InputError("A fold has no transitions on one side. Lower n_folds.")
        encoder = StateEncoder.fit(
            features or choose_state_features(logs.train, columns, len(log), has_types=has_types),
            logs.train.state,
        )
        designs = Sides(*(FeatureMatrix(encoder.design(own.state)) for own in logs))
        ones: Sides[Floats] = Sides(*(np.ones(len(own)) for own in logs))
        return cls(log, held_out, logs, columns, encoder, designs, halves(logs.train.subject), ones)

    @cached_property
    def row_weights(self) -> Sides[Floats]:
        """``missing_weights``, times the episodes' own on the training side. `inference` applies the rest."""
        train = self.logs.train
        return Sides(
            self.missing_weights.train * train.fitting_weights[train.episode], self.missing_weights.test
        )

    @cached_property
    def plain(self) -> PlainEncoder:
        """For users' learners, which see every column."""
        return PlainEncoder.fit(self.columns, self.logs.train.state)

    @cached_property
    def next_designs(self) -> Sides[Floats]:
        dtype = np.float64 if self.designs.train.values.size < MOST_DOUBLE_PRECISION else np.float32
        return Sides(*(self.encoder.design(log.next_state, dtype=dtype) for log in self.logs))

    @cached_property
    def start_designs(self) -> Sides[Floats]:
        return Sides(*(self.encoder.design(log.initial_state) for log in self.logs))

    def design_at(self, states: pd.DataFrame) -> FeatureMatrix:
        """The same object for the same frame, since every shift under every error matrix asks for it."""
        if id(states) not in self._asked:
            known = [
                own.values for log, own in zip(self.logs, self.designs, strict=True) if log.state is states
            ]
            self._asked[id(states)] = (
                states,
                FeatureMatrix(known[0] if known else self.encoder.design(states)),
            )
        return self._asked[id(states)][1]

    @cached_property
    def _asked(self) -> dict[int, tuple[pd.DataFrame, FeatureMatrix]]:
        """It keeps each frame, so that no other gets its id."""
        return {}

    @cached_property
    def leads_outside(self) -> Flags:
        """Per held-out row, whether its next state `is_new`."""
        return self.is_new(self.logs.test.next_state, self.next_designs.test) & ~self.logs.test.terminal

    @cached_property
    def starts_outside(self) -> Flags:
        """The same for each held-out episode's first state."""
        return self.is_new(self.logs.test.initial_state, self.start_designs.test)

    def is_new(self, states: pd.DataFrame, design: Floats) -> Flags:
        """Whether each has a level that no training row has, or a value far outside their range."""
        low, high = self.encoder.seen_range(self.designs.train.values, self.row_weights.train > 0)
        linear = design[1 : 1 + len(low)]
        is_beyond = ((linear < low[:, None]) | (linear > high[:, None])).any(axis=0)
        return np.asarray(is_beyond | self.encoder.features.is_far(states))

    def sides(self, values: Floats) -> Sides[Floats]:
        """Values for the rows of the whole log, which are their last axis, on each side."""
        held_out = self.held_out[self.whole.subject]
        return Sides(values.compress(~held_out, axis=-1), values.compress(held_out, axis=-1))
