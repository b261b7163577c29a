"""Steps summed by subject, for the column mixture's EM. A type belongs to a subject, so a round of EM
needs no more of the continuous outcomes than each subject's sums of squares and products."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from unseen.arrays import Flags, Floats, Ints
from unseen.factors.tilts import Cells, Forecast, Tilts


@dataclass(frozen=True, eq=False)
class SubjectSums:
    cells: Cells
    """Their ``row`` is the subject."""
    log_density: Floats
    """Per subject, of its continuous outcomes under the forecast."""
    products: Floats
    """(subjects, continuous outcomes, pairs): the upper triangle of Σ v·vᵀ, with v = (regressors, score)."""
    n_regressors: int

    @classmethod
    def of(cls, forecast: Forecast, subject: Ints, n_subjects: int) -> Self:
        n_outcomes, n_regressors, _ = forecast.design.shape
        first, second = np.triu_indices(n_regressors + 1)
        by_subject, products = _summing(subject, n_subjects), np.empty((n_subjects, n_outcomes, len(first)))
        for j in range(n_outcomes):
            values = (np.vstack([forecast.design[j], forecast.scores[j]]) * forecast.observed[j]).T
            products[:, j] = by_subject @ (values[:, first] * values[:, second])
        return cls(
            forecast.cells.renumbered(subject), by_subject @ forecast.log_density, products, n_regressors
        )

    def tempered(self, trust: Floats) -> "SubjectSums":
        return SubjectSums(self.cells.tempered(trust), self.log_density, self.products, self.n_regressors)

    def of_outcomes(self, continuous: Flags, discrete: Flags) -> "SubjectSums":
        """Its likelihoods then lack a constant."""
        cells, products = self.cells.take(discrete[self.cells.outcome]), self.products.compress(continuous, 1)
        return SubjectSums(cells, self.log_density, products, self.n_regressors)

    def of_subjects(self, chosen: Flags) -> "SubjectSums":
        cells = self.cells.take(chosen[self.cells.row]).renumbered(np.cumsum(chosen) - 1)
        return SubjectSums(cells, self.log_density[chosen], self.products[chosen], self.n_regressors)

    def grams(self, posterior: Floats) -> Floats:
        """(continuous outcomes, types, v, v): the sums, with subjects weighted by their type's chance."""
        n_subjects, n_outcomes, n_pairs = self.products.shape
        sums = (posterior.T @ self.products.reshape(n_subjects, -1)).reshape(-1, n_outcomes, n_pairs)
        first, second = self._pairs
        grams = np.empty((n_outcomes, len(sums), self.n_regressors + 1, self.n_regressors + 1))
        grams[..., first, second] = grams[..., second, first] = sums.swapaxes(0, 1)
        return grams

    def counts(self, posterior: Floats, normalisers: Floats) -> tuple[Floats, Floats]:
        """Per entry and type: how often it happened, and how often it would at a weight of one."""
        member = posterior.take(self.cells.row, axis=0)
        return self._happened.T @ posterior, self.cells.chances.T @ (member / normalisers)

    def likelihoods(self, tilts: Tilts, normalisers: Floats) -> Floats:
        """`Tilts.row_likelihoods`, summed by subject. ``normalisers`` are the cells' under these tilts."""
        total = self._untilted[:, None] + self._happened @ np.log(tilts.weights)
        total -= self._by_subject @ np.log(normalisers)
        # A row adds (score² − (residual / σ)²) / 2 − log σ, which is a quadratic form in v.
        first, second = self._pairs
        scaled = to_residual(tilts.slopes) / tilts.scales[..., None]
        form = np.where(first == second, -0.5, -1.0) * scaled[..., first] * scaled[..., second]
        form[..., -1] += 0.5
        form[..., 0] -= np.log(tilts.scales)
        by_type = form.swapaxes(0, 1).reshape(total.shape[1], -1)
        return np.asarray(total + self.products.reshape(len(total), -1) @ by_type.T)

    @cached_property
    def _pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(self.n_regressors + 1)

    @cached_property
    def _by_subject(self) -> sparse.csr_array:
        return _summing(self.cells.row, len(self.log_density))

    @cached_property
    def _happened(self) -> sparse.csr_array:
        """(subjects, entries): counts."""
        return self._by_subject @ _summing(self.cells.entry, self.cells.chances.shape[1]).T

    @cached_property
    def _untilted(self) -> Floats:
        return np.asarray(self.log_density + self._by_subject @ self.cells.log_chance)


def to_residual(slopes: Floats) -> Floats:
    """The vectors whose product with v is the score less its regression."""
    return np.concatenate([-slopes, np.ones_like(slopes[..., :1])], axis=-1)


def _summing(group: Ints, n_groups: int) -> sparse.csr_array:
    """The matrix that adds up rows by their group."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (n_groups, len(group)))
