"""Out-of-fold predictions: plain arrays, from which every estimate, interval and weight follows.

Rows are the last axis, after any for types and actions. A fold gives these for its held-out subjects, and
`join` puts the folds back in the log's order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.ridge import Choice

T = TypeVar("T")
PER_EPISODE, PER_SUBJECT, PER_FOLD = ({"per": unit} for unit in ("episode", "subject", "fold"))
"""Marks a field whose last axis is not the rows."""


@dataclass(frozen=True, eq=False)
class Nuisances:
    """One policy's, for the subjects of one type. Arrays are (actions, rows), or (rows,)."""

    latent_type: int
    gamma: float
    policy: Floats
    """π(a | S)."""
    own_policy: Floats
    """The part of π that the rule sets, and does not leave to usual care."""
    propensity: Floats
    """b(a | S) of the true action, with its floor."""
    action_ratio: Floats
    """π/b."""
    state_ratio: Floats
    """w(S): the policy's discounted visits to the state, per visit in the log."""
    censoring_weight: Floats
    """κ, the inverse probability of censoring weight. It is zero on a censored row."""
    missing_weight: Floats
    """The same for steps that are missing from the log."""
    q: Floats
    mean_reward: Floats
    """θ_R(S, a), for LURE. The paper's γ·MV is ``q − mean_reward``."""
    reward: Floats
    outcome: Floats
    """A final outcome, on the row that closes its episode."""
    next_value: Floats
    """V(S′)."""
    shift_term: Floats
    """w·D, which allows for having estimated the usual care that a policy follows. Otherwise zero."""
    start_value: Floats = field(metadata=PER_EPISODE)
    """V(S₀), times the type's probability."""
    event_jumps: Floats | None = None
    """(2, rows): the size of a rare event's jump in R + γV(S′), as expected and as realised."""

    @cached_property
    def weight(self) -> Floats:
        """ω = w·π/b, with the weights for what was not observed."""
        return self.state_ratio * (self.action_ratio * self.censoring_weight) * self.missing_weight

    @property
    def residual(self) -> Floats:
        """The temporal difference R + γV(S′) − Q(S, a)."""
        return self.reward + self.outcome + self.gamma * self.next_value - self.q


@dataclass(frozen=True, eq=False)
class Indicators:
    """What an estimator puts in the place of 1{A = a}, as (actions, rows), for the subjects of one type."""

    action: Floats
    for_reward: Floats | None = None
    for_next_value: Floats | None = None
    """LURE's products of the record's bridge with that of a view which shares no noise with the term."""
    slope_factor: Floats | None = None
    """Where the error rates are estimated, what multiplies their part of it, such as LURE's second bridge."""


@dataclass(frozen=True, eq=False)
class TrueActions:
    """What one measurement model says of each row."""

    type_probability: Floats
    """(types, rows)."""
    posterior: Floats
    """P(type, true action | the row and its subject), as (types, actions, rows)."""
    bridge: Floats
    """h, with E[hₐ | S, A] = 1{A = a}. It may be negative."""
    has_estimated_rates: bool = False


@dataclass(frozen=True, eq=False)
class Scores:
    """One estimator's terms. The value is (Σ start + Σ correction + Σ remainder) / episodes."""

    start: Floats = field(metadata=PER_EPISODE)
    """(types, episodes)."""
    correction: Floats
    """(types, rows)."""
    em_influence: Floats | None = field(default=None, metadata=PER_SUBJECT)
    """On that sum, through EM: a row for each type, and then one for all together."""
    bridge_slope: Floats | None = None
    """(types, actions or options, rows): the correction's derivative in a bridge from estimated rates."""
    rare_events: Floats | None = None
    """(types, 2, rows): what they are expected to add to each row's correction, and what they did."""
    plug_in: Floats | None = field(default=None, metadata=PER_EPISODE)
    """The value of an estimator that is not that sum, which then gives only its interval."""
    remainder: Floats | None = None
    """(types, rows): where the others are a completed log's, what its weighted copies add."""
    squared_weight: Floats | None = None
    """(2, rows), for `corrected`: Σₐ P(a | row)·ωₐ², and what the signed weights add to that."""
    missed_weight: Floats | None = None
    """Per row, that of a `Validation`. Times the remainder, it is a draw of what the chart would add."""


@dataclass(frozen=True, eq=False)
class Support:
    """How much of a policy's way the training rows lack. Sums over held-out rows, so they add up."""

    unsupported: float
    """The policy's visits to actions or states that the training rows lack."""
    visits: float
    starts: float
    """The visits at which it takes over."""
    by_step: Floats
    """Under a horizon, the visits at each step whose action is lacking. Otherwise empty."""
    bounded_rows: float

    def __add__(self, other: "Support") -> "Support":
        return Support(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True, eq=False)
class FitSummary:
    """How one policy's nuisances were fitted in one fold."""

    support: Support
    added_penalty: float
    choices: tuple[dict[str, Choice], ...]
    """For each type, by nuisance."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """All that one estimator needs for one policy."""

    policy: str
    estimator: str
    model: int
    """A position among the measurement models."""
    actions: TrueActions
    indicators: tuple[Indicators, ...]
    """For each type."""
    nuisances: tuple[Nuisances, ...]
    """The value is the sum over these. Most policies have one for each type."""
    fits: tuple[FitSummary, ...] = field(default=(), metadata=PER_FOLD)
    em_influence: Floats | None = field(default=None, metadata=PER_SUBJECT)
    """As in `Scores`. It needs the fold's EM, and so is found there."""
    scores: Scores | None = None
    """Where they need more than the above: the fold's training rows, or copies of the log."""
    residuals: Floats | None = None
    """From copies of the log, their `residuals_by_action`."""
    earlier: tuple[Scores, ...] = ()
    """At each earlier horizon of the curve, whose predictions are too many to keep."""
    ends: tuple[tuple[Scores, ...], ...] = ()
    """For each of the measurement model's ``ends``, the scores at those horizons and at the last."""


def join(folds: Sequence[T], fold_of: Mapping[str, Ints]) -> T:
    """The folds' records as one. ``fold_of`` gives the fold of each row, episode and subject of the log."""
    return arrange(folds, {unit: np.argsort(np.argsort(own, kind="stable")) for unit, own in fold_of.items()})


def arrange(records: Sequence[T], places: Mapping[str, Ints]) -> T:
    """The records end to end, and then their rows, episodes and subjects at those ``places``, or else all."""
    done: dict[tuple[int, ...], Any] = {}  # an array that several estimators share stays one array

    def joined(parts: Sequence[Any], unit: str) -> Any:
        first = parts[0]
        if unit == "fold":
            return tuple(chain.from_iterable(parts))
        if isinstance(first, np.ndarray):
            if (key := tuple(map(id, parts))) not in done:
                done[key] = np.concatenate(parts, axis=-1)
                if unit in places:
                    done[key] = done[key].take(places[unit], axis=-1)
            return done[key]
        if isinstance(first, tuple):
            return tuple(joined(same, unit) for same in zip(*parts, strict=True))
        if is_dataclass(first) and not isinstance(first, type):
            units = {own.name: own.metadata.get("per", "row") for own in fields(first)}
            return replace(first, **{n: joined([getattr(p, n) for p in parts], u) for n, u in units.items()})
        return first

    return cast(T, joined(records, "row"))
