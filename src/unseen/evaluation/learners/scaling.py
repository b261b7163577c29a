"""The scale on which the default learners read a numeric column, whatever its unit, skew or outliers (ours).

A column is read as it is or, if it is far from normal, as the normal scores of its ranks; with
or without the values beyond its fences. The leave-one-out loss for the record and the outcome decides.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from unseen.arrays import Flags, Floats
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, centre_and_scale

KNOTS = np.linspace(-3, 3, 25)
"""The normal scores between which a column is interpolated."""
SPACING, SPACINGS_OUT = 0.8, 4
"""In standard deviations. A tail is measured at one and two spacings, and its fence stands four further."""
NEARLY_NORMAL = 0.95
"""The correlation with its normal scores, above which a column is read as it is."""
MOST_SCALING_ROWS = 5_000
"""Enough to choose among four regressions on one column."""


@dataclass(frozen=True)
class Scale:
    low: float = -np.inf
    high: float = np.inf
    """A value beyond these is read as missing."""
    knots: tuple[float, ...] = ()
    scores: tuple[float, ...] = ()
    """Empty if the column is read as it is."""
    is_curved: bool = False
    """Whether its square is worth a feature too."""

    def __call__(self, values: Floats) -> Floats:
        if (far := self.is_far(values)).any():
            values = np.where(far, np.nan, values)
        return np.interp(values, self.knots, self.scores) if self.knots else values

    def is_far(self, values: Floats) -> Flags:
        return (values < self.low) | (values > self.high)


def choose_scale(column: Floats, targets: Floats) -> Scale:
    """``targets`` is (targets, rows). A rival replaces the preferred scale if it gains BIC's log n."""
    rows = np.flatnonzero(~np.isnan(column))
    values, ordered = column[rows], np.sort(column[rows])
    if len(rows) < len(KNOTS) or ordered[0] == ordered[-1]:
        return Scale()
    plain = Scale(-_fence(-ordered[::-1]), _fence(ordered))
    knots = np.unique(ordered[(ndtr(KNOTS) * len(ordered)).astype(int)])
    ranked = replace(plain, knots=tuple(knots.tolist()), scores=tuple(normal_scores(knots, ordered).tolist()))
    is_skewed = _standardised(plain(ordered)) @ _standardised(ranked(ordered)) < NEARLY_NORMAL * len(rows)
    scales = [ranked, plain] if is_skewed else [plain]
    read = [_standardised(scale(values)) for scale in scales]
    squares = [own**2 for own in read]
    if plain.is_far(ordered[[0, -1]]).any():
        scales += [replace(scale, low=-np.inf, high=np.inf) for scale in scales]
        read += [_standardised(scale(values)) for scale in scales[len(read) :]]
        squares *= 2  # a square that held the outliers would fit them, and hide what they do to the slope

    price, y = np.log(len(rows)), targets.take(rows, axis=1)
    losses = np.array([_deviances(x, square, y) for x, square in zip(read, squares, strict=True)]) + [
        0,
        price,
    ]
    chosen = int(np.argmax(losses.min(axis=1) <= losses.min() + price))
    return replace(scales[chosen], is_curved=bool(losses[chosen].argmin()))


def normal_scores(values: Floats, ordered: Floats) -> Floats:
    """Of the ``values``' mid-ranks among the ``ordered`` ones."""
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(ndtri(ranks / max(2 * len(ordered), 1)))


def _fence(ordered: Floats) -> float:
    """The upper tail's spacings, continued as they grow: 4.8 σ out for a normal or a log-normal column."""
    median = ordered[len(ordered) // 2]
    tail = ordered[ordered > median]
    if not len(tail):
        return np.inf
    near, far = tail[((2 * ndtr([SPACING, 2 * SPACING]) - 1) * len(tail)).astype(int)]
    first, second = near - median, max(far - near, near - median)
    return float(far + second * ((second / first) ** np.arange(1, SPACINGS_OUT + 1)).sum())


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
