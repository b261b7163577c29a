"""The mixture's models of a category, given the state and a group: a type, an action, or both."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.logistic import Softmax, fit_softmax
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.learners.user import OnHalves
from unseen.evaluation.mixture.sample import Covariates
from unseen.evaluation.numerics import one_hot, totals_by

PSEUDO_COUNT = 0.5
"""Half a row is spread over each cell's categories, so that none is impossible."""


class CategoryModel(ABC):
    @abstractmethod
    def by_unit(self, given: Covariates | None) -> tuple[Floats, Ints | slice]:
        """Probabilities (groups, categories, units), and each row's unit: its cell, or the row itself."""

    def probabilities(self, given: Covariates | None) -> Floats:
        """(groups, categories, rows); one row stands for all when nothing is conditioned on."""
        return _per_row(*self.by_unit(given))

    def log_probabilities(self, given: Covariates | None) -> Floats:
        table, unit = self.by_unit(given)
        return _per_row(np.log(table), unit)

    def log_likelihood(self, given: Covariates | None, category: Ints) -> Floats:
        """log P(the observed category), as (groups, rows)."""
        return _at(self.log_probabilities(given), category, np.arange(len(category)))


@dataclass(frozen=True, eq=False)
class CategoryTable(CategoryModel):
    """Smoothed counts, for each cell of a tabular state, or for all states together."""

    table: Floats

    @classmethod
    def from_counts(cls, counts: Floats) -> "CategoryTable":
        smoothed = counts + PSEUDO_COUNT / counts.shape[1]
        return cls(smoothed / smoothed.sum(axis=1, keepdims=True))

    def by_unit(self, given: Covariates | None) -> tuple[Floats, Ints | slice]:
        return self.table, slice(None) if given is None or given.cell is None else given.cell

    def log_likelihood(self, given: Covariates | None, category: Ints) -> Floats:
        return _at(np.log(self.table), category, 0 if given is None or given.cell is None else given.cell)


@dataclass(frozen=True, eq=False)
class CategoryLogistic(CategoryModel):
    softmax: Softmax

    def by_unit(self, given: Covariates | None) -> tuple[Floats, Ints | slice]:
        assert given is not None
        return self.softmax.at(given.design)[0], slice(None)

    def log_probabilities(self, given: Covariates | None) -> Floats:
        assert given is not None
        return self.softmax.at(given.design)[1]


@dataclass(frozen=True, eq=False)
class CategoryLearned(CategoryModel):
    """A user's classifier for each group."""

    predictors: list[Predictor]

    @classmethod
    def fit(cls, learner: Learner, given: Covariates, counts: Floats, subject: Ints) -> "CategoryLearned":
        design = given.for_learner or given.design
        return cls(
            [OnHalves(learner, subject).fit(design, group, np.ones(group.shape[1])) for group in counts]
        )

    def by_unit(self, given: Covariates | None) -> tuple[Floats, Ints | slice]:
        assert given is not None
        return np.stack(
            [predictor.predict(given.for_learner or given.design) for predictor in self.predictors]
        ), slice(None)


def fit_hidden_category(
    given: Covariates, counts: Floats, previous: CategoryModel | None, varying: tuple[int, ...] | None = None
) -> CategoryModel:
    """From (groups, categories, rows) expected counts."""
    if given.cell is None:
        start = previous.softmax if isinstance(previous, CategoryLogistic) else None
        return CategoryLogistic(fit_softmax(given.design, counts, start, varying))
    return CategoryTable.from_counts(
        np.stack([totals_by(given.cell, group, given.n_cells) for group in counts])
    )


def fit_observed_category(
    given: Covariates | None,
    category: Ints,
    n_categories: int,
    weights: Floats,
    previous: CategoryModel | None,
    varying: tuple[int, ...] | None = None,
) -> CategoryModel:
    """From an observed category and (groups, rows) weights. Without covariates, one table for all states."""
    if given is None:
        return CategoryTable.from_counts(totals_by(category, weights, n_categories)[:, :, None])
    if given.cell is None:
        return fit_hidden_category(
            given, weights[:, None, :] * one_hot(category, n_categories), previous, varying
        )
    counts = totals_by(category * given.n_cells + given.cell, weights, n_categories * given.n_cells)
    return CategoryTable.from_counts(counts.reshape(len(weights), n_categories, given.n_cells))


def _per_row(table: Floats, unit: Ints | slice) -> Floats:
    return table if isinstance(unit, slice) else table.take(unit, axis=2)


def _at(table: Floats, category: Ints, unit: Ints | int) -> Floats:
    """``table[:, category, unit]``, kept feature-major."""
    return np.asarray(table.reshape(len(table), -1).take(category * table.shape[2] + unit, axis=1))
