"""Ridge regressions in a chain, as the steps of a horizon make one: each target holds the fit before it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.learners.ridge import HalfSums


class Chain(NamedTuple):
    """gramᵢ·βᵢ = knownᵢ + carriedᵢ·βᵢ₋₁. Each array's axes are the groups of rows, the links, and its own."""

    grams: Floats
    carried: Floats
    known: Floats

    def solve(self, penalties: Floats, used: Flags | None = None) -> Floats:
        """(penalties, groups, links, coefficients), of which only the ``used`` are not zero."""
        at = np.arange(self.known.shape[-1]) if used is None else np.flatnonzero(used)
        fits = np.zeros((len(penalties), *self.known.shape))
        for link in range(self.known.shape[1]):
            right = self.known[:, link, :, None] + self.carried[:, link] @ fits[:, :, link - 1, :, None]
            systems = self.grams[:, link].take(at, axis=1).take(at, axis=2) + penalties[:, None]
            fits[:, :, link, at] = np.linalg.solve(systems, right[:, :, at])[..., 0]
        return fits


@dataclass(frozen=True, eq=False)
class ChainSums(HalfSums):
    """`HalfSums` with an axis of links after that of the halves. Each link is judged on its own rows."""

    fitted: Chain
    """What is solved, which may borrow the rows of other links."""

    @property
    def targets(self) -> Floats:
        before = np.roll(self.references, 1, axis=1)  # the first link carries nothing
        return np.asarray(self.known + (self.carried @ before[..., None])[..., 0])

    def fits(self, penalties: Floats, used: Flags) -> Floats:
        return self.fitted.solve(penalties, used)
