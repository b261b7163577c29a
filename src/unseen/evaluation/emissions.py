"""The parts of the hidden-class model: a category or a Gaussian vector, given the state and the class."""

from dataclasses import dataclass, field
from math import lgamma
from typing import Any

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners import CrossFitted, as_features
from unseen.evaluation.regression import Block, Softmax, chunks, fit_softmax, one_hot, solve_linear, total_by
from unseen.evaluation.sample import Inputs, Vector

PSEUDO_COUNT = 0.5
VARIANCE_FLOOR = 1e-4
"""As a share of what the state alone leaves unexplained."""


@dataclass(frozen=True, eq=False)
class Choice:
    """P(category | inputs, group): a smoothed table, a logistic model, or a user's classifiers."""

    table: Floats | None = None
    softmax: Softmax | None = None
    learned: tuple[Block, list[CrossFitted]] | None = None

    @classmethod
    def from_counts(cls, counts: Floats) -> "Choice":
        smoothed = counts + PSEUDO_COUNT / counts.shape[1]
        return cls(table=smoothed / smoothed.sum(axis=1, keepdims=True))

    @classmethod
    def fit(cls, inputs: Inputs, counts: Floats, previous: "Choice | None") -> "Choice":
        """From (groups, categories, rows) expected counts."""
        if inputs.cell is None:
            return cls(softmax=fit_softmax(inputs.block, counts, previous.softmax if previous else None))
        cell, size = inputs.cell, inputs.n_cells
        return cls.from_counts(np.array([[total_by(cell, row, size) for row in group] for group in counts]))

    @classmethod
    def fit_observed(
        cls,
        inputs: Inputs,
        category: Ints,
        n_categories: int,
        weights: Floats,
        previous: "Choice | None",
        varying: tuple[int, ...] | None = None,
    ) -> "Choice":
        """From an observed category and (groups, rows) weights."""
        if inputs.cell is None:
            counts = weights[:, None, :] * one_hot(category, n_categories)
            return cls(
                softmax=fit_softmax(inputs.block, counts, previous.softmax if previous else None, varying)
            )
        key, size = category * inputs.n_cells + inputs.cell, n_categories * inputs.n_cells
        counts = np.array([total_by(key, row, size) for row in weights])
        return cls.from_counts(counts.reshape(len(weights), n_categories, inputs.n_cells))

    @classmethod
    def learn(cls, learner: Any, inputs: Inputs, counts: Floats, seed: int) -> "Choice":
        features, ones = as_features(inputs.block.values), np.ones(counts.shape[2])
        return cls(
            learned=(inputs.block, [CrossFitted.fit(learner, features, c, ones, seed) for c in counts])
        )

    def by_unit(self, inputs: Inputs | None) -> tuple[Floats, Ints | slice]:
        """Probabilities (groups, categories, units), and each row's unit: its cell, or the row itself."""
        if self.table is not None:
            return self.table, slice(None) if inputs is None or inputs.cell is None else inputs.cell
        assert inputs is not None
        if self.softmax is not None:
            return self.softmax.predict(inputs.block)[0], slice(None)
        assert self.learned is not None
        features, training = as_features(inputs.block.values), inputs.block is self.learned[0]
        return np.stack([model.predict(features, training) for model in self.learned[1]]), slice(None)

    def probabilities(self, inputs: Inputs | None) -> Floats:
        """(groups, categories, rows); one row stands for all when nothing is conditioned on."""
        table, unit = self.by_unit(inputs)
        return table if isinstance(unit, slice) else table.take(unit, axis=2)

    def log_probabilities(self, inputs: Inputs) -> Floats:
        if self.softmax is not None:
            return self.softmax.predict(inputs.block)[1]
        table, unit = self.by_unit(inputs)
        return np.log(table) if isinstance(unit, slice) else np.log(table).take(unit, axis=2)

    def log_likelihood(self, inputs: Inputs | None, category: Ints) -> Floats:
        """log P(the observed category), as (groups, rows)."""
        if self.table is not None:
            logs = np.log(self.table)
            unit = 0 if inputs is None or inputs.cell is None else inputs.cell
        else:
            assert inputs is not None
            logs, unit = self.log_probabilities(inputs), np.arange(len(category))
        return np.asarray(logs.reshape(len(logs), -1).take(category * logs.shape[2] + unit, axis=1))


@dataclass(frozen=True, eq=False)
class Gaussian:
    """A normal vector, or Student's with heavy tails, whose mean depends on the design and the class."""

    coefficients: Floats
    """(classes, targets, design)."""
    covariances: Floats
    learned: tuple[Block, list[list[CrossFitted]]] | None = None
    """A user's regressors, per class and target. They replace ``coefficients``."""
    tails: float | None = None
    """Student's degrees of freedom."""
    _distances: dict[Block, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def fit(
        cls,
        vector: Vector,
        weights: Floats,
        varying: tuple[int, ...] | None,
        class_variance: bool,
        tails: float | None = None,
        previous: "Gaussian | None" = None,
    ) -> "Gaussian":
        """An EM step from ``previous``, or several from scratch.

        With heavy tails, rows count less the further they lie from the last fit. Where some targets are
        missing, that fit gives their expected values and spread.
        """
        size, df = len(vector.block.values) - vector.size, tails or 0.0
        model = previous if previous is not None and vector.block in previous._distances else None
        n_rounds, n_fillings = (8 if tails else 1, 12 // (8 if tails else 1)) if model is None else (1, 1)
        for _ in range(n_rounds):
            trust = weights / (tails + model.distances(vector)) if tails and model else None
            whole = vector.block.grams(vector.complete * (weights if trust is None else trust * (df + size)))
            parts = [
                block.grams(weights[:, rows] if trust is None else trust[:, rows] * (df + len(present)))
                for (present, rows), block in zip(vector.patterns, vector.partial_blocks, strict=True)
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
        absent = np.setdiff1d(np.arange(size), present, assume_unique=True)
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

    @classmethod
    def learn(
        cls, learner: Any, vector: Vector, weights: Floats, class_variance: bool, seed: int
    ) -> "Gaussian":
        features, targets = (
            as_features(vector.block.values[: vector.size]),
            vector.block.values[vector.size :],
        )
        weights = weights * vector.complete
        models = [
            [CrossFitted.fit(learner, features, target, w, seed) for target in targets] for w in weights
        ]
        left = [targets - np.array([model.predict(features, True) for model in group]) for group in models]
        scatter = np.stack([(rows * w) @ rows.T for rows, w in zip(left, weights, strict=True)])
        covariances = _covariances(scatter, weights.sum(axis=1), class_variance)
        return cls(np.zeros((len(weights), len(targets), vector.size)), covariances, (vector.block, models))

    def mean(self, vector: Vector, group: int) -> Floats:
        design = vector.block.values[: vector.size]
        if self.learned is None:
            return np.asarray(self.coefficients[group] @ design)
        features, training = as_features(design), vector.block is self.learned[0]
        return np.array([model.predict(features, training) for model in self.learned[1][group]])

    def distances(self, vector: Vector) -> Floats:
        """Squared Mahalanobis distances of the targets that are present, as (classes, rows)."""
        if vector.block not in self._distances:
            values, (classes, size, _) = vector.block.values, self.coefficients.shape
            to_residual = np.empty((classes, size, len(values)))
            to_residual[:, :, : vector.size], to_residual[:, :, vector.size :] = (
                -self.coefficients,
                np.eye(size),
            )
            if self.learned is not None:  # the stacked residuals take the place of the block
                values = np.vstack([values[vector.size :] - self.mean(vector, c) for c in range(classes)])
                to_residual = np.eye(classes * size).reshape(classes, size, -1)
            result = _distances(values, to_residual, self.covariances)
            for (present, rows), block in zip(vector.patterns, vector.partial_blocks, strict=True):
                marginal = self.covariances[:, present[:, None], present]
                part = block.values if self.learned is None else values[:, rows]
                result[:, rows] = _distances(part, to_residual[:, present], marginal)
            self._distances[vector.block] = result
        return self._distances[vector.block]

    def log_likelihood(self, vector: Vector) -> Floats:
        """The log density of the targets that are present, up to a constant, as (classes, rows)."""
        distances = self.distances(vector)
        result = log_density(distances, self.covariances, self.tails)
        result *= vector.complete
        for present, rows in vector.patterns:
            marginal = self.covariances[:, present[:, None], present]
            result[:, rows] = log_density(distances[:, rows], marginal, self.tails)
        return result


def _covariances(scatter: Floats, totals: Floats, class_variance: bool) -> Floats:
    size = scatter.shape[1]
    pooled = (scatter.sum(axis=0) + np.eye(size) * 1e-3) / (totals.sum() + 1e-3)
    if class_variance:
        covariances = (scatter + (size + 5) * pooled) / (totals[:, None, None] + size + 5)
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
