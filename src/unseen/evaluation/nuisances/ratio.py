"""The state ratio w, of which the density ratio is ω(s, a) = w(s)·π(a | s)/b(a | s).

It is the minimax solution of E[ρ·w(S)·(f(S) − γ·f(S′))] = (1 − γ)·E f(S₀), for all f in the basis, where ρ is
the weighted π/b. The mean of ω is below one where episodes end.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import BasisRows, Penalty
from unseen.evaluation.nuisances.contraction import SMOOTHER, contracting_penalty
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import cross_product

SHARP_FALL = 1.2
"""The factor by which w's second moment must fall for a larger penalty to be taken."""
CONTROL_POWER = 4
"""The control variate is phased in as 1 − noise⁻⁴: not at all for an exact record, by two thirds when a
tenth of it is wrong, and nearly in full at a fifth."""


@dataclass(frozen=True, eq=False)
class RatioEquations:
    system: Floats
    gram: Floats
    smooth_penalty: Floats
    """The part of ``system`` that is the penalty on the smooth features."""
    added_penalty: float

    @classmethod
    def make(
        cls, rows: BasisRows, action_ratio: Floats, moments: Moments, penalty: Penalty, estimand: Estimand
    ) -> "RatioEquations":
        gram = cross_product(rows.now, action_ratio, rows.now)
        transition = cross_product(rows.following, action_ratio, rows.now)
        if penalty.noise > 1:
            # A signed ρ is noisy, but its mean given the state is one. Use that as a control variate.
            k, size = moments.reward.shape
            plain_gram = moments.gram.sum(axis=0)
            plain_transition = moments.transition.reshape(k, size, k, size).sum(axis=(0, 2))
            excess = (1 - penalty.noise**-CONTROL_POWER) * (gram - plain_gram)
            transition -= np.linalg.solve(plain_gram + np.diag(penalty.values), plain_transition).T @ excess
            gram -= excess
        raised, added = contracting_penalty(gram, transition, penalty, estimand)
        scale = estimand.per_step(float(len(action_ratio)))
        system = (gram + np.diag(raised) - estimand.gamma * transition) / scale
        return cls(system, gram, np.diag(raised * penalty.smooth) / scale, added)

    def solve(self, start: Floats, smoothing: float = 1.0) -> Floats:
        """The coefficients of w, for the mean features of the initial states."""
        return np.linalg.solve(self.system + (smoothing - 1) * self.smooth_penalty, start)

    def solve_regularised(self, start: Floats) -> tuple[Floats, float]:
        """The coefficients under the first penalty that they do not hang on, and the factor on that penalty.

        A few rows that lead from a rare region back into it make the equations nearly singular there, and w
        extreme. A slightly larger penalty on the smooth features then cuts its second moment sharply, which
        it never does where the log has data.
        """
        found, smoothing = self.solve(start), 1.0
        for larger in SMOOTHER if self.smooth_penalty.any() else ():
            other = self.solve(start, larger)
            if found @ self.gram @ found <= SHARP_FALL * (other @ self.gram @ other):
                break
            found, smoothing = other, larger
        return found, smoothing
