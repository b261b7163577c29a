"""Raise a penalty until fitted iteration would converge.

Off-policy iteration can diverge, and signed weights can make the Gram matrix indefinite. The one solve that
stands for the iteration would hide both.
"""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import Penalty

SMOOTHER = (8.0, 64.0, 512.0)
"""Factors on the smooth features' penalty, in turn. By the last, little is left of those features."""
ADDED = 4.0 ** np.arange(16)
"""Then, in rows' worth, on the design too: up to more than any log has rows."""
INTERCEPT_SHARE = 1e-3
"""Of that, what falls on the intercept, which is the last thing to be shrunk."""
DEFINITE_WITH = 1 / 3
"""The Gram matrix must be positive definite with only this share of the penalty, and not barely so."""
QUICK_POWER = 128
"""Seven squarings cost a fraction of the eigenvalues, and settle all but the borderline cases."""


def contracting_penalty(
    gram: Floats, transition: Floats, penalty: Penalty, estimand: Estimand
) -> tuple[Floats, float]:
    """The first penalty that will do, and how much it adds to the design's."""
    used = transition.any(axis=0)  # an action that the policy never takes adds only zero eigenvalues
    for raised, added in _candidates(penalty, len(gram) // len(penalty.values)):
        try:
            np.linalg.cholesky(gram + np.diag(DEFINITE_WITH * raised))
            update = estimand.gamma * np.linalg.solve(gram + np.diag(raised), transition[:, used])[used]
            if _shrinks(update / estimand.slowest_contraction):
                return raised, added
        except np.linalg.LinAlgError:
            continue
    return raised, added  # the overlap check objects to so much


def _candidates(penalty: Penalty, copies: int) -> Iterator[tuple[Floats, float]]:
    """The smooth features give way first, which only simplifies the model."""
    for factor in (1.0, *SMOOTHER) if penalty.smooth.any() else (1.0,):
        values = np.tile(penalty.smoother(factor).values, copies)
        yield values, 0.0
    shares = np.tile([INTERCEPT_SHARE, *[1.0] * (len(penalty.values) - 1)], copies)
    for added in ADDED:
        yield values + added * shares, float(added)


def _shrinks(matrix: Floats) -> bool:
    """Whether the spectral radius is below one, as it must be if any power's norm is."""
    with np.errstate(over="ignore", invalid="ignore"):
        if np.linalg.norm(np.linalg.matrix_power(matrix, QUICK_POWER)) < 1:
            return True
    return bool(np.abs(np.linalg.eigvals(matrix)).max() < 1)
