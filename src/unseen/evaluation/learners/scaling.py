"""The scale on which the default learners read a numeric column, whatever its unit, skew or outliers (ours).

A column is read as it is or, if it is far from normal, as the normal scores of its ranks. A value beyond its
fences is read as missing. The leave-one-out loss for the record and the outcome chooses both.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from unseen.arrays import Flags, Floats
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, centre_and_scale

KNOTS = np.linspace(-3, 3, 25)
"""The normal scores between which a column is interpolated."""
SPACING = 0.8
"""In standard deviations. A tail is measured at one and two spacings, and continued as they grow."""
GROSS = 1.5
"""In standard deviations beyond Chauvenet's criterion: a value there is trusted only if the loss says so."""
STRETCH = 1.15
"""A fence stands this much further from the median than the furthest value that it trusts."""
BY_CHANCE = 7
"""Over √n, about two standard errors of a fence's normal score, and of the log of a tail's growth."""
NEARLY_NORMAL = 0.97
"""The correlation with its normal scores, above which a column is read as it is."""
MOST_SCALING_ROWS = 5_000
"""Enough to choose among a few regressions on one column."""


@dataclass(frozen=True)
class Scale:
    low: float = -np.inf
    high: float = np.inf
    """A value beyond these is read as missing."""
    knots: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    """Empty if the column is read as it is."""

    def __call__(self, values: Floats) -> Floats:
        if (far := self.is_far(values)).any():
            values = np.where(far, np.nan, values)
        return np.interp(values, self.knots, self.scores) if self.knots else values

    def is_far(self, values: Floats) -> Flags:
        return (values < self.low) | (values > self.high)


def choose_scale(column: Floats, targets: Floats, n_rows: int, n_subjects: int) -> Scale:
    """From a sample of the ``n_rows``. A rival replaces the preferred scale if it gains BIC's log n.

    The ``column`` may go on beyond the ``targets``, with the values of next states.
    """
    rows = np.flatnonzero(~np.isnan(column[: targets.shape[1]]))
    values, ordered = column[rows], np.sort(column[~np.isnan(column)])
    if len(rows) < len(KNOTS) or ordered[0] == ordered[-1]:
        return Scale()
    # Chauvenet's criterion: a quarter of a row is expected beyond it. Few subjects place it only roughly.
    extreme = -ndtri(0.25 / n_rows) + BY_CHANCE / np.sqrt(n_subjects)
    lows, highs = _fences(-ordered[::-1], extreme), _fences(ordered, extreme)
    fences = [Scale(-low, high) for low, high in dict.fromkeys(zip(lows, highs, strict=True))]
    tightest = Scale(-lows[1], highs[1])

    knots = np.unique(ordered[(ndtr(KNOTS) * len(ordered)).astype(int)])
    shapes: list[dict[str, Any]] = [{}]
    ranked: dict[str, Any] = {
        "knots": tuple(knots.tolist()),
        "scores": tuple(normal_scores(knots, ordered).tolist()),
    }
    as_it_is, as_ranks = (_standardised(own(ordered)) for own in (tightest, replace(tightest, **ranked)))
    if np.mean(as_it_is * as_ranks) < NEARLY_NORMAL:
        shapes.insert(0, ranked)

    scales = [replace(fence, **shape) for fence in fences for shape in shapes]
    if len(scales) == 1:
        return scales[0]

    # One square serves all. Their own would fit the far values, and hide what those do to the slope.
    square = _standardised(replace(tightest, **shapes[0])(values)) ** 2
    price, y = np.log(len(rows)), targets.take(rows, axis=1)
    losses = np.array([_deviances(_standardised(own(values)), square, y) for own in scales])
    losses[:, 1] += price
    return scales[int(np.argmax(losses.min(axis=1) <= losses.min() + price))]


def normal_scores(values: Floats, ordered: Floats) -> Floats:
    """Of the ``values``' mid-ranks among the ``ordered`` ones."""
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(ndtri(ranks / max(2 * len(ordered), 1)))


def _fences(ordered: Floats, score: float) -> list[float]:
    """Upper ones, in order of preference: without gross values, without all that are extreme, with all, and
    without a cluster beyond a wide gap, such as a code for a missing value, which distorts the other three.

    A value is extreme beyond this normal ``score``. The tail's spacings are equal for a normal column, and
    grow by a constant factor for a log-normal one.
    """
    median = ordered[len(ordered) // 2]
    tail = ordered[ordered > median]
    if not len(tail):
        return [np.inf] * 4
    near, far = tail[((2 * ndtr([SPACING, 2 * SPACING]) - 1) * len(tail)).astype(int)] - median
    growth = max((far - near) / near * np.exp(-BY_CHANCE / np.sqrt(len(ordered))), 1)
    spacings = (np.array([0, GROSS]) + score) / SPACING - 2
    geometric = spacings if growth == 1 else (growth**spacings - 1) / (growth - 1)
    extreme, gross = median + far + far / (1 + growth) * growth**2 * geometric
    usual = tail[tail <= gross].max()
    outer = tail[tail - median >= near]
    gaps = np.diff(outer, append=outer[-1])
    edge = outer[gaps.argmax()]
    before_gap = edge if gaps.max() > max(2 * near, (edge - median) / 2) else np.inf
    trusted = median + STRETCH * (np.array([usual, tail[-1], before_gap]) - median)
    preferred = float(max(extreme, trusted[0]))
    return [preferred, float(extreme), float(max(extreme, trusted[1])), min(preferred, float(trusted[2]))]


def _standardised(values: Floats) -> Floats:
    centre, scale = centre_and_scale(values)
    return np.where(np.isnan(values), 0.0, (values - centre) / scale)


def _deviances(x: Floats, square: Floats, targets: Floats) -> list[float]:
    """Of leave-one-out regressions on x, and on its square too."""
    square = _standardised(square - x * np.mean(square * x))
    left, leverage, deviances = targets - targets.mean(axis=1, keepdims=True), np.full(len(x), 1 / len(x)), []
    for feature in (x, square):
        left = left - np.outer(left @ feature / len(x), feature)
        leverage = leverage + feature**2 / len(x)
        squares = left**2 @ (1 / np.maximum(1 - leverage, NO_ROWS) ** 2)
        deviances.append(len(x) * np.log(squares + NO_SPREAD).sum())
    return deviances
