"""Q and the state ratio of one rule for one type, behind one interface for finite and endless horizons."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import Choice, Penalty
from unseen.evaluation.nuisances.censoring import CensoringWeights
from unseen.evaluation.nuisances.discounted_q import LearnedQ, LinearQ, QFunction
from unseen.evaluation.nuisances.discounted_ratio import DiscountedRatio
from unseen.evaluation.nuisances.finite_q import FiniteQ, StepRows
from unseen.evaluation.nuisances.finite_ratio import FiniteRatio
from unseen.evaluation.nuisances.moments import ActionWeights, Moments
from unseen.evaluation.nuisances.policy_basis import PolicyBasis, StartStates
from unseen.evaluation.nuisances.propensity import LEAST_SUPPORT
from unseen.evaluation.numerics import combine, pick


class ValuePredictions(NamedTuple):
    """As the fields of `Nuisances`."""

    state_ratio: Floats
    censoring_weight: Floats
    q: Floats
    mean_reward: Floats
    next_value: Floats
    """Zero after an end."""


@dataclass(frozen=True, eq=False)
class ValueModels(ABC):
    """What was fitted on a fold's training side, and what it was fitted from."""

    fold: Fold
    basis: PolicyBasis
    estimand: Estimand
    weights: ActionWeights
    choices: dict[str, Choice]
    """By nuisance."""
    added_penalty: float
    """Per transition, to make an iteration converge."""

    @property
    def q_basis(self) -> PolicyBasis:
        """Whose features Q takes."""
        return self.basis.for_learner or self.basis

    @abstractmethod
    def predict(self, side: int) -> ValuePredictions: ...

    @abstractmethod
    def start_values(self, start: StartStates) -> Floats:
        """V(S₀), weighted."""

    @abstractmethod
    def given_start_density(self) -> Floats:
        """Per held-out row, the density of the user's initial states against the rows."""

    def is_rarely_observed(self) -> Flags | bool:
        """Per action and held-out row, whether such a step is nearly always censored."""
        return False


@dataclass(frozen=True, eq=False)
class DiscountedModels(ValueModels):
    """For an endless sum: one Q and one ratio for all steps, each the fixed point of an iteration."""

    moments: Moments
    start_weights: Floats
    """For the given starting states, or else the training ones. They sum to the type's share."""
    q: QFunction
    linear_q: LinearQ
    """The same as ``q``, unless that is a user's learner."""
    ratio: DiscountedRatio

    @classmethod
    def fit(
        cls,
        fold: Fold,
        basis: PolicyBasis,
        estimand: Estimand,
        weights: ActionWeights,
        start_shares: Floats,
        q_learner: Learner | None,
    ) -> "DiscountedModels":
        """``start_shares`` is the type's probability at each starting state: given, or else of training."""
        start, moments = basis.given or basis.starts.train, Moments.of(basis.rows.train, weights.by_precision)
        start_weights = start_shares * start.weights / len(start_shares)
        ratio = DiscountedRatio.fit(basis, weights, moments, start.features @ start_weights, estimand)
        linear_q, q_choice = LinearQ.choose(basis, weights, moments, estimand)
        choices = {"Q": q_choice, "density ratio": ratio.choice}
        q: QFunction = linear_q
        if q_learner is not None:
            q = LearnedQ.fit(q_learner, fold, basis, weights, linear_q, estimand)
            del choices["Q"]
        added = max(ratio.added_penalty, linear_q.added_penalty) / len(fold.logs.train)
        return cls(fold, basis, estimand, weights, choices, added, moments, start_weights, q, linear_q, ratio)

    def predict(self, side: int) -> ValuePredictions:
        rows, for_q = self.basis.rows[side], self.q_basis.rows[side]
        return ValuePredictions(
            combine(self.ratio.coefficients, rows.now)
            * self.estimand.mean_weight(self.fold.whole)
            * self.basis.reachable[side],
            np.ones((1, len(rows.reward))),
            self.q(for_q.now),
            combine(self.linear_q.reward_coefficients, rows.now),
            for_q.next_values(self.q),
        )

    def start_values(self, start: StartStates) -> Floats:
        return start.values(self.q)

    def given_start_density(self) -> Floats:
        assert self.basis.given is not None
        gram = self.ratio.gram + Penalty().matrix(self.basis.kinds, 1)
        nearest = np.linalg.solve(gram, self.basis.given.features @ self.start_weights)
        return combine(nearest * len(self.fold.logs.train), self.basis.rows.test.now)


@dataclass(frozen=True, eq=False)
class FiniteModels(ValueModels):
    """For a horizon: Qₜ fitted backwards and wₜ forwards (Kallus and Uehara, 2020)."""

    censoring: Sides[CensoringWeights]
    q: Sequence[QFunction]
    """For each step that counts."""
    linear_q: FiniteQ
    state_ratios: Sides[Floats]
    """wₜ on each row. It does not depend on the horizon."""

    @classmethod
    def fit(
        cls,
        fold: Fold,
        basis: PolicyBasis,
        estimand: Estimand,
        weights: ActionWeights,
        start_shares: Floats,
        q_learner: Learner | None,
        censoring: Sides[CensoringWeights],
    ) -> "FiniteModels":
        train = fold.logs.train
        rows = StepRows.make(basis, train, censoring.train)
        onward, last = rows.moments(weights)
        linear_q, q_choice = FiniteQ.choose(rows, onward, last, basis, weights, estimand)

        start = basis.given or basis.starts.train
        each = start_shares * start.weights * train.n_episodes / len(start_shares)
        starts = np.array([start.features @ (each * (start.step == step)) for step in range(train.n_steps)])
        ratio = FiniteRatio.fit(basis, rows, weights, onward, linear_q, starts, estimand.gamma)
        state_ratios: Sides[Floats] = Sides(*(np.empty(len(log)) for log in fold.logs))
        for values, own, log in zip(state_ratios, basis.rows, fold.logs, strict=True):
            for coefficients, at in zip(ratio.coefficients, log.rows_by_step(), strict=True):
                values[at] = combine(coefficients, pick(own.now, at))

        q, choices = linear_q.by_step(estimand), {"Q": q_choice, "density ratio": ratio.choice}
        if q_learner is not None:
            q = linear_q.with_learner(q_learner, fold, basis, rows, weights, estimand)
            del choices["Q"]
        return cls(fold, basis, estimand, weights, choices, 0.0, censoring, q, linear_q, state_ratios)

    def up_to(self, horizon: int) -> "FiniteModels":
        """For a shorter horizon, with the linear Q."""
        estimand = replace(self.estimand, horizon=horizon)
        return replace(
            self,
            basis=replace(self.basis, for_learner=None),
            estimand=estimand,
            q=self.linear_q.by_step(estimand),
        )

    def predict(self, side: int) -> ValuePredictions:
        rows, log, censoring = self.basis.rows[side], self.fold.logs[side], self.censoring[side]
        q, mean_reward = np.zeros_like(rows.policy_now), np.zeros_like(rows.policy_now)
        next_value, for_q = np.zeros(len(log)), self.q_basis.rows[side]
        steps = zip(self.q, self.linear_q.mean_rewards(), log.rows_by_step(), strict=False)
        for step, (of_step, of_reward, at) in enumerate(steps):
            if len(at):
                q[:, at], mean_reward[:, at] = of_step(pick(for_q.now, at)), of_reward(pick(rows.now, at))
            if len(at) and step + 1 < len(self.q):
                next_q = self.q[step + 1](pick(for_q.following, at))
                next_value[at] = (rows.policy_next[:, at] * next_q).sum(axis=0)
        steps_left = len(self.q) - 1 - log.step
        kappa = np.where(steps_left > 0, censoring.onward, censoring.last * (steps_left == 0))
        return ValuePredictions(
            self.state_ratios[side] * self.basis.reachable[side] * (steps_left >= 0),
            kappa,
            q,
            mean_reward,
            next_value,
        )

    def start_values(self, start: StartStates) -> Floats:
        values = np.zeros(len(start.step))
        for step in np.unique(start.step[start.step < len(self.q)]):
            values += start.values(self.q[step]) * (start.step == step)
        return values

    def given_start_density(self) -> Floats:
        whole = self.fold.whole
        return np.asarray(
            (self.fold.logs.test.step == 0) * self.state_ratios.test * len(whole) / whole.n_episodes
        )

    def is_rarely_observed(self) -> Flags:
        return self.censoring.test.least_chance < LEAST_SUPPORT
