"""Are boosted trees worth their time? They are if a tree's first two splits lower the held-out loss."""

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.learners.linear import regress
from unseen.evaluation.numerics import combine, cross_product

MOST_SEARCHED_ROWS, MOST_COLUMNS = 30_000, 60
"""Bound the work, which grows with the rows and the square of the columns."""
CUTS = (0.15, 0.5, 0.85)
"""The quantiles at which each column is split."""
WORTHWHILE_SHARE, WORTHWHILE_ROWS = 0.005, 50
"""Trees have noise of their own to make up for. So the splits must explain this share of the variance or, in
a large log, that of this many rows."""


def gains_of_splits(
    features: StateFeatures, design: Floats, half: Flags, *residual_sets: Floats
) -> list[Floats]:
    """For what the design leaves of each target, the fall of its held-out loss beyond a worthwhile one."""
    if features.cells or features.n_linear == 1:  # a table has a parameter for every state already
        return [np.zeros(len(left)) for left in residual_sets]
    rows = slice(None, None, design.shape[1] // MOST_SEARCHED_ROWS + 1)
    design, half = np.ascontiguousarray(design[:, rows]), half[rows]
    columns = design[1 : min(features.n_linear, MOST_COLUMNS + 1)]
    cuts = np.quantile(columns, CUTS, axis=1, method="lower").T
    splits = np.array(
        [x > cut for x, own in zip(columns, cuts, strict=True) for cut in np.unique(own)], np.float32
    )
    splits -= splits.mean(axis=1, keepdims=True)
    steps = splits - combine(regress(design, splits, design[:1])[0], design.astype(np.float32))

    # Each half's sums of squares: of what the design lacks of each split, and of every two splits' product.
    parts = [(own, splits.compress(own, axis=1), steps.compress(own, axis=1)) for own in (half, ~half)]
    sizes = np.array([np.append((x**2).sum(axis=1), (square := s * s) @ square.T) for _, s, x in parts]) + 1

    def net_gain(y: Floats) -> float:
        sums = np.array([np.append(x @ y[own], cross_product(s, y[own], s)) for own, s, x in parts])
        gain = 0.0
        for own, other in ((0, 1), (1, 0)):
            best = (sums[own] ** 2 / sizes[own]).argmax()
            slope = sums[own, best] / sizes[own, best]
            gain += slope * (2 * sums[other, best] - slope * sizes[other, best])
        return float(gain - np.mean(y**2) * min(WORTHWHILE_SHARE * len(y), WORTHWHILE_ROWS))

    return [np.array([net_gain(y[rows]) for y in left]) for left in residual_sets]
