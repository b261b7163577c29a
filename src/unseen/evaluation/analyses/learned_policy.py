"""A policy for each latent type, learned offline by posterior-weighted fitted Q-iteration (ours)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.fold import Fold
from unseen.evaluation.followed import FollowedLog, follow, up_to
from unseen.evaluation.learners.basis import Basis, BasisRows, PolicyRule
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.learners.ridge import Penalty
from unseen.evaluation.measurement.protocol import only_action
from unseen.evaluation.mixture.model import (
    ClassMixture,
    maximise,
    maximise_with_learners,
    refine_with_learners,
)
from unseen.evaluation.mixture.pilot import PilotMixture
from unseen.evaluation.mixture.sample import EMSample, SampleScaling
from unseen.evaluation.mixture.summary import early_posterior
from unseen.evaluation.nuisances.censoring import Censoring
from unseen.evaluation.numerics import combine, cross_product, one_hot
from unseen.evaluation.stops import AT_HORIZON
from unseen.evaluation.task import Task
from unseen.transitions import Transitions
from unseen.transitions.columns import as_names, require
from unseen.trials import Trials

RIDGE = Penalty(design=1.0, curves=3.0)
"""In rows' worth. It keeps the features solvable; the tie between the actions does the smoothing."""
TIES = (1e1, 1e2, 1e3, 1e4, 1e6)
"""Penalties on the differences between the actions' slopes, in rows' worth: from nearly free to equal."""
MOST_ROUNDS = 300
"""Of Q-iteration, before the tie is chosen and again after it: enough for γ up to 0.985."""


@dataclass(frozen=True, eq=False)
class PersonalisedPolicy:
    """Give usual care for ``warm_up`` steps, infer the type from them, then follow that type's rule."""

    scaling: SampleScaling
    model: ClassMixture
    state_errors: bool
    functions: Basis
    coefficients: Floats
    """Of Q, with rewards signed so that more is better: one (actions, features) table per type, then one
    that is blind to the type."""
    shares: Floats
    min_support: float
    warm_up: int
    action_labels: tuple[object, ...]
    horizon: int | None = None
    step_column: str | None = None
    """Under a horizon, the states that it is given need this column."""

    @classmethod
    def from_pilot(cls, task: Task, pilot: PilotMixture) -> "PersonalisedPolicy":
        """Learned from the whole log."""
        log, structure, posterior = task.log, pilot.structure, pilot.posterior
        scaling = SampleScaling.fit(structure, log)
        sample = scaling.sample(log, structure.state_errors)
        model = maximise(sample, structure, posterior)
        if task.learners.enter_em:
            posterior = refine_with_learners(sample, structure, posterior, task.learners, model)
            model = maximise_with_learners(sample, structure, posterior, task.learners)
        return cls.learn(log, scaling, sample, model, posterior.weights, task)

    @classmethod
    def learn(
        cls,
        log: FollowedLog,
        scaling: SampleScaling,
        sample: EMSample,
        model: ClassMixture,
        weights: Floats,
        task: Task,
    ) -> "PersonalisedPolicy":
        functions = Basis.fit(scaling.features.state, sample.design, only_action(log.state))
        untrained = cls(
            scaling,
            model,
            sample.error_covariates is not None,
            functions,
            np.empty(0),
            weights.sum(axis=(1, 2)) / len(log),
            task.question.min_support,
            task.question.warm_up,
            log.action_labels,
            log.horizon,
            log.step_column,
        )
        rows = functions.rows(
            log, only_action, task.estimand, (sample.design, scaling.encoder.design(log.next_state))
        )
        allowed = untrained._allowed(log.next_state, rows.following)
        seen = _censoring_weights(log, scaling.features.state)
        tables = [
            _fitted_q_iteration(log, rows, of_class * seen, its_actions, RIDGE.values(functions.kinds), task)
            for of_class, its_actions in zip([*weights, weights.sum(axis=0)], allowed, strict=True)
        ]
        return replace(untrained, coefficients=np.stack(tables))

    def _allowed(self, states: pd.DataFrame, features: Floats) -> Floats:
        """Per table, the actions that are common enough in each state; always at least the commonest."""
        design = features[: self.scaling.features.state.size].astype(float)
        behaviour = self.model.behaviour.probabilities(self.scaling.covariates(states, design))
        behaviour = np.concatenate([behaviour, np.tensordot(self.shares, behaviour, axes=1)[None]])
        return np.asarray(behaviour >= np.minimum(self.min_support, behaviour.max(axis=1, keepdims=True)))

    def _choices(self, states: pd.DataFrame) -> Ints:
        features = self.functions.features(self.scaling.encoder.design(states), only_action(states))
        q = np.stack([combine(table, features) for table in self.coefficients])
        return np.asarray(np.where(self._allowed(states, features), q, -np.inf).argmax(axis=1))

    def rule(self, table: int) -> PolicyRule:
        return lambda states: one_hot(self._choices(states)[table], len(self.action_labels))

    def infer_types(self, log: Transitions) -> Ints:
        """Each episode's most probable type, from its first ``warm_up`` steps and nothing later."""
        if log.action_labels != self.action_labels:
            raise InputError(
                f"Build the log with actions={list(self.action_labels)}, as the policy was learned."
            )
        if self.horizon is not None and log.reward is None and log.outcome is None:  # it has not come yet
            log = replace(log, outcome=np.full(len(log.initial_state), np.nan))
        if log.is_time_zero is not None:
            log = Trials.of(log).cut(log, self.horizon)
        steps = follow(log, None) if self.horizon is None else up_to(log, self.horizon)
        require(steps.state, [column.name for column in self.scaling.features.state.columns])
        return self.early_types(steps, self.scaling.sample(steps, self.state_errors))

    def early_types(self, log: FollowedLog, sample: EMSample) -> Ints:
        return np.asarray(early_posterior(self.model, log, sample, self.warm_up).argmax(axis=0))

    def probabilities(self, states: pd.DataFrame, types: Ints | int) -> Floats:
        """π(a | s, type), as (rows, actions), for one type per row or one for all."""
        require(states, as_names(self.step_column))
        chosen = self._choices(states)[types, np.arange(len(states))]
        return one_hot(chosen, len(self.action_labels)).T


def _censoring_weights(log: FollowedLog, features: StateFeatures) -> Floats:
    if log.horizon is None or (log.has_reward & (log.stop <= AT_HORIZON)).all():
        return np.ones(len(log))
    fold = Fold.make(log, np.zeros(log.n_subjects, dtype=bool), features, features)
    return Censoring.fit(fold).under_usual_care().train.at_horizon(log)


def _fitted_q_iteration(
    log: FollowedLog, rows: BasisRows, weights: Floats, allowed: Floats, penalty: Floats, task: Task
) -> Floats:
    """Q for the greedy policy among the allowed actions.

    The actions' slopes are tied together by a penalty chosen by Mallows' Cp, so that the policy varies with
    the state only where the log shows that it should.
    """
    estimand, sign, k, size = (
        task.estimand,
        1 if task.question.higher_is_better else -1,
        len(weights),
        len(penalty),
    )
    known, ends = sign * rows.known_return, [sign * end for end in estimand.value_range(log)]
    low, high = min(*ends, 0.0), max(*ends, 0.0)  # the possible values, and the iteration's start
    gram = block_diag(*(cross_product(rows.now, w, rows.now) for w in weights))
    differences = np.kron(np.eye(k) - 1 / k, np.diag(np.arange(size) > 0))
    solvers = [np.linalg.inv(gram + np.diag(np.tile(penalty, k)) + tie * differences) for tie in TIES]

    def targets(table: Floats) -> tuple[Floats, Floats]:
        """R + γ·max Q(S′), and its weighted sums with the features."""
        best = np.where(allowed, combine(table, rows.following), -np.inf).max(axis=0)
        target = known + estimand.gamma * ~log.terminal * np.clip(best, low, high)
        return target, combine(weights * target, rows.now.T).ravel()

    def iterate(table: Floats, solver: Floats) -> Floats:
        for _ in range(estimand.iterations(MOST_ROUNDS)):
            table = (solver @ targets(table)[1]).reshape(k, size)
        return table

    tied = iterate(np.zeros((k, size)), solvers[-1])
    target, sums = targets(tied)
    squares = weights.sum(axis=0) @ target**2
    errors = np.array([squares + (b := solver @ sums) @ (gram @ b - 2 * sums) for solver in solvers])
    noise = errors[0] / max(weights.sum() - k * size, 1)
    mallows = errors + 2 * noise * np.array([np.vdot(solver, gram) for solver in solvers])
    return iterate(tied, solvers[int(mallows.argmin())])
