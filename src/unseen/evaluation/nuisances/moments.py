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
from unseen.evaluation.learners.ridge import SOLVABLE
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
    ``taken`` b, and some targets. Under a horizon, an axis of steps follows that of the halves."""

    gram: Floats
    transition: Floats
    targets: Floats
    """The last axis is theirs."""
    taken: Ints
    """The actions that the policy takes in some next state."""

    @classmethod
    def of(
        cls, basis: BasisRows, weights: Floats, targets: Floats | None = None, taken: Ints | None = None
    ) -> "Moments":
        """By default the ``targets`` are the known return and the reward."""
        targets = np.array([basis.known_return, basis.reward]) if targets is None else targets
        taken = np.flatnonzero(basis.policy_next.any(axis=1)) if taken is None else taken
        k, (size, n_rows), weights = len(weights), basis.now.shape, weights * basis.weight
        gram, transition = np.empty((2, k, size, size)), np.empty((2, k, size, len(taken) * size))
        for a, own in enumerate(weights):
            gram[:, a : a + 1], onward = basis.products(own[None], own * basis.policy_next[taken])
            transition[:, a] = onward.swapaxes(1, 2).reshape(2, size, -1)
        weighted = basis.halves[:, None, None] * weights[:, None] * targets
        sums = sum_products(weighted.reshape(2 * k * len(targets), n_rows), basis.now)
        return cls(gram, transition, sums.reshape(*weighted.shape[:3], size).swapaxes(2, 3), taken)

    @classmethod
    def by_step(
        cls, steps: Sequence[BasisRows], rows: Sequence[Ints], weights: Floats, targets: Floats, taken: Ints
    ) -> "Moments":
        """``steps`` are the basis at each step's ``rows``."""
        sums: list[Floats] = []
        for step, (own, at) in enumerate(zip(steps, rows, strict=True)):
            parts = cls.of(own, pick(weights, at), pick(targets, at), taken)._sums
            sums = sums or [np.empty((2, len(steps), *part.shape[1:])) for part in parts]
            for whole, part in zip(sums, parts, strict=True):
                whole[:, step] = part
        return cls(sums[0], sums[1], sums[2], taken)

    @property
    def _sums(self) -> tuple[Floats, Floats, Floats]:
        return self.gram, self.transition, self.targets

    def whole(self) -> "Moments":
        """With both halves as one."""
        gram, transition, targets = (sums.sum(axis=0, keepdims=True) for sums in self._sums)
        return Moments(gram, transition, targets, self.taken)

    def at(self, steps: slice) -> "Moments":
        return Moments(self.gram[:, steps], self.transition[:, steps], self.targets[:, steps], self.taken)

    def mixed(self, weights: Floats) -> "Moments":
        """For each row of ``weights``, the steps' sums added up with them."""
        gram, transition, targets = (
            (weights @ sums.reshape(*sums.shape[:2], -1)).reshape(len(sums), len(weights), *sums.shape[2:])
            for sums in self._sums
        )
        return Moments(gram, transition, targets, self.taken)

    def definite(self) -> "Moments":
        """A negative eigenvalue shows how noisy signed weights have made a Gram matrix, and adds a ridge."""
        if is_definite(self.gram + SOLVABLE * np.eye(self.gram.shape[-1])):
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
        grams, transitions = np.zeros((2, *groups, k, size, k, size))
        for a in range(k):
            grams[..., a, :, a, :] = self.gram[..., a, :, :]
        transitions[..., self.taken, :] = self._by_next_action
        square = (*groups, k * size, k * size)
        targets = self.targets.reshape(*groups, k * size, self.targets.shape[-1])
        return grams.reshape(square), transitions.reshape(square), targets

    @property
    def _by_next_action(self) -> Floats:
        return self.transition.reshape(*self.gram.shape[:-1], len(self.taken), self.gram.shape[-1])

    def next_features(self, policy: Floats, penalty: Floats, mixing: Floats | None = None) -> Floats:
        """(…, actions, features, features): the regression of φ(s′) on φ(s) under each action.

        It is zero for those that the ``policy`` never takes. Under a horizon, the steps are first `mixed`.
        """
        used, found = policy.any(axis=1), np.zeros_like(self.gram)
        sums = self.gram, self._by_next_action.sum(axis=-2), self.targets
        gram, transition, targets = (part.compress(used, axis=-3) for part in sums)
        own = Moments(gram, transition, targets, self.taken)
        own = own if mixing is None else own.mixed(mixing)
        found[..., used, :, :] = np.linalg.solve(own.definite().gram + penalty, own.transition)
        return found
