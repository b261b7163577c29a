"""The mixture's model of a view's continuous part, given the state and the class."""

from dataclasses import dataclass, field
from math import lgamma

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.linear import solve_linear
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.learners.user import OnHalves
from unseen.evaluation.mixture.sample import ContinuousPart
from unseen.evaluation.numerics import FeatureMatrix, chunks

VARIANCE_FLOOR = 1e-4
"""As a share of what the state alone leaves unexplained. It stops a class from collapsing onto one value."""
EMPTY_VIEW_ROWS = 1e-3
"""A unit variance counts for this many rows, so that a view without a complete row still has one."""
POOLING_ROWS = 5
"""A class's own covariance is drawn to the pooled one by this many rows more than it has targets."""
COLD_TAIL_ROUNDS, COLD_FILLINGS = 8, 12
"""From nothing, heavy tails and missing targets each need a few rounds of their own to settle."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A normal vector, or Student's with heavy tails, whose mean depends on the design and the class."""

    coefficients: Floats
    """(classes, targets, design)."""
    covariances: Floats
    tails: float | None = None
    """Student's degrees of freedom."""
    _distances: dict[FeatureMatrix, Floats] = field(default_factory=dict, init=False)
    """Saves computing them twice, for an E-step and for the M-step after it."""

    @classmethod
    def fit(
        cls,
        vector: ContinuousPart,
        weights: Floats,
        varying: tuple[int, ...] | None,
        class_variance: bool,
        tails: float | None = None,
        previous: "Gaussian | None" = None,
    ) -> "Gaussian":
        """An EM step from ``previous``, or several from scratch. Each row's ``weights`` sum to one.

        With heavy tails, rows count less the further they lie from the last fit. Where some targets are
        missing, that fit gives their expected values and spread.
        """
        size, df, model = len(vector.targets), tails or 0.0, previous
        n_rounds, n_fillings = (1, 1) if previous else (COLD_TAIL_ROUNDS, 1) if tails else (1, COLD_FILLINGS)
        for _ in range(n_rounds):
            trust = weights / (tails + model.distances(vector)) if tails and model else None
            if trust is None:
                whole = vector.stacked.grams(vector.complete * weights)
            else:
                whole = vector.stacked.grams(vector.complete * trust * (df + size))
            parts = [
                stacked.grams(weights[:, rows] if trust is None else trust[:, rows] * (df + len(present)))
                for (present, rows), stacked in zip(vector.patterns, vector.by_pattern, strict=True)
            ]
            for _ in range(n_fillings if parts else 1):
                grams = whole.copy()
                if model is not None:
                    for (present, rows), part in zip(vector.patterns, parts, strict=True):
                        grams += model.filled(part, present, weights[:, rows].sum(axis=1))
                coefficients, scatter = solve_linear(grams, vector.size, varying)
                model = cls(coefficients, _covariances(scatter, grams[:, 0, 0], class_variance), tails=tails)
        assert model is not None
        return model

    def filled(self, grams: Floats, present: Ints, totals: Floats) -> Floats:
        """The expected Grams of [design; targets], from those in which the absent targets are zero."""
        classes, size, start = self.coefficients.shape
        absent = np.flatnonzero(np.bincount(present, minlength=size) == 0)
        across = self.covariances[:, present[:, None], absent]
        slopes = np.linalg.solve(self.covariances[:, present[:, None], present], across).transpose(0, 2, 1)
        predictor = np.zeros((classes, len(absent), start + size))
        predictor[:, :, :start] = self.coefficients[:, absent] - slopes @ self.coefficients[:, present]
        predictor[:, :, start + present] = slopes
        spread = self.covariances[:, absent[:, None], absent] - slopes @ across
        result, at, mixed = grams.copy(), start + absent, predictor @ grams
        result[:, at], result[:, :, at] = mixed, mixed.transpose(0, 2, 1)
        result[:, at[:, None], at] = mixed @ predictor.transpose(0, 2, 1) + totals[:, None, None] * spread
        return result

    def mean(self, vector: ContinuousPart, group: int) -> Floats:
        return np.asarray(self.coefficients[group] @ vector.design.values)

    def distances(self, vector: ContinuousPart) -> Floats:
        """Squared Mahalanobis distances of the targets that are present, as (classes, rows)."""
        if vector.stacked not in self._distances:
            values, parts, to_residual = self._residual_map(vector)
            result = _distances(values, to_residual, self.covariances)
            for (present, rows), part in zip(vector.patterns, parts, strict=True):
                marginal = self.covariances[:, present[:, None], present]
                result[:, rows] = _distances(part, to_residual[:, present], marginal)
            self._distances[vector.stacked] = result
        return self._distances[vector.stacked]

    def _residual_map(self, vector: ContinuousPart) -> tuple[Floats, list[Floats], Floats]:
        """Values of all rows and of each pattern's, and per class the matrix from those to residuals."""
        classes, size, _ = self.coefficients.shape
        to_residual = np.empty((classes, size, vector.size + size))
        to_residual[:, :, : vector.size] = -self.coefficients
        to_residual[:, :, vector.size :] = np.eye(size)
        return vector.stacked.values, [part.values for part in vector.by_pattern], to_residual

    def log_likelihood(self, vector: ContinuousPart) -> Floats:
        """The log density of the targets that are present, up to a constant, as (classes, rows)."""
        distances = self.distances(vector)
        result = log_density(distances, self.covariances, self.tails)
        result *= vector.complete
        for present, rows in vector.patterns:
            marginal = self.covariances[:, present[:, None], present]
            result[:, rows] = log_density(distances[:, rows], marginal, self.tails)
        return result


@dataclass(frozen=True, eq=False)
class LearnedGaussian(Gaussian):
    """A normal vector whose means come from a user's regressor, one for each class."""

    predictors: tuple[Predictor, ...] = ()

    @classmethod
    def learn(
        cls, learner: Learner, vector: ContinuousPart, weights: Floats, class_variance: bool, subject: Ints
    ) -> Gaussian:
        weights, design = weights * vector.complete, vector.for_learner or vector.design
        predictors = tuple(OnHalves(learner, subject).fit(design, vector.targets, w) for w in weights)
        left = [vector.targets - predictor.predict(design) for predictor in predictors]
        scatter = np.stack([(rows * w) @ rows.T for rows, w in zip(left, weights, strict=True)])
        unused = np.zeros((len(weights), len(vector.targets), vector.size))
        return cls(unused, _covariances(scatter, weights.sum(axis=1), class_variance), predictors=predictors)

    def mean(self, vector: ContinuousPart, group: int) -> Floats:
        return self.predictors[group].predict(vector.for_learner or vector.design)

    def _residual_map(self, vector: ContinuousPart) -> tuple[Floats, list[Floats], Floats]:
        classes, size, _ = self.covariances.shape
        values = np.vstack([vector.targets - self.mean(vector, group) for group in range(classes)])
        parts: list[Floats] = [values[:, rows] for _, rows in vector.patterns]
        return values, parts, np.eye(classes * size).reshape(classes, size, -1)


def _covariances(scatter: Floats, totals: Floats, class_variance: bool) -> Floats:
    size = scatter.shape[1]
    pooled = (scatter.sum(axis=0) + np.eye(size) * EMPTY_VIEW_ROWS) / (totals.sum() + EMPTY_VIEW_ROWS)
    if class_variance:
        prior_rows = size + POOLING_ROWS
        covariances = (scatter + prior_rows * pooled) / (totals[:, None, None] + prior_rows)
    else:
        covariances = pooled[None].repeat(len(scatter), axis=0)
    return np.asarray(covariances + VARIANCE_FLOOR * np.eye(size))


def _distances(values: Floats, to_residual: Floats, covariances: Floats) -> Floats:
    classes, size, _ = to_residual.shape
    whiten = np.linalg.solve(np.linalg.cholesky(covariances), to_residual).reshape(classes * size, -1)
    result = np.empty((classes, values.shape[1]))
    for rows in chunks(values.shape[1]):
        white = (whiten @ values[:, rows]).reshape(classes, size, -1)
        np.einsum("cmn,cmn->cn", white, white, out=result[:, rows])
    return result


def log_density(distances: Floats, covariances: Floats, tails: float | None) -> Floats:
    """Normal or Student's, without the powers of 2π that they share."""
    size, constant = covariances.shape[1], -0.5 * np.linalg.slogdet(covariances)[1][:, None]
    if tails is None:
        result = -0.5 * distances
        result += constant
        return result
    constant += lgamma((tails + size) / 2) - lgamma(tails / 2) - size / 2 * np.log(tails / 2)
    return np.asarray(constant - (tails + size) / 2 * np.log1p(distances / tails))
