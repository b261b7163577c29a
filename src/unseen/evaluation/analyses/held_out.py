"""The out-of-fold predictions as balance and the bound on confounding read them.

A large log lends only some random subjects.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import some_subjects
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.predictions import Nuisances, Predictions
from unseen.evaluation.task import Task
from unseen.transitions import Transitions

KEPT_ROWS, LEAST_KEPT_SUBJECTS = 40_000, 200
"""Enough to give a standardised difference to about 0.02, however long the episodes."""


class Contrast(NamedTuple):
    policy: str
    versus: str | None
    """None for usual care itself, since a policy may bear its name."""
    estimator: str


@dataclass(frozen=True, eq=False)
class ActionRows:
    """What one measurement model says of each row, as (types, actions, rows), times the row's weight."""

    posterior: Floats
    """Of the type and the true action. It is never negative."""
    bridge: Floats
    """Times the type's probability. It stands for the true action even if the propensity is wrong."""
    propensity: Floats


@dataclass(frozen=True, eq=False)
class PolicyRows:
    """One policy under one measurement model, as (types, actions or 1, rows)."""

    state_ratio: Floats
    """w, scaled so that the correction is the mean over rows of weight × residual."""
    action_ratio: Floats
    """π/b."""
    left: Floats
    """The part of π/b that leaves usual care's own choice standing."""
    coin: Floats
    """√(π(1 − π))/b, for the part of π that the rule itself sets."""
    censoring_weight: Floats
    q: Floats
    residual: Floats
    onward: Floats
    """γV(S′), with a final outcome."""

    @classmethod
    def of(cls, predictions: Predictions, rows_per_episode: float, kept: Flags) -> "PolicyRows":
        def columns(at: Nuisances) -> tuple[Floats, ...]:
            own = at.own_policy
            return (
                at.state_ratio[None] * rows_per_episode,
                at.action_ratio,
                (at.action_ratio - own / at.propensity).min(axis=0, keepdims=True),
                np.sqrt(np.maximum(own * (1 - own), 0)) / at.propensity,
                at.censoring_weight,
                at.q,
                at.residual,
                (at.outcome + at.gamma * at.next_value)[None],
            )

        by_column = zip(*map(columns, predictions.nuisances), strict=True)
        return cls(*(np.array([own.compress(kept, axis=-1) for own in by_type]) for by_type in by_column))

    @property
    def weights(self) -> Floats:
        """A true ratio is never negative, though a fitted one may be."""
        return np.asarray(np.maximum(self.state_ratio, 0) * self.action_ratio)


@dataclass(frozen=True, eq=False)
class SplitRows:
    """One measurement model, on one split into folds."""

    actions: ActionRows
    policies: dict[str, PolicyRows]
    usual_care: Floats
    """Its weight on each row. It differs from a constant by the discount and by dropout."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    log: FollowedLog
    """Of the subjects that were kept."""
    models: dict[tuple[str, ...], list[SplitRows]]
    """For the estimators that share a measurement model, its rows on each split."""

    @classmethod
    def gather(cls, task: Task, measurement: Measurement, fits: Sequence[CrossFit]) -> "HeldOut":
        log, kept, models = task.log, kept_subjects(task.log), {}
        for model in measurement.models:
            names = tuple(name for name in model.estimators if name in task.question.estimators)
            if any(own.estimator in names for own in fits[0].policies):
                models[names] = [_split_rows(log, fit, names[0], kept[log.subject]) for fit in fits]
        return cls(log if kept.all() else log.select_subjects(kept), models)


def kept_subjects(log: Transitions) -> Flags:
    return some_subjects(log, KEPT_ROWS, least_subjects=LEAST_KEPT_SUBJECTS)


def _split_rows(log: FollowedLog, fit: CrossFit, estimator: str, kept: Flags) -> SplitRows:
    policies, usual = [own for own in fit.policies if own.estimator == estimator], fit.usual_care
    assert usual is not None
    actions, nuisances, scale = policies[0].actions, policies[0].nuisances, len(log) / log.n_episodes
    row_weights = nuisances[0].missing_weight * log.fitting_weights[log.episode]
    of_actions = (
        actions.posterior * row_weights,
        actions.type_probability[:, None] * actions.bridge * row_weights,
        np.array([at.propensity for at in nuisances]),
    )
    usual_weights = usual.actions.type_probability * [at.state_ratio for at in usual.nuisances]
    return SplitRows(
        ActionRows(*(values.compress(kept, axis=-1) for values in of_actions)),
        {own.policy: PolicyRows.of(own, scale, kept) for own in policies},
        scale * usual_weights.sum(axis=0)[kept],
    )
