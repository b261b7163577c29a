"""The held-out rows' own weights and residuals, which balance and the bound on confounding are read from.

The last axis of every array is the rows. A large log keeps only those of some random subjects.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.logs import some_subjects
from unseen.transitions import Transitions

KEPT_ROWS, LEAST_KEPT_SUBJECTS = 40_000, 200
"""Enough to give a standardised difference to about 0.02, however long the episodes."""


@dataclass(frozen=True, eq=False)
class ReadingRows:
    """What one reading of the record says of each row, as (types, actions, rows)."""

    posterior: Floats
    """Of the type and the true action. It is never negative."""
    bridge: Floats
    """Times the type's probability. It stands for the true action even if the behaviour model is wrong."""
    behaviour: Floats
    """b(a | s), with the floor that the weights use."""


@dataclass(frozen=True, eq=False)
class PolicyRows:
    """One policy under one reading, as (types, actions or 1, rows)."""

    state_ratio: Floats
    """w, scaled so that the correction is the mean over rows of weight × residual."""
    action_ratio: Floats
    """π/b."""
    left: Floats
    """The part of π/b that leaves usual care's own choice standing."""
    coin: Floats
    """√(π(1 − π))/b, for the part of π that the rule itself sets."""
    seen: Floats
    """By which the row stands in for censored ones."""
    q: Floats
    target: Floats
    """R + γV(S′)."""
    onward: Floats
    """γV(S′)."""

    @property
    def weights(self) -> Floats:
        """A true ratio is never negative, though a fitted one may be."""
        return np.asarray(np.maximum(self.state_ratio, 0) * self.action_ratio)

    @property
    def residual(self) -> Floats:
        return self.target - self.q


Rows = TypeVar("Rows", ReadingRows, PolicyRows)


def kept_subjects(log: Transitions) -> Flags:
    return some_subjects(log, KEPT_ROWS, least_subjects=LEAST_KEPT_SUBJECTS)


def joined(parts: Sequence[Rows], order: Ints) -> Rows:
    """The folds' rows as one, in this order."""
    arrays = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(np.concatenate(own, axis=-1).take(order, axis=-1) for own in arrays))
