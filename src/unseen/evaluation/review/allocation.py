"""Neyman allocation of one wave of charts, and the variance that the two-phase estimator would then have.

With σᵢ² the variance of subject i's share of the estimate given all but their chart, and πᵢ the chance that
it is read, that is  floor + Σ (1/πᵢ − 1)·σᵢ².  It is least with πᵢ in proportion to σᵢ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from unseen.arrays import Flags, Floats
from unseen.evaluation.numerics import TINY
from unseen.evaluation.review.spread import Spread

EVEN_SHARE = 0.2
"""Of each wave. It bounds every weight, and so the harm that a poor guess of σ can do."""
NO_DOUBT = 1e-9
"""Stands for a σ of zero, as a share of the largest, so that any number of charts can be placed."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """The arrays are by subject."""

    spread: Spread
    earlier: Floats
    """The chance of having been asked for in an earlier wave."""
    is_taken: Flags
    """Those who cannot be chosen now."""
    response: Floats
    """The chance that a chart can be read."""

    @property
    def n_left(self) -> int:
        return int((~self.is_taken).sum())

    def wave(self, n_charts: int) -> Floats:
        """Each chance in the next wave, were the subject still free. It tops up the earlier chance.

        Those already chosen have one too. It never reads their own chart, so their weights stay right.
        """
        even = EVEN_SHARE * n_charts / self.n_left
        sd = self.spread.sd / np.sqrt(self.response)
        sd = sd / (sd.max() + TINY) + NO_DOUBT

        def at(log_scale: float) -> Floats:
            wanted = (np.exp(log_scale) * sd - self.earlier) / (1 - self.earlier + NO_DOUBT)
            return np.asarray(even + (1 - even) * np.clip(wanted, 0, 1))

        def surplus(log_scale: float) -> float:
            return float(at(log_scale)[~self.is_taken].sum() - n_charts)

        least, most = np.log(EVEN_SHARE / len(sd)), np.log(2 / NO_DOUBT)
        return np.ones(len(sd)) if surplus(most) <= 0 else at(brentq(surplus, least, most))

    def overall(self, wave: Floats) -> Floats:
        """The chance of being asked for in any wave."""
        return np.asarray(self.earlier + (1 - self.earlier) * wave)

    def se(self, chances: Floats) -> float:
        further = 1 / (chances * self.response + TINY) - 1
        return float(np.sqrt(self.spread.floor + further @ self.spread.variance))

    def draw(self, wave: Floats, rng: np.random.Generator) -> Flags:
        """Systematic sampling in random order (Madow, 1949): the number is fixed, and the chances exact."""
        order = rng.permutation(np.flatnonzero(~self.is_taken))
        ends = np.cumsum(wave[order])
        chosen = np.zeros(len(wave), dtype=bool)
        chosen[order[np.searchsorted(ends[:-1], rng.random() + np.arange(round(ends[-1])))]] = True
        return chosen
