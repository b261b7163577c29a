"""Q(s, a) = E[R + γV(S′) | s, a], by weighted fitted Q evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Fold
from unseen.evaluation.learners.basis import BasisRows
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.learners.ridge import Choice, Penalty, choose_penalty
from unseen.evaluation.nuisances.contraction import contracting_penalty, half_sums
from unseen.evaluation.nuisances.moments import ActionWeights, Moments, Unmix
from unseen.evaluation.nuisances.policy_basis import PolicyBasis
from unseen.evaluation.numerics import NO_ROWS, FeatureMatrix, combine

QFunction = Callable[[Floats], Floats]
"""From features of the basis to (actions, rows)."""

MOST_ROUNDS = 100
"""Each refits the user's learner. Starting from the linear Q, this is enough for γ up to 0.95."""
SETTLED = 1e-3
"""Iteration stops once all the change to come is this share of V's spread."""


@dataclass(frozen=True, eq=False)
class LinearQ:
    """The fixed point of the iteration with ridge regression, found in one solve."""

    coefficients: Floats
    """(actions, features)."""
    reward_coefficients: Floats
    """Those of the mean reward θ_R(s, a)."""
    system: Floats
    added_penalty: float

    @classmethod
    def fit(cls, moments: Moments, penalty: Penalty, basis: PolicyBasis, estimand: Estimand) -> "LinearQ":
        gram, transition, targets = (part.sum(axis=0) for part in moments.stacked())
        raised, added = contracting_penalty(gram, transition, penalty, basis, estimand)
        system, shape = gram + raised - estimand.gamma * transition, moments.gram.shape[1:3]
        return cls(
            np.linalg.solve(system, targets[:, 0]).reshape(shape),
            np.linalg.solve(gram + raised, targets[:, 1]).reshape(shape),
            system,
            added,
        )

    @classmethod
    def choose(
        cls, basis: PolicyBasis, weights: ActionWeights, moments: Moments, estimand: Estimand
    ) -> tuple["LinearQ", Choice]:
        """The penalty is that which best predicts R + γV(S′) on held-out subjects, for a rough V."""
        grams, transitions, targets = moments.stacked()
        rows, sums = basis.rows.train, half_sums(grams, transitions, targets[..., 0], basis, estimand)
        errors = np.zeros_like(weights.signed)
        for own, flags in zip(sums.references, rows.halves, strict=True):
            rough = partial(combine, own.reshape(len(errors), -1))
            errors += flags * (rows.known_return + estimand.gamma * rows.next_values(rough) - rough(rows.now))
        each = weights.by_precision * rows.weight
        loss, total = float(np.vdot(each, errors**2)), float(each.sum()) + NO_ROWS
        if weights.noise > 0:
            sums = replace(sums, curvature=moments.curvature())
        penalty, choice = choose_penalty(sums, basis.kinds, len(errors), loss, total)
        return cls.fit(moments, penalty, basis, estimand), choice

    def __call__(self, features: Floats) -> Floats:
        return combine(self.coefficients, features)

    def implied_ratio(self, start: Floats) -> Floats:
        """Coefficients of the weights that this fit puts on residuals; ``start`` is Σ π(a|s₀)φ(s₀)."""
        return np.linalg.solve(self.system.T, start.ravel()).reshape(start.shape)


@dataclass(frozen=True, eq=False)
class LearnedQ:
    """A user's regressor for each action. It takes the features of `PolicyBasis.for_learner`."""

    by_action: list[Predictor]
    sizes: tuple[int, int]
    """Of our design, which stands first and serves only to unmix, and of the plain one that follows it."""
    unmix: Unmix

    @classmethod
    def fit(
        cls,
        learner: Learner,
        fold: Fold,
        basis: PolicyBasis,
        weights: ActionWeights,
        start: LinearQ,
        estimand: Estimand,
    ) -> "LearnedQ":
        """Iterate Q ← regression of R + γV(S′), from ``start``, until it stops moving."""
        assert basis.for_learner is not None
        rows, following = basis.for_learner.rows.train, basis.rows.train.next_values(start)
        for _ in range(estimand.iterations(MOST_ROUNDS)):
            q = cls.regress(
                learner, fold, rows, weights, rows.known_return + estimand.gamma * following, rows.weight
            )
            before, following = following, rows.next_values(q)
            if estimand.total(np.abs(following - before).mean()) <= SETTLED * following.std():
                break
        return q

    @classmethod
    def regress(
        cls,
        learner: Learner,
        fold: Fold,
        rows: BasisRows,
        weights: ActionWeights,
        target: Floats,
        row_weights: Floats,
    ) -> "LearnedQ":
        size = fold.encoder.features.size
        design = FeatureMatrix(np.delete(rows.now, np.s_[1:size], axis=0), fold.logs.train.subject)
        by_action = [learner.fit(design, target[None], own) for own in weights.for_learner * row_weights]
        return cls(by_action, (size, len(fold.plain.centre)), weights.unmix)

    def __call__(self, features: Floats) -> Floats:
        size, plain_size = self.sizes
        given = FeatureMatrix(np.delete(features, np.s_[1:size], axis=0))
        means = np.vstack([predictor.predict(given) for predictor in self.by_action])
        return self.unmix(means, FeatureMatrix(features[:size]), FeatureMatrix(given.values[:plain_size]))
