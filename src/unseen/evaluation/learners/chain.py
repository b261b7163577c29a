"""A chain of ridge regressions, each of whose targets holds the fit before it, as under a horizon.

Each action's regression is solved by itself, so the work grows in proportion to their number.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.ridge import FREE, Penalty, excess_losses, in_use


@dataclass(frozen=True, eq=False)
class TiedRidge:
    """Solves Aₐβₐ + tie·(βₐ − β̄) = rₐ for all actions a, where Aₐ is the Gram matrix with its ridge.

    With Bₐ = (Aₐ + tie)⁻¹, that is βₐ = Bₐ(rₐ + tie·β̄), and their mean gives an equation for β̄.
    """

    ridges: Floats
    """(penalties, 1, 1, features, features), with the ties."""
    ties: Floats
    """(penalties, 1, 1, 1, features)."""

    @classmethod
    def of(cls, penalties: Sequence[Penalty], kinds: Ints) -> "TiedRidge":
        ties = np.array([own.tie * (kinds != FREE) for own in penalties])
        ridges = np.array(
            [np.diag(own.values(kinds) + tie) for own, tie in zip(penalties, ties, strict=True)]
        )
        return cls(ridges[:, None, None], ties[:, None, None, None])

    def solver(self, grams: Floats) -> Callable[[Floats], Floats]:
        """From r to β, as (penalties, groups, actions, features, targets). ``grams`` starts at the groups."""
        if not self.ties.any():
            return partial(np.linalg.solve, grams + self.ridges)
        inverses = np.linalg.inv(grams + self.ridges)
        of_mean = np.eye(grams.shape[-1]) - inverses.mean(axis=-3, keepdims=True) * self.ties

        def solve(right: Floats) -> Floats:
            own = inverses @ right
            mean = np.linalg.solve(of_mean, own.mean(axis=-3, keepdims=True))
            return np.asarray(own + inverses @ (self.ties.swapaxes(-1, -2) * mean))

        return solve


@dataclass(frozen=True, eq=False)
class Chain:
    """gramᵢ·βᵢ = knownᵢ + carriedᵢ·βᵢ₋₁. The first axes are the groups of rows, the links and the actions."""

    grams: Floats
    known: Floats
    carried: Floats
    """For each link but the first. Its last axis has the coefficients of each ``taken`` action in turn."""
    taken: Ints

    def right_side(self, link: int, before: Floats) -> Floats:
        """``before`` is βᵢ₋₁, as (fits, groups, actions, features)."""
        if not link:
            return self.known[None, :, 0]
        n_fits, n_groups = before.shape[:2]
        coefficients = before[:, :, self.taken].reshape(n_fits, n_groups, -1).transpose(1, 2, 0)
        carried = self.carried[:, link - 1] @ coefficients[:, None]
        return np.asarray(self.known[:, link] + np.moveaxis(carried, -1, 0))

    def solve(self, penalties: Sequence[Penalty], kinds: Ints) -> Floats:
        """(penalties, groups, links, actions, features)."""
        used, fits = np.flatnonzero(in_use(penalties, kinds)), np.zeros((len(penalties), *self.known.shape))
        ridge = TiedRidge.of(penalties, kinds[used])
        for link in range(self.known.shape[1]):
            if not link or not np.array_equal(self.grams[:, link], self.grams[:, link - 1]):
                solve = ridge.solver(self.grams[:, link].take(used, axis=-1).take(used, axis=-2))
            right = self.right_side(link, fits[:, :, link - 1])
            fits[:, :, link][..., used] = solve(right[..., used, None])[..., 0]
        return fits


@dataclass(frozen=True, eq=False)
class ChainSums:
    """As `HalfSums`, for a chain. Each link is judged on its own rows."""

    fitted: Chain
    """What is solved, which may borrow the rows of other links."""
    references: Floats
    slopes: Floats
    """Of the loss, at the references."""
    curvature: Floats
    kinds: Ints

    @classmethod
    def of(cls, own: Chain, references: Floats, curvature: Floats, kinds: Ints) -> "ChainSums":
        links = range(own.known.shape[1])
        targets = np.stack([own.right_side(i, references[None, :, i - 1])[0] for i in links], axis=1)
        return cls(own, references, targets - (own.grams @ references[..., None])[..., 0], curvature, kinds)

    def excess_losses(self, penalties: Sequence[Penalty]) -> Floats:
        fits = self.fitted.solve(penalties, self.kinds)
        return excess_losses(fits, self.references, self.slopes, self.curvature)
