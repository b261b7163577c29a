"""The estimate again with cumulative weights, which needs no Markov assumption.

The state ratio becomes the product of π/b over the earlier steps, so that only those who have followed the
policy count, as in a clone-censor-weight analysis. With our Q, that is the sequentially doubly robust
estimator (Jiang and Li, 2016), which is right if the propensity given the past is. Where too few are left,
the product covers as many of the latest steps as it can, and the state ratio stands for those before (ours).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import Past, has_past
from unseen.evaluation.inference import Estimate, estimate
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.logs import follows_on, knows_propensity, recorded
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.two_phase import EpisodeCopies
from unseen.evaluation.nuisances.propensity import propensity_floor
from unseen.evaluation.numerics import TINY, FeatureMatrix, one_hot, standard_scores, total_by
from unseen.evaluation.predictions import Nuisances, Predictions
from unseen.evaluation.scores import score
from unseen.evaluation.task import Task

LEAST_FOLLOWERS = 50
"""The effective number of rows at a step. With fewer, a few weights would decide the comparison."""
MOST_FACTORS = 120
"""Bounds the time. So long a product has enough followers only if it is nearly constant."""


@dataclass(frozen=True, eq=False)
class Cumulative:
    """For one policy, and the estimators that share its predictions."""

    policy: str
    estimators: tuple[str, ...]
    markov: Estimate
    """The doubly robust estimate, with the state ratio."""
    weighted: Estimate
    covered: Ints
    """For each step, the earlier steps that its weights cover."""
    is_of_record: bool
    """Otherwise both are of a completed log, and serve only as a check."""

    @property
    def is_complete(self) -> bool:
        return bool((self.covered == np.arange(len(self.covered))).all())


def cumulative_estimates(
    task: Task, measurement: Measurement, fits: Sequence[CrossFit]
) -> Iterator[Cumulative]:
    """Where the true past is known. An endless sum from given states has no rows to start the product."""
    if not has_past(task.log) or (task.log.horizon is None and task.estimand.initial_states is not None):
        return

    @cache
    def habits(log: FollowedLog) -> Floats:
        found = Past.of(log, None if log.history else measurement.survey.features).habits
        return np.array([standard_scores(own.now(log)) for own in found]).reshape(-1, len(log))

    for position, model in enumerate(measurement.models):
        if not (task.is_exact or isinstance(model, EpisodeCopies)):
            continue
        log = model.completed if isinstance(model, EpisodeCopies) else task.log
        by_split = [
            [own for own in fit.policies if own.model == position and own.estimator == model.estimators[0]]
            for fit in fits
        ]
        propensities = [
            [
                _given_past(log, at.propensity, habits(log), own[0].actions.type_probability[at.latent_type])
                for at in own[0].nuisances
            ]
            for own in by_split
            if own
        ]
        for same in zip(*by_split, strict=True):
            weighted, covered = zip(
                *map(partial(with_cumulative_weights, log), same, propensities), strict=True
            )
            markov = [replace(own, scores=None) for own in same]
            both = (
                Estimate.average([estimate(log, score(own)) for own in part]) for part in (markov, weighted)
            )
            yield Cumulative(
                same[0].policy,
                model.estimators,
                next(both),
                next(both),
                np.min(covered, axis=0),
                task.is_exact,
            )


def _given_past(log: FollowedLog, propensity: Floats, predictors: Floats, members: Floats) -> Floats:
    """A logistic regression of the record on the ``propensity``'s log-odds and on further ``predictors``."""
    if not len(predictors):
        return propensity
    design = FeatureMatrix(np.vstack([np.ones(len(log)), np.log(propensity[1:] / propensity[0]), predictors]))
    fitted = fit_softmax(design, one_hot(recorded(log), log.n_actions)[None] * members).predict(design)
    return np.where(knows_propensity(log), propensity, np.maximum(fitted, propensity_floor(len(log))))


def with_cumulative_weights(
    log: FollowedLog, predictions: Predictions, propensities: Sequence[Floats]
) -> tuple[Predictions, Ints]:
    """Also, for each step, the earlier steps that its weights cover. There is a propensity for each type."""
    parts, covered = [], []
    for at in predictions.nuisances:
        i = at.latent_type
        at = replace(at, action_ratio=at.action_ratio * at.propensity / propensities[i])
        weights, factors = _cumulative(
            log, at, predictions.actions.bridge, predictions.actions.type_probability[i]
        )
        shift_term = at.shift_term * np.divide(
            weights, at.state_ratio, out=np.zeros(len(log)), where=at.state_ratio != 0
        )
        parts.append(replace(at, state_ratio=weights, shift_term=shift_term))
        covered.append(factors)
    return replace(predictions, nuisances=tuple(parts), scores=None), np.min(covered, axis=0)


def _cumulative(log: FollowedLog, at: Nuisances, record: Floats, members: Floats) -> tuple[Floats, Ints]:
    """Each round carries the weights one step on, and scales them to the state ratio's total.

    The scaling stabilises them, and makes up for episodes whose observation stops. An endless sum has one
    ratio for all steps, and so one total.
    """
    is_first, is_endless = log.step == 0, log.horizon is None
    group = np.zeros(len(log), dtype=np.intp) if is_endless else log.step
    size, goes_on = int(group.max()) + 1, follows_on(log)
    ratio = (record * at.action_ratio * at.censoring_weight).sum(axis=0) * at.missing_weight
    start = is_first * (1.0 if is_endless else at.state_ratio)
    wanted = total_by(group, members * (at.state_ratio - start), size)

    weights = best = at.state_ratio
    factors, is_open = np.zeros(size, dtype=np.intp), np.ones(size, dtype=bool)
    for count in range(1, min(int(log.step.max()), MOST_FACTORS) + 1):
        carried = np.roll(weights * ratio, 1) * goes_on
        totals = total_by(group, members * carried, size)
        weights = start + carried * np.divide(wanted, totals, out=np.zeros(size), where=totals > 0)[group]
        each = members * weights * ratio
        effective = total_by(group, each, size) ** 2 / (total_by(group, each**2, size) + TINY)
        is_open &= (effective >= LEAST_FOLLOWERS) & (totals > 0) & (is_endless | (count <= np.arange(size)))
        if not is_open.any():
            break
        best, factors = np.where(is_open[group], weights, best), np.where(is_open, count, factors)
    steps = np.arange(int(log.step.max()) + 1)
    return best, np.minimum(steps, factors[0] if is_endless else factors)
