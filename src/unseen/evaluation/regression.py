"""Weighted linear and multinomial fits for several groups at once.

Arrays here and in the rest of the package are feature-major, (features, rows), so that work on one feature
or one class runs over contiguous memory. The first feature of every design is the intercept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from unseen.arrays import Flags, Floats, Ints

CHUNK = 4_000
LINEAR_RIDGE = 0.1
VANISHING = 1e-10
"""A weight below this share of the largest adds nothing to a sum."""
_FEW_FEATURES = 12
_MOST_CACHED_PRODUCTS = 3_000_000


def chunks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, n_rows, CHUNK))


def weighty_chunks(weights: Floats, sparse: bool = True) -> Iterator[slice | Ints]:
    """The rows in pieces that fit the cache. Where most weights vanish, only the other rows.

    With several types most rows belong to another, so this keeps the work from growing with their number.
    """
    if sparse:
        sizes = np.abs(weights)
        kept = np.flatnonzero(~(sizes <= VANISHING * sizes.max(initial=0)))
        if len(kept) < 0.65 * len(weights):
            return (kept[rows] for rows in chunks(len(kept)))
    return chunks(len(weights))


def pick(values: Floats, rows: slice | Ints) -> Floats:
    """``values[..., rows]``, kept feature-major."""
    return values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1)


def cross_product(left: Floats, weights: Floats, right: Floats) -> Floats:
    """Σᵢ wᵢ leftᵢ rightᵢᵀ."""
    total, wide = np.zeros((len(left), len(right))), min(len(left), len(right)) > _FEW_FEATURES
    symmetric = wide and left is right and weights.min(initial=0) >= 0
    for rows in weighty_chunks(weights, wide):
        part, scale = pick(left, rows), weights[rows].astype(left.dtype, copy=False)
        if symmetric:  # BLAS then computes only one triangle
            part = part * np.sqrt(scale)
            total += part @ part.T
        else:
            total += (part * scale) @ (part if left is right else pick(right, rows)).T
    return total


def total_by(group: Ints, values: Floats | Flags, size: int) -> Floats:
    """The sum of the values in each of ``size`` groups."""
    return np.asarray(np.bincount(group, values, size), dtype=float)


def one_hot(codes: Ints, size: int) -> Floats:
    return np.asarray(codes == np.arange(size)[:, None], dtype=float)


def normalise(log_weights: Floats, axis: int) -> tuple[Floats, Floats]:
    """The softmax along ``axis``, and the logarithm of the sum that it divided by."""
    if log_weights.shape[axis] == 1:
        return np.ones_like(log_weights), np.squeeze(log_weights, axis=axis)
    if log_weights.shape[axis] == 2 and log_weights.ndim > 1:  # EM's hottest line; one exponential will do
        first, second = np.rollaxis(log_weights, axis)
        weights = np.empty_like(log_weights)
        low, high = np.rollaxis(weights, axis)
        gap = second - first
        extreme = gap.size and not -300 < gap.min() <= gap.max() < 300
        odds = np.exp(gap.clip(-300, 300) if extreme else gap)
        np.reciprocal(odds + 1, out=low)
        np.multiply(odds, low, out=high)
        log_total = first - np.log(low)
        return weights, np.where(gap > 300, second, log_total) if extreme else log_total
    top = log_weights.max(axis=axis, keepdims=True)
    weights = log_weights - top
    np.exp(weights, out=weights)
    total = weights.sum(axis=axis, keepdims=True)
    weights /= total
    return weights, np.squeeze(np.log(total) + top, axis=axis)


def inverse_root(covariance: Floats, least: float = 1e-8) -> Floats:
    """The symmetric W with W·covariance·W = I, on the directions above ``least`` times the largest."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > max(least * values.max(initial=0.0), 1e-300)
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])) @ vectors[:, kept].T)


class Block:
    """Features whose weighted Gram matrices are needed many times."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._products: Floats | None = None

    @cached_property
    def logistic_ridge(self) -> float:
        """A prior under which the features together move the log-odds by about 1.4, however many they are."""
        return max(
            1.0, 0.5 * float(np.einsum("jn,jn->", self.values[1:], self.values[1:])) / self.values.shape[1]
        )

    def grams(self, weights: Floats) -> Floats:
        """Σᵢ wᵢ xᵢ xᵢᵀ for each row of ``weights``."""
        size, n_rows = self.values.shape
        if size > _FEW_FEATURES or size * size * n_rows > 2 * _MOST_CACHED_PRODUCTS:
            return np.stack([cross_product(self.values, w, self.values) for w in weights])
        position = _triangle(size)
        if self._products is None:
            self._products = np.empty((size * (size + 1) // 2, n_rows))
            for i, start in enumerate(position.diagonal()):
                np.multiply(self.values[i], self.values[i:], out=self._products[start : start + size - i])
        return np.asarray((weights @ self._products.T)[:, position])


@cache
def _triangle(size: int) -> Ints:
    """Where each entry of a symmetric matrix stands in its upper triangle, read row by row."""
    first, second = np.triu_indices(size)
    position = np.empty((size, size), dtype=np.intp)
    position[first, second] = position[second, first] = np.arange(len(first))
    return position


@cache
def tied_positions(n_groups: int, size: int, varying: tuple[int, ...] | None) -> Ints:
    """Each group's coefficients as positions in one vector. Only the ``varying`` ones differ by group."""
    positions = np.arange(n_groups * size).reshape(n_groups, size)
    if varying is not None:
        shared = np.setdiff1d(np.arange(size), varying)
        positions[:, shared] = positions[0, shared]
    return np.unique(positions, return_inverse=True)[1].reshape(n_groups, size)


@cache
def _penalty(size: int, ridge: float) -> Floats:
    return np.array([1e-3 * ridge] + [ridge] * (size - 1))


def solve_linear(
    grams: Floats, size: int, varying: tuple[int, ...] | None = None, ridge: float = LINEAR_RIDGE
) -> tuple[Floats, Floats]:
    """From Grams of [design; targets], the coefficients (groups, targets, size) and residual scatter."""
    xx, xy = grams[:, :size, :size] + np.diag(_penalty(size, ridge)), grams[:, :size, size:]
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
    return solve_linear(grams, len(design), varying, ridge=1e-5)[0]


@dataclass(frozen=True, eq=False)
class Softmax:
    """Multinomial logistic models, one per group, with the first category as the reference."""

    coefficients: Floats
    """(groups, categories − 1, features)."""
    block: Block
    """The design that it was fitted on, for which ``fitted`` holds probabilities and their logarithms."""
    fitted: tuple[Floats, Floats]
    inverse_information: Floats | None = None
    """Kept while it predicts the gain of Newton's steps, since it is the costly part."""

    def predict(self, block: Block) -> tuple[Floats, Floats]:
        """Probabilities (groups, categories, rows) and their logarithms."""
        return self.fitted if block is self.block else _softmax(self.coefficients, block)


def _softmax(coefficients: Floats, block: Block) -> tuple[Floats, Floats]:
    groups, free, _ = coefficients.shape
    padded = np.concatenate([np.zeros_like(coefficients[:, :1]), coefficients], axis=1)
    logits = (padded.reshape(groups * (free + 1), -1) @ block.values).reshape(groups, free + 1, -1)
    probabilities, log_total = normalise(logits, axis=1)
    logits -= log_total[:, None]
    return probabilities, logits


def fit_softmax(
    block: Block,
    counts: Floats,
    previous: Softmax | None = None,
    varying: tuple[int, ...] | None = None,
    mixing: Floats | None = None,
) -> Softmax:
    """Maximise Σ counts · log p by damped Newton steps; from ``previous``, only as many as EM needs.

    ``counts`` is (groups, categories, rows). With ``mixing``, they count the category after it has passed
    through that matrix of P(seen | true), and the model is of the true category.
    """
    groups, categories, _ = counts.shape
    free, size = categories - 1, len(block.values)
    base = tied_positions(groups, size, varying)
    positions = base[:, None, :] * free + np.arange(free)[None, :, None]
    penalty, totals = _penalty(size, block.logistic_ridge), counts.sum(axis=1)

    def objective(coefficients: Floats, fitted: tuple[Floats, Floats]) -> float:
        logs = fitted[1] if mixing is None else np.log(mixing.T @ fitted[0] + 1e-300)
        return float(np.vdot(counts, logs) - 0.5 * (penalty * coefficients**2).sum())

    coefficients = np.zeros((groups, free, size)) if previous is None else previous.coefficients
    if previous is None and mixing is None:
        shares = np.log(counts.sum(axis=2) + 1)
        coefficients[:, :, 0] = shares[:, 1:] - shares[:, :1]
    fitted = _softmax(coefficients, block) if previous is None else previous.predict(block)
    inverse = previous.inverse_information if previous is not None and previous.block is block else None
    for _ in range(50 if previous is None else 2):
        p = fitted[0]
        expected = counts if mixing is None else p * (mixing @ (counts / (mixing.T @ p + 1e-300)))
        residual = expected[:, 1:] - totals[:, None] * p[:, 1:]
        slope = residual @ block.values.T - penalty * coefficients
        gradient = np.bincount(positions.ravel(), slope.ravel())
        if inverse is None:
            information = _information(block, p, counts, mixing, positions, penalty)
            inverse = np.linalg.inv(information) if mixing is None else _uphill_inverse(information)
        direction = inverse @ gradient
        decrement, step = float(gradient @ direction), direction[positions]
        current = objective(coefficients, fitted)
        for _ in range(20):
            fitted = _softmax(coefficients + step, block)
            if (gain := objective(coefficients + step, fitted) - current) >= -1e-6:
                break
            step, inverse = step / 2, None
        coefficients = coefficients + step
        if abs(2 * gain - decrement) > 0.2 * decrement + 1e-4:
            inverse = None
        if decrement < (1e-3 if previous is None else 50):
            break
    return Softmax(coefficients, block, fitted, inverse)


def _information(
    block: Block, p: Floats, counts: Floats, mixing: Floats | None, positions: Ints, penalty: Floats
) -> Floats:
    """The observed information. Steps by the expected one crawl where ``mixing`` does not suit the counts."""
    free, totals = p.shape[1] - 1, counts.sum(axis=1)
    pairs: Sequence[tuple[int, int]] = [(i, j) for i in range(free) for j in range(i, free)]
    information = np.zeros((positions.max() + 1,) * 2)
    seen = p if mixing is None else mixing.T @ p + 1e-150
    for i, j in pairs:
        weights = totals * (p[:, i + 1] * (1 - p[:, j + 1] if i == j else p[:, j + 1]))
        if mixing is not None:  # less what is lost by not seeing the true category
            first, second = (p[:, a + 1, None] * mixing[a + 1, :, None] / seen for a in (i, j))
            weights -= (counts * first * (1 - second if i == j else second)).sum(axis=1)
        for at, gram in zip(positions, (1 if i == j else -1) * block.grams(weights), strict=True):
            information[at[i][:, None], at[j]] += gram + (np.diag(penalty) if i == j else 0)
            if i != j:
                information[at[j][:, None], at[i]] += gram
    return information


def _uphill_inverse(information: Floats) -> Floats:
    """The inverse with every curvature made positive, so that a step climbs where the objective is convex."""
    values, vectors = np.linalg.eigh(information)
    return np.asarray((vectors / np.maximum(np.abs(values), 1e-3)) @ vectors.T)
