"""From scores to estimates: means, influence functions, named parts of the variance, and intervals.

Episodes' weights and subjects' clusters enter an estimate only here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.numerics import LARGEST_EXPONENT, NO_ROWS, total_by, totals_by
from unseen.evaluation.predictions import Predictions, Scores
from unseen.evaluation.results import VARIANCE_PARTS
from unseen.evaluation.scores import score
from unseen.evaluation.strength import quantile
from unseen.evaluation.task import Task


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimate that keeps its influence values, so that a contrast is a subtraction."""

    repeats: Floats
    """The value from each split into folds."""
    sources: Floats
    """(3, subjects): the influence of each subject's own scores, and through the error rates and EM."""
    rare_events: Floats
    """(2, rows): what they are expected to contribute, and what they did. No rows if there are none."""
    cluster: Ints | None = None

    @classmethod
    def average(cls, splits: Sequence["Estimate"]) -> "Estimate":
        return replace(
            splits[0],
            repeats=np.concatenate([split.repeats for split in splits]),
            sources=np.mean([split.sources for split in splits], axis=0),
            rare_events=np.mean([split.rare_events for split in splits], axis=0),
        )

    def __sub__(self, other: "Estimate") -> "Estimate":
        own, others = self.rare_events, other.rare_events
        events = own - others if own.shape == others.shape else own[:, :0]
        return Estimate(self.repeats - other.repeats, self.sources - other.sources, events, self.cluster)

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(factor * self.repeats, factor * self.sources, factor * self.rare_events, self.cluster)

    def given_em(self) -> "Estimate":
        """As if EM's classes were known."""
        return replace(self, sources=self.sources * [[1], [1], [0]])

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
        sums = self._by_cluster.cumsum(axis=0)
        expected, realised = self.rare_events
        shortfall = max(0.0, float(expected @ expected - realised @ realised))
        clustered = np.diff(sums.var(axis=1, ddof=1) * sums.shape[1], prepend=0).tolist()
        parts = (*clustered, shortfall, self.split_sd**2 / len(self.repeats))
        return dict(zip(VARIANCE_PARTS, parts, strict=True))

    @cached_property
    def _by_cluster(self) -> Floats:
        if self.cluster is None:
            return self.sources
        return totals_by(np.unique(self.cluster, return_inverse=True)[1], self.sources, 0)

    @property
    def se(self) -> float:
        return float(np.sqrt(max(sum(self.variance.values()), 0.0)))

    def summary(
        self, level: float, name: str = "value", within: tuple[float, float] | None = None
    ) -> dict[str, float]:
        """The value with Student's interval, on one degree of freedom fewer than there are clusters.

        Both are cut to lie ``within`` what is possible, which cannot lower the coverage.
        """
        value, se = self.value, self.se
        if not np.isfinite(value + se):
            raise InputError(
                "An estimate overflowed. Rescale the reward, and check that the policies take actions that "
                "the log has in similar states."
            )
        margin = quantile(level, self._by_cluster.shape[1]) * se
        ends = np.clip([value, value - margin, value + margin], *within or (-np.inf, np.inf)).tolist()
        return {name: ends[0], "se": se, "lower": ends[1], "upper": ends[2]}

    def ratio_to(self, other: "Estimate", level: float) -> dict[str, float]:
        """With an interval by the delta method for its logarithm. Missing unless both values are positive."""
        ratio = lower = upper = np.nan
        if min(self.value, other.value) > 0:
            ratio = self.value / other.value
            of_log = (self.scaled(1 / self.value) - other.scaled(1 / other.value)).summary(level)
            lower, upper = ratio * np.exp(
                np.clip([of_log["lower"], of_log["upper"]], -LARGEST_EXPONENT, LARGEST_EXPONENT)
            )
        return {"ratio": ratio, "ratio_lower": lower, "ratio_upper": upper}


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
    estimates = {}
    for same in zip(*splits, strict=True):
        first, model = same[0], measurement.models[same[0].model]
        through_rates = (
            partial(model.influence, task.log, first.estimator) if isinstance(model, RecordModel) else None
        )
        scores = (score(own) if curve_point is None else own.earlier[curve_point] for own in same)
        estimates[first.policy, first.estimator] = Estimate.average(
            [
                estimate(task.log, own, through_rates, of_type[i] if of_type else None)
                for i, own in enumerate(scores)
            ]
        )
    return estimates


def estimate(
    log: FollowedLog,
    scores: Scores,
    through_rates: Callable[[Floats], Floats] | None = None,
    of_type: tuple[int, Floats] | None = None,
) -> Estimate:
    """The weighted mean of one split's scores.

    Args:
        through_rates: From the estimate's slope in the bridge to each subject's influence through the rates.
        of_type: A type, with each episode's probability of it. Its value is its part over its share.
    """
    types = slice(None) if of_type is None else slice(of_type[0], of_type[0] + 1)
    weights = log.episode_weights / log.n_episodes
    row_weights = weights[log.episode]
    start, correction = weights * scores.start[types].sum(0), row_weights * scores.correction[types].sum(0)
    value = start.sum() + correction.sum() if scores.plug_in is None else weights @ scores.plug_in

    share = 1.0
    if of_type is not None:
        share = max(float(weights @ of_type[1]), NO_ROWS)
        start -= value / share * weights * of_type[1]
    if log.horizon is None:  # the correction is then a mean over rows
        correction -= correction.sum() * row_weights / row_weights.sum()
    start -= (start.sum() + correction.sum()) * weights

    sources = np.zeros((3, log.n_subjects))
    sources[0] = total_by(log.initial_subject, start, log.n_subjects)
    sources[0] += total_by(log.subject, correction, log.n_subjects)
    if scores.bridge_slope is not None and through_rates is not None:
        sources[1] = through_rates(row_weights * scores.bridge_slope[types].sum(axis=0))
    if scores.em_influence is not None:
        sources[2] = scores.em_influence[-1 if of_type is None else of_type[0]] / log.n_episodes
    events = (
        np.zeros((2, 0)) if scores.rare_events is None else row_weights * scores.rare_events[types].sum(0)
    )
    return Estimate(np.array([value]), sources, events, log.cluster).scaled(1 / share)
