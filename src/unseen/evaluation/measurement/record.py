"""The record, read through a misclassification matrix: exact, stated or learned (ours).

The bridge is the paper's H, the inverse of the matrix, and further views take noise out of it. It is right if
the outcome follows the true action alone. If the outcome follows the record alone, as when those who are
misrecorded are borderline, η = P(true action | state, record) takes its place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.fold import TEST, TRAIN, Fold, Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.error_rates import RateEstimate, influence_through
from unseen.evaluation.measurement.further_views import FurtherViews, Views
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.mixture.in_fold import SubjectTypes
from unseen.evaluation.nuisances.moments import ActionWeights
from unseen.evaluation.nuisances.propensity import Propensity, PropensitySource
from unseen.evaluation.numerics import TINY, FeatureMatrix, one_hot, total_by, totals_by
from unseen.evaluation.predictions import Indicators, TrueActions
from unseen.evaluation.settings import NAIVE


@dataclass(frozen=True, eq=False)
class RecordModel:
    estimators: tuple[str, ...]
    source: str
    """Of the matrix: one of `RATE_SOURCES`."""
    rates: RateEstimate
    views: Views | None = None
    on_all_rows: Callable[[], FurtherViews] | None = None
    """The views' means as fitted to the whole log, which give their influence function."""
    follows_record: bool = False
    ends: tuple["RecordModel", ...] = ()
    """Further suppositions about the errors. With this one, they span a range for `corrected`."""

    @classmethod
    def exact(cls, estimators: tuple[str, ...], n_actions: int) -> "RecordModel":
        return cls(estimators, "exact", RateEstimate.stated(np.eye(n_actions)))

    @property
    def matrix(self) -> Floats:
        """P(recorded | true), as [true, recorded]."""
        return self.rates.matrix

    @property
    def is_exact(self) -> bool:
        return not self.rates.is_estimated and bool((np.diag(self.matrix) == 1).all())

    def fit(self, propensity: PropensitySource, types: SubjectTypes) -> "RecordFit":
        fold = propensity.fold
        if self.estimators[0] in NAIVE:  # they know no types
            types = SubjectTypes.single(fold.logs)
        likelihood = self.likelihood(fold.logs.train)
        by_type = [propensity.fit(likelihood, members, self.matrix) for members in types.by_row(TRAIN)]
        bridge = self.rates.bridge(fold.whole)
        views, log = None, fold.whole
        if self.views is not None:
            half, weights, training = (
                np.zeros(len(log), bool),
                np.zeros(len(log)),
                ~fold.held_out[log.subject],
            )
            half[training], weights[training] = fold.half, fold.row_weights.train
            views = FurtherViews.fit(self.views, bridge, fold.encoder.design(log.state), weights, half)
        kind = FollowsRecordFit if self.follows_record else RecordFit
        return kind(types, self, fold, by_type, fold.sides(views.bridge if views else bridge), views)

    def likelihood(self, log: FollowedLog) -> Floats:
        return self.matrix.take(recorded(log), axis=1)

    def influence(self, log: FollowedLog, estimator: str, slope: Floats) -> Floats:
        """`influence_through` the estimated matrix and the views' means, given the slope in the bridge."""
        if self.follows_record:
            return influence_through(log, [self.rates], [totals_by(recorded(log), slope, log.n_actions)])
        if self.on_all_rows is None or estimator == "lure":  # its slope is in the record's own bridge
            return self.rates.influence_on(log, slope)
        through_means, slope = self.on_all_rows().influence(slope)
        return total_by(log.subject, through_means, log.n_subjects) + self.rates.influence_on(log, slope)


@dataclass(frozen=True, eq=False)
class RecordFit(ActionFit):
    model: RecordModel
    fold: Fold
    propensities: list[Propensity]
    """One for each type."""
    bridges: Sides[Floats]
    views: FurtherViews | None

    @cached_property
    def held_out(self) -> TrueActions:
        """The posterior is Bayes' rule, from the state and the record."""
        of_types = self.types.by_row(TEST)
        joint = np.stack([b.chances.test for b in self.propensities]) * self.model.likelihood(
            self.fold.logs.test
        )
        joint *= of_types[:, None] / (joint.sum(axis=1, keepdims=True) + TINY)
        return TrueActions(of_types, joint, self.bridges.test, self.model.rates.is_estimated)

    def indicators(self, estimator: str, side: int, latent_type: int) -> Indicators:
        return self._for_lure[side] if estimator == "lure" else Indicators(self.bridges[side])

    @cached_property
    def _for_lure(self) -> list[Indicators]:
        """LURE's form with a proxy, with both bridges learned from the views alone (ours)."""
        first = self.model.rates.bridge(self.fold.whole)
        second = self.views.own_bridge if self.views else np.ones_like(first)
        sides = zip(*map(self.fold.sides, (first, first * second, second)), strict=True)
        return [Indicators(record, both, both, view) for record, both, view in sides]

    def record_chances(self) -> Floats:
        """(records, held-out rows): what the propensity implies of the record."""
        by_type = self.types.by_row(TEST)[:, None] * [b.chances.test for b in self.propensities]
        return np.asarray(self.model.matrix.T @ by_type.sum(axis=0))

    def weights(self, latent_type: int) -> ActionWeights:
        log, propensity, bridge = self.fold.logs.train, self.propensities[latent_type], self.bridges.train
        of_type = self.types.by_row(TRAIN)[latent_type]
        record, unmix = one_hot(recorded(log), log.n_actions) * of_type, partial(self._unmix, propensity)
        noise = max(float(np.mean(bridge**2 - bridge)), 0.0)  # an indicator is its own square
        return ActionWeights(bridge * of_type, noise, record, unmix, propensity.chances)

    def likelihood(self) -> Floats:
        return self.model.likelihood(self.fold.logs.train)

    def propensity_at(self, latent_type: int, states: pd.DataFrame) -> Floats:
        return self.propensities[latent_type].at(states)

    def _unmix(
        self, propensity: Propensity, by_record: Floats, ours: FeatureMatrix, plain: FeatureMatrix
    ) -> Floats:
        """From E[Y | s, ã] to E[Y | s, a]."""
        rates = self.model.matrix
        if np.array_equal(rates, np.eye(len(rates))):
            return by_record
        chances = propensity.model.predict(plain if propensity.is_users else ours)
        return np.asarray(np.linalg.pinv(rates).T @ (rates.T @ chances * by_record) / chances)


@dataclass(frozen=True, eq=False)
class FollowsRecordFit(RecordFit):
    def indicators(self, estimator: str, side: int, latent_type: int) -> Indicators:
        """η is the matrix times b / P(record | state), which is thus its slope in the matrix."""
        likelihood, chances = (
            self.model.likelihood(self.fold.logs[side]),
            self.propensities[latent_type].chances[side],
        )
        slope = chances / ((chances * likelihood).sum(axis=0) + TINY)
        return Indicators(likelihood * slope, slope_factor=slope)

    def weights(self, latent_type: int) -> ActionWeights:
        eta = self.indicators("corrected", TRAIN, latent_type).action * self.types.by_row(TRAIN)[latent_type]
        return ActionWeights.of_true_action(eta, self.propensities[latent_type].chances)
