"""Do a linear fit's residuals call for trees? They do if a tree's first two splits would find anything."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from unseen.arrays import Floats
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.numerics import NO_ROWS, cross_product

MOST_ROWS, MOST_COLUMNS = 30_000, 60
"""Bound the work, which grows with the rows and the square of the columns."""
CUTS = (0.15, 0.5, 0.85)
"""The quantiles at which each column is split."""
FALSE_ALARMS = 0.01
"""An alarm costs only time, since the held-out loss still decides."""
WORTHWHILE_SHARE, WORTHWHILE_Z = 0.005, 10.0
"""Trees have noise of their own to make up for. So the split must also explain this share of the variance or,
in a large log, be far beyond chance."""


@dataclass(frozen=True)
class Curvature:
    of_record: bool = False
    of_outcome: bool = False

    @classmethod
    def find(cls, summary: LogSummary) -> "Curvature":
        found = calls_for_trees(
            summary.encoder.features, summary.design, summary.record_surprises, summary.surprises
        )
        return cls(*found)


def calls_for_trees(features: StateFeatures, design: Floats, *surprises: Floats) -> list[bool]:
    """For each array of what the design leaves of some targets."""
    if features.cells or features.n_linear == 1:  # a table has a parameter for every state already
        return [False] * len(surprises)
    rows = slice(None, None, design.shape[1] // MOST_ROWS + 1)
    design, *thinned = (np.ascontiguousarray(values[:, rows]) for values in (design, *surprises))
    columns = design[1 : min(features.n_linear, MOST_COLUMNS + 1)]
    splits = np.array(
        [column > cut for column in columns for cut in np.unique(np.quantile(column, CUTS, method="lower"))],
        dtype=float,
    )
    splits -= splits.mean(axis=1, keepdims=True)
    steps = residuals(design, splits)
    return [_is_found(splits, steps, left) for left in thinned]


def _is_found(splits: Floats, steps: Floats, surprises: Floats) -> bool:
    """Score tests of what the design lacks of each split, and of the product of every two splits."""
    squares, scores = splits * splits, []
    for left in surprises:
        scores.append(steps @ left / np.sqrt(steps**2 @ left**2 + NO_ROWS * len(left)))
        pairs = cross_product(splits, left, splits) / np.sqrt(
            cross_product(squares, left**2, squares) + NO_ROWS
        )
        scores.append(pairs[np.triu_indices(len(pairs), 1)])
    z = np.abs(np.concatenate(scores))
    worthwhile = min(np.sqrt(WORTHWHILE_SHARE * splits.shape[1]), WORTHWHILE_Z)
    return bool(z.max() > max(-ndtri(FALSE_ALARMS / 2 / len(z)), worthwhile))
