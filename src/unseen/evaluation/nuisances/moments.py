"""What stands for 1{A = a} while the nuisances are fitted, and the weighted sums that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.fold import Sides
from unseen.evaluation.learners.basis import BasisRows
from unseen.evaluation.learners.linear import ridge_penalties
from unseen.evaluation.nuisances.contraction import DEFINITE_WITH
from unseen.evaluation.nuisances.propensity import propensity_floor
from unseen.evaluation.numerics import FeatureMatrix, absolute, is_definite, pick, sum_products

Unmix: TypeAlias = Callable[[Floats, FeatureMatrix, FeatureMatrix], Floats]
"""From means by the record to those by the true action, at the states of our design and of the plain one."""


@dataclass(frozen=True, eq=False)
class ActionWeights:
    signed: Floats
    """(actions, training rows): EM's posterior, or a bridge times the type's probability."""
    noise: float
    """The bridge's variance given the true action. It is zero for weights that are never negative."""
    for_learner: Floats
    """For a user's learner, which takes no signed weights: the posterior, or the record times P(type)."""
    unmix: Unmix
    propensity: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""

    @classmethod
    def of_true_action(cls, chances: Floats, propensity: Sides[Floats]) -> "ActionWeights":
        return cls(chances, 0.0, chances, lambda means, *designs: means, propensity)

    @cached_property
    def by_precision(self) -> Floats:
        """``signed``, times b / (b + noise).

        Where an action is rarely taken, its bridge is nearly all noise, which would decide a regression's
        outlying rows. The factor depends on the state alone, so the regression is right even if b is not.
        """
        if not self.noise:
            return self.signed
        return np.asarray(self.signed * self.propensity.train / (self.propensity.train + self.noise))

    @property
    def propensity_floor(self) -> float:
        return propensity_floor(self.signed.shape[1], self.noise)


@dataclass(frozen=True, eq=False)
class Moments:
    """Per half of the subjects and action a, the weighted sums of φ(s) times φ(s), π(b | s′)·φ(s′) for each
    b, and some targets. Under a horizon, an axis of steps follows that of the halves."""

    gram: Floats
    transition: Floats
    targets: Floats
    """The last axis is theirs."""

    @classmethod
    def of(cls, basis: BasisRows, weights: Floats, targets: Floats | None = None) -> "Moments":
        """By default the ``targets`` are the known return and the reward."""
        targets = np.array([basis.known_return, basis.reward]) if targets is None else targets
        k, (size, n_rows) = len(weights), basis.now.shape
        taken = [b for b in range(k) if basis.policy_next[b].any()]
        weights = weights * basis.weight
        gram, onward = basis.products(
            weights, (weights[:, None] * basis.policy_next[taken]).reshape(k * len(taken), n_rows)
        )
        transition = np.zeros((2, k, size, k, size))
        transition[:, :, :, taken] = onward.reshape(2, k, len(taken), size, size).swapaxes(2, 3)
        weighted = basis.halves[:, None, None] * weights[:, None] * targets
        sums = sum_products(weighted.reshape(2 * k * len(targets), n_rows), basis.now).reshape(
            *weighted.shape[:3], size
        )
        return cls(gram, transition.reshape(2, k, size, k * size), sums.swapaxes(2, 3))

    @classmethod
    def by_step(
        cls, steps: Sequence[BasisRows], rows: Sequence[Ints], weights: Floats, targets: Floats
    ) -> "Moments":
        """``steps`` are the basis at each step's ``rows``."""
        parts = [
            cls.of(own, pick(weights, at), pick(targets, at)) for own, at in zip(steps, rows, strict=True)
        ]
        return cls(
            *(np.stack(sums, axis=1) for sums in zip(*(vars(part).values() for part in parts), strict=True))
        )

    def whole(self) -> "Moments":
        """With both halves as one."""
        return Moments(*(sums.sum(axis=0, keepdims=True) for sums in vars(self).values()))

    def mixed(self, weights: Floats) -> "Moments":
        """For each row of ``weights``, the steps' sums added up with them."""
        flat = (weights @ sums.reshape(*sums.shape[:2], -1) for sums in vars(self).values())
        shapes = (sums.shape[2:] for sums in vars(self).values())
        return Moments(
            *(sums.reshape(*sums.shape[:2], *shape) for sums, shape in zip(flat, shapes, strict=True))
        )

    def definite(self) -> "Moments":
        """A negative eigenvalue shows how noisy signed weights have made a Gram matrix, and adds a ridge."""
        if is_definite(self.gram):
            return self
        noise = np.maximum(-np.linalg.eigvalsh(self.gram)[..., :1, None], 0)
        ridge = np.diag(ridge_penalties(self.gram.shape[-1], 1 / DEFINITE_WITH))
        return replace(self, gram=self.gram + noise * ridge)

    def curvature(self) -> Floats:
        """`HalfSums.curvature` of the stacked Gram matrix, found for each action's block alone."""
        return replace(self, gram=absolute(self.gram)).stacked()[0]

    def stacked(self) -> tuple[Floats, Floats, Floats]:
        """For all actions' coefficients in one vector: the Gram and transition matrices, and the targets."""
        *groups, k, size, _ = self.gram.shape
        grams = np.zeros((*groups, k, size, k, size))
        for a in range(k):
            grams[..., a, :, a, :] = self.gram[..., a, :, :]
        square = (*groups, k * size, k * size)
        targets = self.targets.reshape(*groups, k * size, self.targets.shape[-1])
        return grams.reshape(square), self.transition.reshape(square), targets

    def next_features(self, penalty: Floats) -> Floats:
        """(…, actions, features, features): the regression of φ(s′) on φ(s) under each action."""
        *groups, k, size, _ = self.gram.shape
        following = self.transition.reshape(*groups, k, size, k, size).sum(axis=-2)
        return np.linalg.solve(self.definite().gram + penalty, following)
