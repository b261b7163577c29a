"""Weighted linear regression for several groups at once, whose slopes may be tied across the groups."""

from functools import cache

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.numerics import NO_ROWS, cross_product

LIGHT_RIDGE = 0.1
"""In rows' worth: it keeps a class with almost no rows finite, and moves no other."""
NUMERICAL_RIDGE = 1e-5
"""Only makes collinear columns solvable."""
INTERCEPT_SHARE = 1e-3
"""Of a penalty, what falls on the intercept, which should not be shrunk but must stay solvable."""


@cache
def tied_positions(n_groups: int, size: int, varying: tuple[int, ...] | None) -> Ints:
    """Each group's coefficients as positions in one vector. Only the ``varying`` ones differ by group."""
    positions = np.arange(n_groups * size).reshape(n_groups, size)
    if varying is not None:
        shared = np.setdiff1d(np.arange(size), varying)
        positions[:, shared] = positions[0, shared]
    return np.unique(positions, return_inverse=True)[1].reshape(n_groups, size)


def ridge_penalties(size: int, ridge: float) -> Floats:
    penalties = np.full(size, float(ridge))
    penalties[0] *= INTERCEPT_SHARE
    return penalties


def solve_linear(
    grams: Floats, size: int, varying: tuple[int, ...] | None = None, ridge: float = LIGHT_RIDGE
) -> tuple[Floats, Floats]:
    """From Grams of [design; targets], the coefficients (groups, targets, size) and residual scatter."""
    xx, xy = grams[:, :size, :size] + np.diag(ridge_penalties(size, ridge)), grams[:, :size, size:]
    if varying is None:
        solution = np.linalg.solve(xx, xy)
    else:
        positions = tied_positions(len(grams), size, varying)
        left = np.zeros((positions.max() + 1,) * 2)
        right = np.zeros((len(left), xy.shape[2]))
        for group, at in enumerate(positions):
            left[at[:, None], at] += xx[group]
            right[at] += xy[group]
        solution = np.linalg.solve(left, right)[positions]
    coefficients = solution.transpose(0, 2, 1)
    explained = coefficients @ xy
    fitted = coefficients @ grams[:, :size, :size] @ solution
    return coefficients, grams[:, size:, size:] - explained - explained.transpose(0, 2, 1) + fitted


def regress(
    design: Floats, targets: Floats, weights: Floats, varying: tuple[int, ...] | None = None
) -> Floats:
    """Coefficients (groups, targets, features) of a weighted, almost unpenalised regression per group."""
    stacked = np.vstack([design, targets])
    grams = np.stack([cross_product(stacked, w, stacked) for w in weights])
    return solve_linear(grams, len(design), varying, NUMERICAL_RIDGE)[0]


def residuals(design: Floats, targets: Floats) -> Floats:
    """What the design leaves of each target; zero where the target is missing."""
    result = np.zeros_like(targets)
    groups: dict[bytes, list[int]] = {}
    for i, row in enumerate(targets):
        groups.setdefault(np.packbits(np.isnan(row)).tobytes(), []).append(i)
    for members in groups.values():
        present = ~np.isnan(targets[members[0]])
        values = np.where(present, targets[members], 0.0)
        result[members] = (values - regress(design, values, present[None] * 1.0)[0] @ design) * present
    return result


def sweep(scatter: Floats, i: int) -> Floats:
    """The scatter that is left once variable ``i`` is regressed out."""
    column = scatter[..., i]
    return np.asarray(
        scatter - column[..., :, None] * column[..., None, :] / (column[..., i, None, None] + NO_ROWS)
    )
