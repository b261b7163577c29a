"""The part of a policy that follows usual care, and the term that allows for having estimated that.

With odds δₐ and Z = Σ δₐbₐ, the policy is πₐ = δₐbₐ/Z. An error in b moves the value by Σₐ Qₐ·dπₐ. The term
D = Σₐ hₐ·(δₐ/Z)·(Qₐ − Σ πQ) has that for its mean, so it takes the error out (Kennedy, 2019).
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.policy import Shift


@dataclass(frozen=True, eq=False)
class ShiftPart:
    """On some rows, as (actions, rows)."""

    shifted: Floats
    """δₐbₐ/Z."""
    ratio: Floats
    """δₐ/Z, times the share of the choice that is left to usual care."""
    policy: Floats
    """``shifted``, times that share."""
    is_fitted: Flags | bool
    """Whether b is. A known propensity needs no term."""

    @classmethod
    def of(cls, own: Floats, usual: Floats, shift: Shift, is_fitted: Flags | bool = True) -> "ShiftPart":
        """``own`` are the probabilities that the rule itself sets."""
        share, ratios = np.maximum(1 - own.sum(axis=0), 0), shift.ratios(usual)
        return cls(usual * ratios, share * ratios, share * usual * ratios, is_fitted)

    def term(self, q: Floats) -> Floats:
        """What multiplies hₐ in D."""
        return np.asarray(self.is_fitted * self.ratio * (q - (self.shifted * q).sum(axis=0)))
