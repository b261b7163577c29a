"""Multinomial logistic regression with what scikit-learn's lacks: tied slopes, and labels with errors."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.linear import ridge_penalties, tied_positions
from unseen.evaluation.numerics import TINY, VANISHING, WORTH_COPYING, FeatureMatrix, normalise, pick

LOG_ODDS_VARIANCE = 2.0
"""The prior lets the features together move the log-odds by about 1.4, however many they are."""
LEAST_RIDGE = 1.0
"""With few features, the prior is still no wider than a standard normal on each slope."""
SMALLEST_PROBABILITY = 1e-100
"""Only keeps a prediction from being an exact zero, by which others divide."""

COLD_STEPS, COLD_DECREMENT = 50, 1e-3
"""From nothing, Newton's method runs until it is about 0.03 standard errors from the optimum."""
WARM_STEPS, WARM_DECREMENT = 2, 50.0
"""Within EM one step is enough, unless it was a long one: EM's next round goes on from there."""
MOST_HALVINGS = 20
"""Of a step that goes downhill; it has then shrunk a million times."""
ROUNDING = 1e-6
"""A fall of the objective that is no reason to halve the step."""
STALE_SHARE, STALE_FLOOR = 0.2, 1e-4
"""The information is computed again once it mispredicts a step's gain by this share, and by this much."""
MANY_CATEGORIES = 8
"""From here on, forming the information costs more than finding Newton's step without it."""
STEP_PRECISION = 0.05
"""Of such a step. The next one mends what it misses."""
LEAST_CURVATURE = 1e-3
"""Bounds a step's length where the objective is flat."""


@dataclass(frozen=True, eq=False)
class Softmax:
    """Multinomial logistic models, one per group, with the first category as the reference."""

    coefficients: Floats
    """(groups, categories − 1, features)."""
    design: FeatureMatrix
    """What it was fitted on, for which ``fitted`` holds probabilities and their logarithms."""
    fitted: tuple[Floats, Floats]
    inverse_information: Floats | None = None
    """Kept while it predicts the gain of Newton's steps, since it is the costly part."""

    def at(self, design: FeatureMatrix) -> tuple[Floats, Floats]:
        """Probabilities (groups, categories, rows) and their logarithms."""
        return self.fitted if design is self.design else _softmax(self.coefficients, design)

    def predict(self, design: FeatureMatrix) -> Floats:
        """The probabilities of a model with one group."""
        return np.asarray(np.maximum(self.at(design)[0][0], SMALLEST_PROBABILITY))


@dataclass(frozen=True, eq=False)
class Logistic:
    """The built-in classifier, as a `Learner`."""

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Softmax:
        counts: Floats = targets * weights
        rows = np.flatnonzero(weights > VANISHING)
        if 0 < len(rows) < WORTH_COPYING * len(weights):
            design, counts = FeatureMatrix(pick(design.values, rows)), pick(counts, rows)
        return fit_softmax(design, counts[None])


def logistic_ridge(design: FeatureMatrix) -> float:
    return max(LEAST_RIDGE, design.mean_square / LOG_ODDS_VARIANCE)


def fit_softmax(
    design: FeatureMatrix,
    counts: Floats,
    previous: Softmax | None = None,
    varying: tuple[int, ...] | None = None,
    likelihood: Floats | None = None,
    penalty: Floats | None = None,
) -> Softmax:
    """Maximise Σ counts · log p by damped Newton steps; from ``previous``, only as many as EM needs.

    ``counts`` is (groups, categories, rows). With ``likelihood``, (categories, rows), the category
    is hidden: each row's total count then weighs log Σ p·likelihood. ``penalty`` is each feature's ridge.
    """
    groups, categories, _ = counts.shape
    free, size = categories - 1, len(design.values)
    base = tied_positions(groups, size, varying)
    positions = base[:, None, :] * free + np.arange(free)[None, :, None]
    ridges = ridge_penalties(size, logistic_ridge(design)) if penalty is None else penalty
    totals = counts.sum(axis=1)

    def objective(coefficients: Floats, fitted: tuple[Floats, Floats]) -> float:
        if likelihood is None:
            fit = np.vdot(counts, fitted[1])
        else:
            fit = np.vdot(totals, np.log((likelihood * fitted[0]).sum(axis=1) + TINY))
        return float(fit - (ridges * coefficients**2).sum() / 2)

    if previous is None:
        coefficients = np.zeros((groups, free, size))
        if likelihood is None:
            shares = np.log(counts.sum(axis=2) + 1)
            coefficients[:, :, 0] = shares[:, 1:] - shares[:, :1]
        fitted, inverse = _softmax(coefficients, design), None
        most_steps, enough = COLD_STEPS, COLD_DECREMENT
    else:
        coefficients, fitted = previous.coefficients, previous.at(design)
        inverse = previous.inverse_information if previous.design is design else None
        most_steps, enough = WARM_STEPS, WARM_DECREMENT
    current = objective(coefficients, fitted)
    for _ in range(most_steps):
        p = fitted[0]
        hidden = (
            None
            if likelihood is None
            else p * likelihood / ((p * likelihood).sum(axis=1, keepdims=True) + TINY)
        )
        expected = counts if hidden is None else totals[:, None] * hidden
        residual = expected[:, 1:] - totals[:, None] * p[:, 1:]
        slope = residual @ design.values.T - ridges * coefficients
        gradient = np.bincount(positions.ravel(), slope.ravel())
        if categories >= MANY_CATEGORIES and groups == 1:
            direction = _conjugate_gradient_step(design, p[0, 1:], totals[0], ridges, slope[0]).T.ravel()
        else:
            if inverse is None:
                information = _information(design, p, totals, hidden, positions, ridges)
                inverse = np.linalg.inv(information) if hidden is None else _uphill_inverse(information)
            direction = inverse @ gradient
        decrement, step = float(gradient @ direction), direction[positions]
        for _ in range(MOST_HALVINGS):
            fitted = _softmax(coefficients + step, design)
            if (gain := objective(coefficients + step, fitted) - current) >= -ROUNDING:
                break
            step, inverse = step / 2, None
        coefficients, current = coefficients + step, current + gain
        if abs(2 * gain - decrement) > STALE_SHARE * decrement + STALE_FLOOR:
            inverse = None
        if decrement < enough:
            break
    return Softmax(coefficients, design, fitted, inverse)


def _softmax(coefficients: Floats, design: FeatureMatrix) -> tuple[Floats, Floats]:
    groups, free, _ = coefficients.shape
    padded = np.concatenate([np.zeros_like(coefficients[:, :1]), coefficients], axis=1)
    logits = (padded.reshape(groups * (free + 1), -1) @ design.values).reshape(groups, free + 1, -1)
    probabilities, log_total = normalise(logits, axis=1)
    logits -= log_total[:, None]
    return probabilities, logits


def _information(
    design: FeatureMatrix, p: Floats, totals: Floats, hidden: Floats | None, positions: Ints, penalty: Floats
) -> Floats:
    """The observed information. Steps by the expected one crawl where a likelihood does not suit the data."""
    free = p.shape[1] - 1
    information = np.zeros((positions.max() + 1,) * 2)
    for i, j in combinations_with_replacement(range(free), 2):
        weights = totals * (p[:, i + 1] * (1 - p[:, j + 1] if i == j else p[:, j + 1]))
        if hidden is not None:  # less what is lost by not seeing the true category
            weights -= totals * (hidden[:, i + 1] * (1 - hidden[:, j + 1] if i == j else hidden[:, j + 1]))
        for at, gram in zip(positions, (1 if i == j else -1) * design.grams(weights), strict=True):
            information[at[i][:, None], at[j]] += gram + (np.diag(penalty) if i == j else 0)
            if i != j:
                information[at[j][:, None], at[i]] += gram
    return information


def _conjugate_gradient_step(
    design: FeatureMatrix, p: Floats, totals: Floats, penalty: Floats, slope: Floats
) -> Floats:
    """Newton's step, as if the categories were seen, in time that is proportional to their number."""
    x, p, weighted = (own.astype(np.float32) for own in (design.values, p, p * totals))
    diagonal = ((weighted * (1 - p)) @ (x * x).T + penalty).ravel()

    def times_information(step: Floats) -> Floats:
        moves = step.reshape(slope.shape).astype(np.float32) @ x
        moves -= np.einsum("cn,cn->n", p, moves)
        moves *= weighted
        return np.asarray(moves @ x.T + penalty * step.reshape(slope.shape)).ravel()

    information = LinearOperator((slope.size, slope.size), times_information, dtype=float)
    guess = diags_array(1 / diagonal)
    return np.asarray(cg(information, slope.ravel(), rtol=STEP_PRECISION, M=guess)[0]).reshape(slope.shape)


def _uphill_inverse(information: Floats) -> Floats:
    """The inverse with every curvature made positive, so that a step climbs where the objective is convex."""
    values, vectors = np.linalg.eigh(information)
    return np.asarray((vectors / np.maximum(np.abs(values), LEAST_CURVATURE)) @ vectors.T)
