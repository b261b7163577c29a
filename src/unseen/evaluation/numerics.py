"""Array arithmetic that the whole package shares.

Arrays here and in the rest of the package are feature-major, (features, rows), so that work on one feature
or one class runs over contiguous memory. The first feature of every design is the intercept.
"""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np

from unseen.arrays import Flags, Floats, Ints

# Guards against dividing by zero. None of them changes a result where there are data.
TINY = 1e-300
"""For a probability, which may truly be very small."""
NO_SPREAD = 1e-12
"""For a variance or a sum of squares."""
NO_ROWS = 1e-9
"""For a sum of weights, where one row weighs one."""

CHUNK = 4_000
"""Rows at a time, so that the features of one piece stay in the processor's cache."""
VANISHING = 1e-10
"""A weight below this share of the largest adds nothing to a sum."""
WORTH_COPYING = 0.65
"""Picking out the rows that have weight costs a copy, which pays only below this share of the rows."""
COPY_COST = 60
"""Picking out a number costs about as much as multiplying it with this many features."""
FEW_FEATURES = 12
"""Up to this many features, moving the data costs more than multiplying them."""
FEW_ROWS = 500
"""Up to this many rows, looking for those without weight costs more than multiplying them all."""
MOST_STORED_PRODUCTS = 3_000_000
"""Keeps a matrix's stored products of features within about 24 MB."""
MOST_DOUBLE_PRECISION = 200_000
"""Beyond this many numbers, features are multiplied in single precision, which halves the time. The sums
over pieces stay double, and the rounding is some thousand times less than the sampling error."""
MOST_ROUNDED = 20_000_000
"""Keeps a matrix's copy in single precision within 80 MB."""
NEARLY_COLLINEAR = 1e-4
"""An eigenvalue of the features' correlations, below which rounding to single precision could show."""
PRIOR_STEPS = 2
"""A subject's mean residual is shrunk by this many steps of none, so that short stays are not extreme."""
LARGEST_RESIDUAL = 4
"""In standard deviations, so that two outliers of one subject cannot pass for a trait."""
LARGEST_EXPONENT = 300
"""Its exponential, squared, is still a finite double."""
LEAST_EIGENVALUE = 1e-8
"""As a share of the largest: below it, a direction of a covariance matrix is rounding error."""


def chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, n_rows, CHUNK))


def weighted_chunks(weights: Floats, worth_copying: float) -> Iterator[slice | Ints]:
    """The rows in pieces that fit the cache. Where most weights vanish, only the other rows.

    With several types most rows belong to another, so this keeps the work from growing with their number.
    """
    sizes = np.abs(weights)
    kept = np.flatnonzero(~(sizes <= VANISHING * sizes.max(initial=0)))
    if len(kept) < worth_copying * len(weights):
        breaks = np.flatnonzero(np.diff(kept, prepend=-2) > 1)
        if len(kept) >= FEW_ROWS * len(breaks) > 0:  # long runs need no copy
            runs = zip(kept[breaks], kept[np.append(breaks[1:], 0) - 1] + 1, strict=True)
            return (slice(at, min(at + CHUNK, end)) for first, end in runs for at in range(first, end, CHUNK))
        return (kept[rows] for rows in chunks(len(kept)))
    return chunks(len(weights))


def pick(values: Floats, rows: slice | Ints) -> Floats:
    """``values[..., rows]``, kept feature-major."""
    return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)


def cross_product(left: Floats, weights: Floats, right: Floats) -> Floats:
    """Σᵢ wᵢ leftᵢ rightᵢᵀ."""
    total, wide = np.zeros((len(left), len(right))), min(len(left), len(right)) > FEW_FEATURES
    symmetric = wide and left is right and weights.min(initial=0) >= 0
    worth_copying = len(right) / (len(right) + COPY_COST)
    for rows in (
        weighted_chunks(weights, worth_copying) if wide and len(weights) > FEW_ROWS else chunks(len(weights))
    ):
        part, scale = pick(left, rows), weights[rows].astype(left.dtype, copy=False)
        if symmetric:  # BLAS then computes only one triangle
            part = part * np.sqrt(scale)
            total += part @ part.T
        else:
            total += (part * scale) @ (part if left is right else pick(right, rows)).T
    return total


def sum_products(left: Floats, features: Floats) -> Floats:
    """Σᵢ leftᵢ featuresᵢᵀ, without copying single-precision features to double precision."""
    total = np.zeros((len(left), len(features)))
    for rows in chunks(features.shape[1]):
        total += combine(left[:, rows], features[:, rows].T)
    return total


def is_definite(matrices: Floats) -> bool:
    """Whether all are positive definite. This costs a tenth of their eigenvalues."""
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return False
    return True


def absolute(matrices: Floats) -> Floats:
    """Symmetric matrices with every eigenvalue made positive."""
    if is_definite(matrices):
        return matrices
    values, vectors = np.linalg.eigh(matrices)
    return np.asarray((vectors * np.abs(values)[..., None, :]) @ vectors.swapaxes(-1, -2))


def combine(coefficients: Floats, features: Floats) -> Floats:
    """A product that never copies a large single-precision basis to double precision."""
    return np.asarray(coefficients.astype(features.dtype, copy=False) @ features, dtype=float)


def total_by(group: Ints, values: Floats | Flags, size: int) -> Floats:
    """The sum of the values in each of ``size`` groups."""
    return np.asarray(np.bincount(group, values, size), dtype=float)


def totals_by(group: Ints, values: Floats, size: int) -> Floats:
    """`total_by` for each row of ``values``."""
    return np.stack([total_by(group, row, size) for row in values])


def earlier_sums(values: Floats, group: Ints) -> Floats:
    """For each row, the sum over the earlier rows of its group."""
    before = np.cumsum(values, axis=1) - values
    return np.asarray(before - before.take(np.searchsorted(group, group), axis=1))


def one_hot(codes: Ints, size: int) -> Floats:
    return np.asarray(codes == np.arange(size)[:, None], dtype=float)


def normalise(log_weights: Floats, axis: int) -> tuple[Floats, Floats]:
    """The softmax along ``axis``, and the logarithm of the sum that it divided by."""
    if log_weights.shape[axis] == 1:
        return np.ones_like(log_weights), np.squeeze(log_weights, axis=axis)
    if log_weights.shape[axis] == 2 and log_weights.ndim > 1:  # EM's hottest line; one exponential will do
        order = (axis, *(other for other in range(log_weights.ndim) if other != axis))
        first, second = log_weights.transpose(order)
        weights = np.empty_like(log_weights)
        low, high = weights.transpose(order)
        gap = second - first
        extreme = gap.size and not -LARGEST_EXPONENT < gap.min() <= gap.max() < LARGEST_EXPONENT
        odds = np.exp(gap.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT) if extreme else gap)
        np.reciprocal(odds + 1, out=low)
        np.multiply(odds, low, out=high)
        log_total = first - np.log(low)
        return weights, np.where(gap > LARGEST_EXPONENT, second, log_total) if extreme else log_total
    top = log_weights.max(axis=axis, keepdims=True)
    weights = log_weights - top
    np.exp(weights, out=weights)
    total = weights.sum(axis=axis, keepdims=True)
    weights /= total
    return weights, np.squeeze(np.log(total) + top, axis=axis)


def inverse_root(covariance: Floats, least: float = LEAST_EIGENVALUE) -> Floats:
    """The symmetric W with W·covariance·W = I, on the directions above ``least`` times the largest."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > max(least * values.max(initial=0.0), TINY)
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T)


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """Mean and standard deviation of the values present; a scale of one where there is no spread."""
    present = values[~missing] if (missing := np.isnan(values)).any() else values
    if not len(present):
        return 0.0, 1.0
    deviations = present - (centre := float(present.mean()))
    spread = float(np.sqrt(deviations @ deviations / len(present)))
    return centre, spread if spread > NO_SPREAD * abs(centre) else 1.0


def standard_scores(values: Floats) -> Floats:
    """A missing value counts as the mean."""
    centre, scale = centre_and_scale(values)
    return np.nan_to_num((values - centre) / scale)


class FeatureMatrix:
    """(features, rows) values that are never changed, and that many fits use."""

    def __init__(self, values: Floats, subject: Ints | None = None) -> None:
        self.values = values
        self.subject = subject
        """Of each row, where a user's learner is fitted to them."""

    @cached_property
    def mean_square(self) -> float:
        """The mean over rows of the sum of the squared features, without the intercept."""
        return float(np.einsum("jn,jn->", self.values[1:], self.values[1:])) / int(self.values.shape[1])

    @cached_property
    def by_row(self) -> Floats:
        """As scikit-learn takes them: (rows, features), without the intercept unless it is alone."""
        return np.ascontiguousarray((self.values[1:] if len(self.values) > 1 else self.values).T)

    def grams(self, weights: Floats) -> Floats:
        """Σᵢ wᵢ xᵢ xᵢᵀ for each row of ``weights``."""
        size, n_rows = self.values.shape
        if size > FEW_FEATURES or size * size * n_rows > 2 * MOST_STORED_PRODUCTS:
            return np.stack([cross_product(self._rounded, w, self._rounded) for w in weights])
        return np.asarray((weights @ self._products.T)[:, _triangle(size)])

    @cached_property
    def _rounded(self) -> Floats:
        """In single precision, where that is both quicker and harmless."""
        if not MOST_DOUBLE_PRECISION < self.values.size <= MOST_ROUNDED:
            return self.values
        single = self.values.astype(np.float32)
        gram = cross_product(single, np.ones(single.shape[1]), single)
        margin = np.diag(NEARLY_COLLINEAR * gram.diagonal() - NO_SPREAD)  # a column of zeros is exact
        return single if np.isfinite(gram).all() and is_definite(gram - margin) else self.values

    @cached_property
    def _products(self) -> Floats:
        size, n_rows = self.values.shape
        products = np.empty((size * (size + 1) // 2, n_rows))
        for i, start in enumerate(_triangle(size).diagonal()):
            np.multiply(self.values[i], self.values[i:], out=products[start : start + size - i])
        return products


@cache
def _triangle(size: int) -> Ints:
    """Where each entry of a symmetric matrix stands in its upper triangle, read row by row."""
    first, second = np.triu_indices(size)
    position = np.empty((size, size), dtype=np.intp)
    position[first, second] = position[second, first] = np.arange(len(first))
    return position


def discounted_steps(gamma: float, count: "int | Ints | None") -> Floats:
    """1 + γ + γ² + …, over ``count`` steps, or for ever if that is None."""
    if gamma == 1:
        return np.asarray(count, dtype=float)
    return np.asarray((1 if count is None else 1 - np.float64(gamma) ** count) / (1 - gamma))
