"""From scores to estimates: means, influence functions, named parts of the variance, and intervals.

Episodes' weights and subjects' clusters enter an estimate only here. A subgroup is a set of weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.numerics import LARGEST_EXPONENT, NO_ROWS, TINY, total_by, totals_by
from unseen.evaluation.predictions import Predictions, Scores
from unseen.evaluation.results import RATIO_COLUMNS, USUAL_CARE, VARIANCE_PARTS
from unseen.evaluation.scores import score
from unseen.evaluation.strength import quantile
from unseen.evaluation.task import Task

INTERVAL_SES = 4
"""The width of a 95% interval, about. No verdict depends on the level that the user asks for."""
LEAST_RANGE, LEAST_RELATIVE_RANGE = 1e-9, 1e-3
"""A constant reward leaves no range of values, and its estimate must not fail on rounding."""
_INFLUENCES = ("sources", "rare_events", "tables", "charts")


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate that keeps its influence values, so that a contrast is a subtraction."""

    repeats: Floats
    """The value from each split into folds."""
    sources: Floats
    """(3, subjects): the influence of each one's own scores, through the rates or charts, and through EM."""
    rare_events: Floats
    """(2, rows): what they are expected to contribute, and what they did. No rows if there are none."""
    degrees_of_freedom: float
    cluster: Ints | None = None
    tables: Floats = field(default_factory=lambda: np.zeros(1))
    """The influence of each cell of the user's validation tables, which are independent of the log."""
    charts: Floats = field(default_factory=lambda: np.zeros((2, 1)))
    """(2, subjects): what the imputation expects the validated ones to contribute, and what they did."""
    denominator: Floats = field(default_factory=lambda: np.zeros(1))
    """Per subject: how far their influence falls, if Q is moved along ω until the value has risen by one."""
    ends: tuple["Estimate", ...] = ()
    """The same under further suppositions about the errors. With this one, they span a range."""
    has_diverged: bool = False

    @classmethod
    def average(cls, splits: Sequence["Estimate"]) -> "Estimate":
        return replace(
            splits[0],
            repeats=np.concatenate([split.repeats for split in splits]),
            **{name: np.mean([getattr(split, name) for split in splits], axis=0) for name in _INFLUENCES},
            denominator=np.mean([split.denominator for split in splits], axis=0),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        own, others = self.rare_events, other.rare_events
        share = self.se**2 / (self.se**2 + other.se**2 + TINY)  # of a move in the difference
        return Estimate(
            self.repeats - other.repeats,
            self.sources - other.sources,
            own - others if own.shape == others.shape else own[:, :0],
            min(self.degrees_of_freedom, other.degrees_of_freedom),
            self.cluster,
            self.tables - other.tables,
            self.charts - other.charts,
            share * self.denominator + (1 - share) * other.denominator,
            tuple(first - second for first, second in self._paired_with(other)[1:]),
            self.has_diverged or other.has_diverged,
        )

    @property
    def suppositions(self) -> list["Estimate"]:
        """Each by itself."""
        return [replace(self, ends=()), *self.ends] if self.ends else [self]

    def _paired_with(self, other: "Estimate") -> list[tuple["Estimate", "Estimate"]]:
        """Usual care's value is the same whatever is supposed."""
        return list(zip(self.suppositions, cycle(other.suppositions)))

    def scaled(self, factor: float) -> "Estimate":
        return replace(self, **{name: factor * getattr(self, name) for name in ("repeats", *_INFLUENCES)})

    def given_em(self) -> "Estimate":
        """As if EM's classes were known."""
        return replace(self, sources=self.sources * [[1], [1], [0]])

    def beyond(self, low: float, high: float) -> float:
        """How far the value lies outside the possible ones, but for rounding."""
        rounding = LEAST_RELATIVE_RANGE * max(abs(low), abs(high)) + LEAST_RANGE
        return max(low - rounding - self.value, self.value - high - rounding, 0.0)

    def diverges(self, low: float, high: float) -> bool:
        """Whether the value is impossible, and its interval is so too or is wider than what is possible."""
        beyond, width = self.beyond(low, high), INTERVAL_SES * self.se
        return beyond > width / 2 or (beyond > 0 and beyond + width > high - low)

    @property
    def value(self) -> float:
        return float(self.repeats.mean())

    @property
    def influence(self) -> Floats:
        """Per subject. It sums to about zero."""
        return np.asarray(self.sources.sum(axis=0))

    @property
    def split_sd(self) -> float:
        return float(self.repeats.std(ddof=1)) if len(self.repeats) > 1 else 0.0

    @cached_property
    def variance(self) -> dict[str, float]:
        """By `VARIANCE_PARTS`. The rates and EM each give what they add to the parts before them."""
        sums = self._by_cluster(self.sources).cumsum(axis=0)
        own, of_rates, of_em = np.diff(sums.var(axis=1, ddof=1) * sums.shape[1], prepend=0).tolist()
        of_rates += float(self.tables @ self.tables) + _shortfall(*self.charts)
        parts = (own, of_rates, of_em, _shortfall(*self.rare_events), self.split_sd**2 / len(self.repeats))
        return dict(zip(VARIANCE_PARTS, parts, strict=True))

    def _by_cluster(self, by_subject: Floats) -> Floats:
        if self.cluster is None:
            return by_subject
        return totals_by(np.unique(self.cluster, return_inverse=True)[1], by_subject, 0)

    @property
    def se(self) -> float:
        return float(np.sqrt(max(sum(self.variance.values()), 0.0)))

    def interval(self, level: float) -> tuple[float, float]:
        """Student's.

        With a wrong record the estimate is a ratio whose denominator is noisy too, so its standard error
        moves with its error. Fieller's (1954) interval, to second order, judges each value by its own.
        """
        influence, denominator = self._by_cluster(
            np.array(np.broadcast_arrays(self.influence, self.denominator))
        )
        t = quantile(level, self.degrees_of_freedom)
        denominator /= max(1.0, t * float(np.linalg.norm(denominator)))  # as far as the expansion holds
        centre = self.value - t**2 * float(influence @ denominator)
        margin = t * self.se * float(np.sqrt(1 + t**2 * denominator @ denominator))
        return centre - margin, centre + margin

    def summary(
        self, level: float, name: str = "value", within: tuple[float, float] = (-np.inf, np.inf)
    ) -> dict[str, float]:
        """The value and its interval, cut to lie ``within`` what is possible, which costs no coverage.

        A range runs from ``least`` to ``most``, and its interval holds those of all its ends. Its value is
        then its middle, and its ``se`` is that which would give so wide an interval about the middle.
        """
        if self.has_diverged or not self.degrees_of_freedom:
            return dict.fromkeys((name, "se", "lower", "upper"), np.nan)
        values, lower, upper = np.array([(own.value, *own.interval(level)) for own in self.suppositions]).T
        if not np.isfinite(upper - lower).all():
            raise InputError(
                "An estimate overflowed. Rescale the reward, and check that the policies take actions that "
                "the log has in similar states."
            )
        middle, se = (values.min() + values.max()) / 2, self.se
        found = {name: middle, "lower": lower.min(), "upper": upper.max()}
        if self.ends:
            found |= {"least": values.min(), "most": values.max()}
            t = quantile(level, self.degrees_of_freedom)
            se = float(max(upper.max() - middle, middle - lower.min()) / t)
        cut = {key: float(np.clip(number, *within)) for key, number in found.items()}
        return {name: cut.pop(name), "se": se, **cut}

    def ratio_to(self, other: "Estimate", level: float) -> dict[str, float]:
        """With an interval by the delta method for its logarithm. Missing unless both values are positive."""
        logs = []
        for first, second in self._paired_with(other):
            if min(first.value, second.value) <= 0 or self.has_diverged or other.has_diverged:
                return dict.fromkeys(RATIO_COLUMNS, np.nan)
            about = (first.scaled(1 / first.value) - second.scaled(1 / second.value)).summary(level)
            logs.append(np.log(first.value / second.value) + np.array([0, about["lower"], about["upper"]]))
        values, lower, upper = np.clip(logs, -LARGEST_EXPONENT, LARGEST_EXPONENT).T
        ends = np.exp([(values.min() + values.max()) / 2, lower.min(), upper.max()])
        return dict(zip(RATIO_COLUMNS, ends.tolist(), strict=True))


def _shortfall(expected: Floats, realised: Floats) -> float:
    """A variance that rests on few events, or on few errors in the charts, is too small when they were fewer
    than a model expects. So it is raised to the model's."""
    return max(0.0, float(expected @ expected - realised @ realised))


Estimates: TypeAlias = dict[tuple[str, str], Estimate]
"""By policy and estimator."""


def estimate_each(
    task: Task,
    measurement: Measurement,
    splits: Sequence[Sequence[Predictions]],
    of_type: Sequence[tuple[int, Floats]] | None = None,
    curve_point: int | None = None,
) -> Estimates:
    """Score each policy's predictions, and average over the splits into folds."""
    estimates, log, possible = {}, task.log, task.estimand.value_range(task.log)
    for same in zip(*splits, strict=True):
        first, model, found = same[0], measurement.models[same[0].model], []
        for end, supposed in enumerate((model, *model.ends)[: 1 + len(first.ends)]):
            through = (
                None
                if isinstance(supposed, HiddenModel)
                else partial(supposed.influence, log, first.estimator)
            )
            scores = (_scores(own, end, curve_point) for own in same)
            by_split = [
                estimate(log, own, through, of_type[i] if of_type else None) for i, own in enumerate(scores)
            ]
            found.append(Estimate.average(by_split))
        has_diverged = (curve_point is None or task.is_risk) and any(own.diverges(*possible) for own in found)
        estimates[first.policy, first.estimator] = replace(
            found[0], ends=tuple(found[1:]), has_diverged=has_diverged
        )
    return estimates


def estimate_usual_care(
    task: Task, measurement: Measurement, fits: Sequence[CrossFit], curve_point: int | None = None
) -> Estimate:
    splits = [[fit.usual_care] for fit in fits if fit.usual_care]
    return estimate_each(task, measurement, splits, curve_point=curve_point)[USUAL_CARE, "drl"]


def _scores(predictions: Predictions, end: int, curve_point: int | None) -> Scores:
    if end:
        return predictions.ends[end - 1][-1 if curve_point is None else curve_point]
    return score(predictions) if curve_point is None else predictions.earlier[curve_point]


def estimate(
    log: FollowedLog,
    scores: Scores,
    through_rates: Callable[[Floats], Floats] | None = None,
    of_type: tuple[int, Floats] | None = None,
) -> Estimate:
    """The weighted mean of one split's scores.

    Args:
        through_rates: From the estimate's slope in the bridge to `influence_through` the rates.
        of_type: A type, with each episode's probability of it. Its value is its part over its share.
    """
    types = slice(None) if of_type is None else slice(of_type[0], of_type[0] + 1)
    weights = log.episode_weights / log.n_episodes
    row_weights = weights[log.episode]
    start, correction = weights * scores.start[types].sum(0), row_weights * scores.correction[types].sum(0)
    value = start.sum() + correction.sum() if scores.plug_in is None else weights @ scores.plug_in
    sources, further = np.zeros((3, log.n_subjects)), dict[str, Any]()
    if scores.squared_weight is not None and of_type is None:
        expected, noise = totals_by(log.subject, row_weights * scores.squared_weight, log.n_subjects)
        further["denominator"] = (noise - noise.mean()) / (expected.sum() + TINY)
    if scores.bridge_slope is not None and through_rates is not None:
        through = through_rates(row_weights * scores.bridge_slope[types].sum(axis=0))
        sources[1], tables = np.split(through, [log.n_subjects])
        further |= {"tables": tables} if len(tables) else {}
    if scores.remainder is not None:
        remainder = row_weights * scores.remainder[types].sum(axis=0)
        value += remainder.sum()
        if (missed := scores.missed_weight) is not None:
            further["charts"] = totals_by(log.subject, remainder * [missed, missed == 0], log.n_subjects)
        remainder -= remainder.sum() * row_weights / row_weights.sum()
        sources[1] += total_by(log.subject, remainder, log.n_subjects)

    share = 1.0
    if of_type is not None:
        share = max(float(weights @ of_type[1]), NO_ROWS)
        start -= value / share * weights * of_type[1]
    if log.horizon is None:  # the correction is then a mean over rows
        correction -= correction.sum() * row_weights / row_weights.sum()
    start -= (start.sum() + correction.sum()) * weights

    sources[0] = total_by(log.initial_subject, start, log.n_subjects)
    sources[0] += total_by(log.subject, correction, log.n_subjects)
    if scores.em_influence is not None:
        sources[2] = scores.em_influence[-1 if of_type is None else of_type[0]] / log.n_episodes
    events = (
        np.zeros((2, 0)) if scores.rare_events is None else row_weights * scores.rare_events[types].sum(0)
    )
    inflation, degrees = few_clusters(log)
    found = Estimate(np.array([value]), sources * inflation, events, degrees, log.cluster, **further)
    return found.scaled(1 / share)


def few_clusters(log: FollowedLog) -> tuple[Floats, float]:
    """A factor for each subject's influence, and the degrees of freedom. Without clusters, subjects count.

    A cluster with the share h of the weight draws the mean towards itself, so its residual is divided by
    √(1 − h), as in Bell and McCaffrey (2002). The degrees of freedom are Kish's effective number of clusters,
    less one (ours). With n equal clusters, these are the usual n/(n − 1) and n − 1.
    """
    cluster = np.arange(log.n_subjects) if log.cluster is None else log.cluster
    shares = total_by(cluster[log.initial_subject], np.abs(log.episode_weights), cluster.max() + 1)
    shares, n = shares / shares.sum(), np.count_nonzero(np.bincount(cluster))
    if np.count_nonzero(shares) < 2:
        return np.ones(log.n_subjects), 0.0
    return np.sqrt((1 - 1 / n) / (1 - shares + TINY))[cluster], max(1 / float(shares @ shares) - 1, 1.0)
