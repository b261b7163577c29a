"""The weighted sums from which the linear Q is solved."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.features.sieve import BasisRows
from unseen.evaluation.learners.linear import ridge_penalties
from unseen.evaluation.nuisances.contraction import DEFINITE_WITH
from unseen.evaluation.numerics import cross_product, pick, weighted_chunks


@dataclass(frozen=True, eq=False)
class Moments:
    """Per half of the subjects and action a, the weighted sums of φ(s) times φ(s), π(b | s′)·φ(s′) for each
    b, and two rewards."""

    gram: Floats
    transition: Floats
    known_return: Floats
    reward: Floats

    @classmethod
    def of(cls, basis: BasisRows, weights: Floats) -> "Moments":
        k, size = len(weights), len(basis.now)
        taken = [b for b in range(k) if basis.policy_next[b].any()]
        sums, known = np.zeros((2, k, size, (len(taken) + 1) * size + 2)), basis.known_return
        weights = weights * basis.weight
        for of_half, flags in zip(sums, basis.halves, strict=True):
            for rows in weighted_chunks(np.abs(weights).sum(axis=0) * flags):
                now, following = pick(basis.now, rows), pick(basis.following, rows)
                right = np.empty((sums.shape[3], now.shape[1]), dtype=now.dtype)
                right[:size], right[-2], right[-1] = now, known[rows], basis.reward[rows]
                for place, b in zip(right[size:-2].reshape(len(taken), *now.shape), taken, strict=True):
                    np.multiply(following, basis.policy_next[b, rows].astype(now.dtype), out=place)
                for a in range(k):
                    of_half[a] += cross_product(now, weights[a, rows] * flags[rows], right)
        full = np.zeros((2, k, size, k, size))
        full[:, :, :, taken] = sums[..., size:-2].reshape(2, k, size, len(taken), size)
        return cls(sums[..., :size], full.reshape(2, k, size, k * size), sums[..., -2], sums[..., -1])

    def stacked(self) -> tuple[Floats, Floats, Floats]:
        """Per half, for all actions' coefficients in one vector: the Gram and transition matrices, and the
        known return."""
        k, size = self.reward.shape[1:]
        grams = np.zeros((2, k, size, k, size))
        for a in range(k):
            grams[:, a, :, a] = self.gram[:, a]
        shape = (2, k * size, k * size)
        return grams.reshape(shape), self.transition.reshape(shape), self.known_return.reshape(shape[:2])

    def next_features(self, penalty: Floats) -> Floats:
        """(halves, actions, features, features): the regression of φ(s′) on φ(s) under each action.

        A negative eigenvalue shows how noisy signed weights have made a Gram matrix, and raises its penalty.
        """
        k, size = self.reward.shape[1:]
        following, grams = self.transition.reshape(2, k, size, k, size).sum(axis=3), self.gram + penalty
        noise = np.maximum(-np.linalg.eigvalsh(self.gram)[:, :, :1, None], 0)
        return np.linalg.solve(grams + noise * np.diag(ridge_penalties(size, 1 / DEFINITE_WITH)), following)
