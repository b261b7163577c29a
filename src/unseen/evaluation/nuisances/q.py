"""Q(s, a) = E[R + γV(S′) | s, a], by weighted fitted Q evaluation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import BasisRows, Penalty
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.nuisances.contraction import contracting_penalty
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import FeatureMatrix, combine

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
    def fit(cls, moments: Moments, penalty: Penalty, estimand: Estimand) -> "LinearQ":
        shape, gram = moments.reward.shape, block_diag(*moments.gram)
        transition = moments.transition.reshape(gram.shape)
        raised, added = contracting_penalty(gram, transition, penalty, estimand)
        system = gram + np.diag(raised) - estimand.gamma * transition
        by_action = moments.gram + raised.reshape(shape)[:, None] * np.eye(shape[1])
        return cls(
            np.linalg.solve(system, moments.known_return.ravel()).reshape(shape),
            np.linalg.solve(by_action, moments.reward[:, :, None])[:, :, 0],
            system,
            added,
        )

    def __call__(self, features: Floats) -> Floats:
        return combine(self.coefficients, features)

    def implied_ratio(self, start: Floats) -> Floats:
        """Coefficients of the weights that this fit puts on residuals; ``start`` is Σ π(a|s₀)φ(s₀)."""
        return np.linalg.solve(self.system.T, start.ravel()).reshape(start.shape)


@dataclass(frozen=True, eq=False)
class LearnedQ:
    """A user's regressor on the design, which is the first ``size`` features of the basis."""

    by_action: list[Predictor]
    size: int
    unmix: Callable[[Floats, FeatureMatrix], Floats]

    @classmethod
    def fit(
        cls,
        learner: Learner,
        rows: BasisRows,
        size: int,
        weights: ActionWeights,
        start: QFunction,
        estimand: Estimand,
    ) -> "LearnedQ":
        """Iterate Q ← regression of R + γV(S′), from ``start``, until it stops moving."""
        design, following = FeatureMatrix(rows.now[:size]), rows.next_values(start)
        for _ in range(estimand.iterations(MOST_ROUNDS)):
            target = rows.known_return + estimand.gamma * following
            q = cls([learner.fit(design, target[None], w) for w in weights.observed], size, weights.unmix)
            before, following = following, rows.next_values(q)
            if estimand.total(np.abs(following - before).mean()) <= SETTLED * following.std():
                break
        return q

    def __call__(self, features: Floats) -> Floats:
        design = FeatureMatrix(features[: self.size])
        return self.unmix(np.vstack([predictor.predict(design) for predictor in self.by_action]), design)
