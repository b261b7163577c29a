"""Raise a penalty until fitted iteration would converge.

Off-policy iteration can diverge, and signed weights can make the Gram matrix indefinite. The one solve that
stands for the iteration would hide both.
"""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.linear import ridge_penalties
from unseen.evaluation.learners.ridge import RIDGES, HalfSums, Penalty
from unseen.evaluation.nuisances.policy_basis import PolicyBasis

ROUGH = Penalty(design=RIDGES[1], curves=RIDGES[2], trees=RIDGES[2])
"""Of the solutions that only supply the targets by which penalties are compared."""
ADDED = 4.0 ** np.arange(16)
"""Penalties to add in turn, in rows as extreme as each feature's most extreme. A few outlying rows are the
usual cause, and so the features that have none are hardly shrunk."""
DEFINITE_WITH = 1 / 3
"""The Gram matrix must be positive definite with only this share of the penalty, and not barely so."""
MOST_ROUNDS = 5
"""Of two squarings each. They cost a fraction of the eigenvalues, and settle all but the borderline cases."""


def half_sums(
    grams: Floats, transitions: Floats, known: Floats, basis: PolicyBasis, estimand: Estimand
) -> HalfSums:
    """Each half's equations, with its rough solution."""
    raised = [
        contracting_penalty(*own, ROUGH, basis, estimand)[0] for own in zip(grams, transitions, strict=True)
    ]
    carried = estimand.gamma * transitions
    rough = np.linalg.solve(grams + raised - carried, known[..., None])[..., 0]
    return HalfSums(grams, carried, known, rough, basis.kinds, curvature=grams)


def contracting_penalty(
    gram: Floats, transition: Floats, penalty: Penalty, basis: PolicyBasis, estimand: Estimand
) -> tuple[Floats, float]:
    """The first penalty matrix that will do, and how much it adds to a typical feature's."""
    used = transition.any(axis=0)  # an action that the policy never takes adds only zero eigenvalues
    for raised, added in _candidates(penalty, basis, len(gram) // len(basis.kinds)):
        try:
            np.linalg.cholesky(gram + DEFINITE_WITH * raised)
            update = estimand.gamma * np.linalg.solve(gram + raised, transition[:, used])[used]
            if _shrinks(update / estimand.slowest_contraction):
                return raised, added
        except np.linalg.LinAlgError:
            continue
    return raised, added  # the overlap check objects to so much


def _candidates(penalty: Penalty, basis: PolicyBasis, n_actions: int) -> Iterator[tuple[Floats, float]]:
    kinds = basis.kinds
    yield (matrix := penalty.matrix(kinds, n_actions)), 0.0
    extremes = basis.rows.train.extremes
    for added in ADDED:
        raised = ridge_penalties(len(kinds), added) * extremes
        yield matrix + np.diag(np.tile(raised, n_actions)), float(np.median(raised))


def _shrinks(matrix: Floats) -> bool:
    """Whether the spectral radius is below one, as it must be if any power's norm is."""
    power = matrix @ matrix
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(MOST_ROUNDS):
            power = power @ power
            power = power @ power
            if np.vdot(power, power) < 1:
                return True
            if abs(power.trace()) >= len(power):  # the trace is the sum of the eigenvalues' powers
                return False
    return bool(np.abs(np.linalg.eigvals(matrix)).max() < 1)
