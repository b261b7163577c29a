"""What the log says of each row's true action, apart from the record: its state, and what followed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from unseen.arrays import Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import summarised
from unseen.evaluation.learners.curvature import gains_of_splits
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import random_halves, recorded
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.nuisances.presence import with_steps
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import FeatureMatrix, one_hot, totals_by

MOST_CLUSTERS = 100
"""With a feature each. That bounds the memory where clusters are households."""


@dataclass(frozen=True, eq=False)
class Evidence:
    log: FollowedLog
    """Without the state columns that are made from the record."""
    summary: LogSummary
    types: Floats | None
    """P(type | trajectory), as (types, subjects), if there are several."""

    @classmethod
    def of(cls, log: FollowedLog, types: Floats | None = None) -> "Evidence":
        log = log.without_history()
        made = [name for name in log.record_derived if name != log.step_column]
        frames = ("state", "next_state", "initial_state")
        log = replace(log, **{name: getattr(log, name).drop(columns=made) for name in frames})
        return cls(log, summarised(log), types)

    @property
    def state(self) -> Floats:
        """The default learners' design."""
        return self.summary.design

    @cached_property
    def outcomes(self) -> Floats:
        """The reward, the next state's worth, and how the step stopped. No outlier can decide a fit."""
        log, scores = self.log, np.array([_normal_scores(own) for own in self.summary.outcomes])
        found = np.vstack([scores, log.closes, ~log.has_reward, ~log.has_next])
        if self.types is not None:
            of_type = self.types[1:, log.subject]
            found = np.vstack([found, of_type, *(of_type * own for own in scores)])
        return varying(found)

    @cached_property
    def afterwards(self) -> Floats:
        """``outcomes``, and the next state."""
        encoder = self.summary.encoder
        following = encoder.design(self.log.next_state)[1 : encoder.features.n_linear] * self.log.has_next
        return np.vstack([self.outcomes, varying(following)])

    def by_unit(self, unit: Ints) -> Floats:
        """All that is known of each unit, with its record. Several rows give their first, mean and last."""
        log = self.log
        record, views = one_hot(recorded(log), log.n_actions), view_columns(log)
        outcomes = [
            self.outcomes,
            with_steps(self.summary.outcomes)[2:],
            np.nan_to_num(views),
            np.isnan(views),
        ]
        features = np.vstack([self.state[1:], record[1:], *outcomes, np.vstack(outcomes) * (1 - record[0])])
        first, length = np.flatnonzero(np.diff(unit, prepend=-1)), np.bincount(unit)
        if len(length) < len(log):
            means, ever = totals_by(unit, features, 0) / length, totals_by(unit, record, 0) > 0
            features = np.vstack([features[:, first], means, features[:, first + length - 1], ever, length])
        if log.cluster is not None:
            largest = np.argsort(-np.bincount(log.cluster), kind="stable")[:MOST_CLUSTERS]
            features = np.vstack([features, log.cluster[log.subject[first]] == largest[:, None]])
        if log.weight is not None:
            features = np.vstack([features, _normal_scores(log.weight[log.episode[first]])])
        return varying(features)

    def learner(self, further: Floats, labels: Ints, n_labels: int) -> PropensityLearner:
        """Of ``labels`` that come from the record, given the state and ``further`` features."""
        summary, half = self.summary, random_halves(self.log.subject)
        (gains,) = gains_of_splits(summary.encoder.features, self.state, half, summary.record_residuals)
        design = FeatureMatrix(np.vstack([self.state, further]))
        return PropensityLearner.choose(design, labels, n_labels, half, bool(gains.sum() > 0))


def varying(features: Floats) -> Floats:
    return np.asarray(features[np.ptp(features, axis=1) > 0])


def _normal_scores(values: Floats) -> Floats:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) <= 2:
        return np.asarray(position, dtype=float)
    return np.asarray(ndtri((np.cumsum(counts) - counts / 2) / len(values))[position])
