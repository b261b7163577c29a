"""A log as the arrays that EM works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import PlainEncoder, StateEncoder
from unseen.evaluation.learners.linear import NUMERICAL_RIDGE, solve_linear
from unseen.evaluation.logs import recorded
from unseen.evaluation.mixture.structure import LogFeatures
from unseen.evaluation.mixture.views import END, ViewColumns
from unseen.evaluation.numerics import (
    FeatureMatrix,
    centre_and_scale,
    chunks,
    cross_product,
    totals_by,
)

MOST_PATTERNS = 30
"""Each way of being partly missing costs a solve per step. In rarer ones the view counts as missing."""
LEAST_VARIANCE = 1e-10
"""Of a standardised target, once the trend is out: keeps one that the state fixes from dividing by zero."""


@dataclass(frozen=True, eq=False)
class Covariates:
    """What a categorical model conditions on: a design, and the cells if the state is a small table."""

    design: FeatureMatrix
    cell: Ints | None = None
    n_cells: int = 0
    for_learner: FeatureMatrix | None = None
    """Every column, where the design leaves some out."""

    def linear(self, size: int) -> "Covariates":
        """Without the non-linear terms, which follow the first ``size`` features."""
        return (
            self if size == len(self.design.values) else Covariates(FeatureMatrix(self.design.values[:size]))
        )


@dataclass(frozen=True, eq=False)
class ContinuousPart:
    """A view's continuous part, stacked under its design."""

    stacked: FeatureMatrix
    size: int
    """How many rows of the stack are the design; the targets follow."""
    complete: Floats
    """One where every target is present."""
    patterns: list[tuple[Ints, Ints]]
    """The common ways of being partly present: (targets present, rows)."""
    for_learner: FeatureMatrix | None = None
    """As `Covariates.for_learner`."""

    @property
    def targets(self) -> Floats:
        return self.stacked.values[self.size :]

    @cached_property
    def design(self) -> FeatureMatrix:
        return FeatureMatrix(self.stacked.values[: self.size])

    @cached_property
    def by_pattern(self) -> list[FeatureMatrix]:
        """The stack's rows of each pattern."""
        return [FeatureMatrix(self.stacked.values.take(rows, axis=1)) for _, rows in self.patterns]


@dataclass(frozen=True, eq=False)
class ViewData:
    vector: ContinuousPart | None
    covariates: Covariates
    category: Ints | None
    n_categories: int
    shown: Floats | float = 1.0
    """One where a row shows its category, and zero where it does not."""


@dataclass(frozen=True, eq=False)
class EMSample:
    covariates: Covariates
    record: Ints
    n_actions: int
    views: tuple[ViewData, ...]
    subject: Ints
    baseline: Covariates
    """Each subject's first state."""
    error_covariates: Covariates | None
    """What the error rates depend on; None if they are constant."""

    @property
    def design(self) -> Floats:
        return self.covariates.design.values

    @property
    def n_subjects(self) -> int:
        return int(self.baseline.design.values.shape[1])

    def by_subject(self, values: Floats) -> Floats:
        """Sum each row of ``values`` over every subject's transitions."""
        return totals_by(self.subject, values, self.n_subjects)


@dataclass(frozen=True, eq=False)
class SampleScaling:
    """What is learned from the training rows before EM: scales, and each view's pooled trend in the state.

    EM models what the trend leaves, on a unit scale, so its penalties and floors ignore the columns' units.
    """

    features: LogFeatures
    encoder: StateEncoder
    trends: tuple[Floats, ...]
    """Per view, the matrix that takes [design; targets] to the scaled residuals."""
    scales: tuple[Floats, ...]
    plain: PlainEncoder | None

    @classmethod
    def fit(cls, features: LogFeatures, log: FollowedLog) -> "SampleScaling":
        encoder = StateEncoder.fit(features.state, log.state)
        trends, scales = [], []
        for view in features.views:
            scale = np.array([centre_and_scale(row) for row in view.targets(log)]).reshape(-1, 2)
            stacked, size, present = _stack(encoder, view, scale, log)
            complete = _complete(present)
            grams = cross_product(stacked, complete, stacked)[None]
            coefficients, scatter = solve_linear(grams, size, ridge=NUMERICAL_RIDGE)
            spread = np.sqrt(np.maximum(np.diag(scatter[0]) / max(complete.sum(), 1), LEAST_VARIANCE))
            trends.append(np.hstack([-coefficients[0], np.eye(len(scale))]) / spread[:, None])
            scales.append(scale)
        plain = PlainEncoder.fit(features.unscreened, log.state) if features.unscreened else None
        return cls(features, encoder, tuple(trends), tuple(scales), plain)

    def sample(self, log: FollowedLog, state_errors: bool = False) -> EMSample:
        features = self.features
        vectors: list[ContinuousPart | None] = []
        for view, trend, scale in zip(features.views, self.trends, self.scales, strict=True):
            if not view.continuous:
                vectors.append(None)
                continue
            stacked, size, present = _stack(self.encoder, view, scale, log)
            for rows in chunks(len(log)):
                stacked[size:, rows] = (trend @ stacked[:, rows]) * present[:, rows]
            category = stacked[features.state.size : size]
            every = FeatureMatrix(np.vstack([self.plain.design(log.state), category])) if self.plain else None
            vectors.append(
                ContinuousPart(FeatureMatrix(stacked), size, _complete(present), _patterns(present), every)
            )
        design = (
            vectors[0].stacked.values[: features.state.size] if vectors[0] else self.encoder.design(log.state)
        )
        covariates = self.covariates(log.state, design)
        first = log.initial_state.iloc[np.searchsorted(log.initial_subject, np.arange(log.n_subjects))]
        views = tuple(
            ViewData(
                vector,
                covariates,
                view.category(log) if view.cells else None,
                len(view.cells),
                _shown(view, log),
            )
            for view, vector in zip(features.views, vectors, strict=True)
        )
        record = recorded(log)
        error_covariates = covariates.linear(features.state.n_linear) if state_errors else None
        return EMSample(
            covariates, record, log.n_actions, views, log.subject, self.baseline(first), error_covariates
        )

    def covariates(self, states: pd.DataFrame, design: Floats) -> Covariates:
        cells = self.features.state.cells
        every = FeatureMatrix(self.plain.design(states)) if self.plain else None
        return Covariates(
            FeatureMatrix(design), self.encoder.cells(states) if cells else None, len(cells), every
        )

    def baseline(self, states: pd.DataFrame) -> Covariates:
        return Covariates(FeatureMatrix(self.encoder.design(states)[: self.features.state.n_linear]))


def _stack(
    encoder: StateEncoder, view: ViewColumns, scale: Floats, log: FollowedLog
) -> tuple[Floats, int, Flags]:
    """[design; the view's category; its standardised targets], the rows before the targets, and presence."""
    conditions = any(column.name != END for column in view.discrete)
    indicators = view.indicators(log) if conditions else np.empty((0, len(log)))
    size = encoder.features.size + len(indicators)
    stacked = encoder.design(log.state, spare=len(indicators) + len(scale))
    stacked[encoder.features.size : size] = indicators
    present = np.empty((len(scale), len(log)), dtype=bool)
    for i, (name, (centre, spread)) in enumerate(zip(view.continuous, scale, strict=True)):
        values = view.numbers(log, name)
        present[i] = ~np.isnan(values)
        stacked[size + i] = np.where(present[i], (values - centre) / spread, 0.0)
    return stacked, size, present


def _shown(view: ViewColumns, log: FollowedLog) -> Floats | float:
    return 1.0 if (shown := view.shows_category(log)).all() else shown * 1.0


def _complete(present: Flags) -> Floats:
    return np.asarray(present.all(axis=0), dtype=float)


def _patterns(present: Flags) -> list[tuple[Ints, Ints]]:
    partial = np.flatnonzero(present.any(axis=0) & ~present.all(axis=0))
    if not len(partial):
        return []
    kinds, which, counts = np.unique(present[:, partial].T, axis=0, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:MOST_PATTERNS]
    return [(np.flatnonzero(kinds[i]), partial[which.ravel() == i]) for i in common]
