"""What a fold hands on: sums for each held-out subject. They are all that pooling needs."""

from dataclasses import dataclass

from unseen.arrays import Flags, Floats
from unseen.evaluation.inference.overlap import FoldOverlap
from unseen.evaluation.inference.rows import PolicyRows, ReadingRows
from unseen.evaluation.learners.ridge import Choice


@dataclass(frozen=True, eq=False)
class BridgeTerms:
    """What multiplies the bridge in each row's correction. Estimated rates move the value through it."""

    values: Floats
    """(types, actions, rows) in a fold, and (actions, rows) once pooled."""
    of_record_alone: bool
    """Whether that bridge is the record's own H, and not the one that further views have sharpened."""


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
    on_bridge: BridgeTerms | None = None
    """Where the bridge rests on error rates that were estimated."""


@dataclass(frozen=True, eq=False)
class PolicyScores:
    """One policy, under one reading of the record."""

    policy: str
    reading: int
    """A position in the task's readings."""
    scores: dict[str, Score]
    """By estimator."""
    overlap: FoldOverlap
    choices: tuple[dict[str, Choice], ...] = ()
    """For each type, by nuisance."""
    earlier: tuple[dict[str, Score], ...] = ()
    """As ``scores``, for each of the task's earlier horizons."""
    rows: PolicyRows | None = None
    """If the fold keeps its rows."""


@dataclass(frozen=True, eq=False)
class FoldRows:
    """What the policies' rows share."""

    readings: tuple[ReadingRows, ...]
    usual_care: Floats
    """Its weight on each row."""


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
class BehaviourSummary:
    choice: Choice | None
    """None if the propensity is known, or the learner is a user's."""
    calibration: Floats
    """(records, bands, 3): the held-out rows, and the sums of the record's chance and of its occurrence."""


@dataclass(frozen=True, eq=False)
class FoldScores:
    held_out: Flags
    policies: tuple[PolicyScores, ...]
    shares: Floats
    """(types, subjects): each held-out subject's part in the types' shares."""
    em: EMSummary | None
    usual_care: tuple[Score, ...]
    """For each of the task's earlier horizons, and then for its own. Empty if it is not wanted."""
    learned: LearnedScores | None
    with_history: tuple[PolicyScores, ...] = ()
    """The policies again, with the subject's earlier steps in the basis, if those predict anything."""
    behaviour: BehaviourSummary | None = None
    rows: FoldRows | None = None
