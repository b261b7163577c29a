"""A log as the arrays that EM works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.encoding import Encoder, centre_and_scale
from unseen.evaluation.form import Form
from unseen.evaluation.regression import Block, chunks, cross_product, solve_linear, total_by
from unseen.evaluation.views import END, ViewForm, recorded, view_values
from unseen.transitions import Transitions

MOST_PATTERNS = 30


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a categorical model conditions on: a design, and the cells if the state is a small table."""

    block: Block
    cell: Ints | None = None
    n_cells: int = 0

    def linear(self, size: int) -> "Inputs":
        """Without the non-linear terms, which follow the first ``size`` features."""
        return self if size == len(self.block.values) else Inputs(Block(self.block.values[:size]))


@dataclass(frozen=True, eq=False)
class Vector:
    """A view's continuous part, stacked under its design."""

    block: Block
    size: int
    """How many rows of the block are the design; the targets follow."""
    complete: Floats
    """One where every target is present."""
    patterns: list[tuple[Ints, Ints]]
    """The common ways of being partly present: (targets present, rows)."""

    @cached_property
    def partial_blocks(self) -> list[Block]:
        """The rows of each pattern."""
        return [Block(self.block.values.take(rows, axis=1)) for _, rows in self.patterns]


@dataclass(frozen=True, eq=False)
class View:
    vector: Vector | None
    inputs: Inputs
    category: Ints | None
    n_categories: int


@dataclass(frozen=True, eq=False)
class Sample:
    inputs: Inputs
    record: Ints
    n_actions: int
    views: tuple[View, ...]
    subject: Ints
    baseline: Inputs
    """Each subject's first state."""
    error_inputs: Inputs | None
    """What the error rates depend on; None if they are constant."""

    @property
    def design(self) -> Floats:
        return self.inputs.block.values

    @property
    def n_subjects(self) -> int:
        return int(self.baseline.block.values.shape[1])

    def by_subject(self, values: Floats) -> Floats:
        """Sum each row of ``values`` over every subject's transitions."""
        return np.stack([total_by(self.subject, row, self.n_subjects) for row in values])


@dataclass(frozen=True, eq=False)
class Layout:
    """What is learned from the training rows before EM: scales, and each view's pooled trend in the state.

    EM models what the trend leaves, on a unit scale, so its penalties and floors ignore the columns' units.
    """

    form: Form
    encoder: Encoder
    trends: tuple[Floats, ...]
    """Per view, the matrix that takes [design; targets] to the scaled residuals."""
    scales: tuple[Floats, ...]

    @classmethod
    def fit(cls, form: Form, log: Transitions) -> "Layout":
        encoder = Encoder.fit(form.state, log.state)
        trends, scales = [], []
        for view in form.views:
            scale = np.array([centre_and_scale(row) for row in view.targets(log)]).reshape(-1, 2)
            stacked, size, present = _stack(encoder, view, scale, log)
            complete = _complete(present)
            grams = cross_product(stacked, complete, stacked)[None]
            coefficients, scatter = solve_linear(grams, size, ridge=1e-5)
            spread = np.sqrt(np.maximum(np.diag(scatter[0]) / max(complete.sum(), 1), 1e-10))
            trends.append(np.hstack([-coefficients[0], np.eye(len(scale))]) / spread[:, None])
            scales.append(scale)
        return cls(form, encoder, tuple(trends), tuple(scales))

    def sample(self, log: Transitions) -> Sample:
        form = self.form
        vectors: list[Vector | None] = []
        for view, trend, scale in zip(form.views, self.trends, self.scales, strict=True):
            if not view.continuous:
                vectors.append(None)
                continue
            stacked, size, present = _stack(self.encoder, view, scale, log)
            for rows in chunks(len(log)):
                stacked[size:, rows] = (trend @ stacked[:, rows]) * present[:, rows]
            vectors.append(Vector(Block(stacked), size, _complete(present), _patterns(present)))
        design = vectors[0].block.values[: form.state.size] if vectors[0] else self.encoder.design(log.state)
        inputs = self.inputs(log.state, design)
        first = log.initial_state.iloc[np.searchsorted(log.initial_subject, np.arange(log.n_subjects))]
        views = tuple(
            View(vector, inputs, view.category(log) if view.cells else None, len(view.cells))
            for view, vector in zip(form.views, vectors, strict=True)
        )
        record = recorded(log)
        error_inputs = inputs.linear(form.state.n_linear) if form.state_errors else None
        return Sample(inputs, record, log.n_actions, views, log.subject, self.baseline(first), error_inputs)

    def inputs(self, states: pd.DataFrame, design: Floats) -> Inputs:
        cells = self.form.state.cells
        return Inputs(Block(design), self.encoder.cells(states) if cells else None, len(cells))

    def baseline(self, states: pd.DataFrame) -> Inputs:
        return Inputs(Block(self.encoder.design(states)[: self.form.state.n_linear]))


def _stack(encoder: Encoder, view: ViewForm, scale: Floats, log: Transitions) -> tuple[Floats, int, Flags]:
    """[design; the view's category; its standardised targets], the rows before the targets, and presence."""
    conditions = any(column.name != END for column in view.discrete)
    indicators = view.indicators(log) if conditions else np.empty((0, len(log)))
    size = encoder.form.size + len(indicators)
    stacked = encoder.design(log.state, spare=len(indicators) + len(scale))
    stacked[encoder.form.size : size] = indicators
    present = np.empty((len(scale), len(log)), dtype=bool)
    for i, (name, (centre, spread)) in enumerate(zip(view.continuous, scale, strict=True)):
        values = view_values(log, name).to_numpy(dtype=float)
        present[i] = ~np.isnan(values)
        stacked[size + i] = np.where(present[i], (values - centre) / spread, 0.0)
    return stacked, size, present


def _complete(present: Flags) -> Floats:
    return np.asarray(present.all(axis=0), dtype=float)


def _patterns(present: Flags) -> list[tuple[Ints, Ints]]:
    partial = np.flatnonzero(present.any(axis=0) & ~present.all(axis=0))
    if not len(partial):
        return []
    kinds, which, counts = np.unique(present[:, partial].T, axis=0, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:MOST_PATTERNS]
    return [(np.flatnonzero(kinds[i]), partial[which.ravel() == i]) for i in common]
