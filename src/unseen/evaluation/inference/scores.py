"""What a fold hands on: sums for each held-out subject. They are all that pooling needs."""

from dataclasses import dataclass

from unseen.arrays import Flags, Floats
from unseen.evaluation.inference.overlap import FoldOverlap


@dataclass(frozen=True, eq=False)
class Score:
    """One estimator's terms. The value is Σ start / episodes + Σ correction / rows + Σ offset."""

    start: Floats
    """(types, subjects)."""
    correction: Floats
    """(types, subjects)."""
    through_em: Floats
    """Influence through EM, in the units of ``correction``: one row per type, then one for all together."""
    ends: Floats
    """(types, 2, rows): what ends are expected to add to each row's correction, and what they did. It has no
    rows where nothing ends."""
    offset: float = 0.0
    """For estimators that are no sum over held-out rows. It moves the value, and not the interval."""
    by_record: Floats | None = None
    """(types, recorded, true) sums of the weighted residuals, where the value rests on given error rates."""


@dataclass(frozen=True, eq=False)
class PolicyScores:
    """One policy, under one reading of the record."""

    policy: str
    reading: int
    """A position in the task's readings."""
    scores: dict[str, Score]
    """By estimator."""
    overlap: FoldOverlap


@dataclass(frozen=True, eq=False)
class LearnedScores:
    """The policies that were learned on the fold's training side."""

    policies: tuple[PolicyScores, ...]
    actions: Floats
    """(types, actions): how often the personalised policy takes each action in held-out states."""


@dataclass(frozen=True, eq=False)
class EMSummary:
    figures: dict[str, float]
    path: Floats
    """The log-likelihood per transition after each step."""


@dataclass(frozen=True, eq=False)
class FoldScores:
    held_out: Flags
    policies: tuple[PolicyScores, ...]
    shares: Floats
    """(types, subjects): each held-out subject's part in the types' shares."""
    em: EMSummary | None
    usual_care: Score | None
    learned: LearnedScores | None
