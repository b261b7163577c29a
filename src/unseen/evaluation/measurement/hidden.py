"""The true action as EM's hidden class, found from the record and from what the action moves."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.fold import TEST, TRAIN, Sides
from unseen.evaluation.logs import uses_proxies
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.mixture.bridges import ViewBridge, record_bridge, view_bridge
from unseen.evaluation.mixture.in_fold import FoldClasses
from unseen.evaluation.nuisances.moments import ActionWeights
from unseen.evaluation.nuisances.propensity import Propensity, PropensitySource
from unseen.evaluation.numerics import NO_ROWS, TINY
from unseen.evaluation.predictions import Indicators, Nuisances, TrueActions

OUTCOME, TRACE = 0, 1
"""The views beside the record."""


@dataclass(frozen=True, eq=False)
class HiddenModel:
    estimators: tuple[str, ...]
    ends: tuple[()] = ()

    def fit(self, propensity: PropensitySource, classes: FoldClasses) -> "HiddenFit":
        of_record = (record_bridge(classes.model.error_matrices(s), s.record) for s in classes.samples)
        # Training rows are scored only for the types' influence, and a proxy serves for both views.
        sides = (TRAIN, TEST) if classes.types.count > 1 else (TEST,)
        views = (TRACE,) if uses_proxies(propensity.fold.whole) else (OUTCOME, TRACE)
        model, types = classes.model_of_means(), range(classes.types.count)
        of_views = {
            (side, i): [view_bridge(model, classes.samples[side], view, i) for view in views]
            for side, i in product(sides, types)
        }
        with_trees = [propensity.with_trees(posterior) for posterior in classes.posterior.train]
        chances = [
            better.chances if better else propensity.where_known(Sides(*own))
            for better, *own in zip(with_trees, *classes.behaviour, strict=True)
        ]
        return HiddenFit(classes.types, classes, Sides(*of_record), of_views, chances, with_trees)


@dataclass(frozen=True, eq=False)
class HiddenFit(ActionFit):
    classes: FoldClasses
    record_bridges: Sides[Floats]
    view_bridges: dict[tuple[int, int], list[ViewBridge]]
    """By side and type: the bridge that goes with the reward's term, and last, with the next value's."""
    propensities: list[Sides[Floats]]
    with_trees: list[Propensity | None]
    """By type, the model of those chances, unless it is EM's own."""

    @cached_property
    def held_out(self) -> TrueActions:
        return TrueActions(self.types.by_row(TEST), self.classes.posterior.test, self.record_bridges.test)

    def indicators(self, estimator: str, side: int, latent_type: int) -> Indicators:
        if estimator == "posterior":
            eta = self.classes.posterior[side][latent_type]
            return Indicators(eta / (eta.sum(axis=0) + TINY))
        record, views = self.record_bridges[side], self.view_bridges[side, latent_type]
        return Indicators(record, record * views[0].values, record * views[-1].values)

    def leak(self, estimator: str, at: Nuisances) -> Sides[Floats] | None:
        """An exact bridge protects `lure` against a wrong error matrix. Where one is shrunk or missing, the
        rival action's mean leaks in, and the matrix's own sampling error with it (ours)."""
        if estimator != "lure":
            return None
        views, posterior = self.view_bridges[TEST, at.latent_type], self.classes.posterior.test
        # As (a, b, rows), per unit of E[H_a | A = b]. The shift's term has no second bridge at all.
        bias = views[0].leak * _gaps(at.mean_reward) + views[-1].leak * _gaps(at.q - at.mean_reward)
        bias = at.weight[:, None] * bias + at.shift_term[:, None]
        slope = np.einsum("abn,bn->ba", bias, posterior[at.latent_type])
        slope /= posterior.sum(axis=(0, 2))[:, None] + NO_ROWS
        return Sides(*(-slope @ bridge for bridge in self.record_bridges))

    def weights(self, latent_type: int) -> ActionWeights:
        eta = self.classes.posterior.train[latent_type]
        return ActionWeights.of_true_action(eta, self.propensities[latent_type])

    def likelihood(self) -> Floats:
        sample = self.classes.samples.train
        return np.exp(self.classes.model.errors.log_likelihood(sample.error_covariates, sample.record))

    def propensity_at(self, latent_type: int, states: pd.DataFrame) -> Floats:
        if (better := self.with_trees[latent_type]) is not None:
            return better.at(states)
        given = self.classes.scaling.covariates(states, self.classes.scaling.encoder.design(states))
        return np.asarray(self.classes.model.behaviour.probabilities(given)[latent_type])


def _gaps(means: Floats) -> Floats:
    """As (a, b, rows), the mean under b less that under a."""
    return means[None, :] - means[:, None]
