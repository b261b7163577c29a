"""EM for the column mixture (ours). Every tilt is shrunk, so a column that no type changes adds no noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.factors.shrinkage import (
    log_chances,
    log_total,
    logistic_step,
    shares_only,
    shrunk_ratios,
    sparse_solve,
)
from unseen.factors.tilt_sums import SubjectSums, to_residual
from unseen.factors.tilts import Forecast, Tables, Tilts, add_up

TERMS = (("move",), ("level",), ("move", "action"), ("before", "level"), ("before", "action", "level"))
"""A weight is the product of one factor for each of these groupings of its table, from coarse to fine."""
N_OPENING_TERMS = 3
"""A random start opens with the coarse terms alone: in the fine ones, noise outgrows a rare type."""
OPENING_COUNT = 10.0
"""The opening's fixed prior count. Empirical Bayes would shrink a random start to nothing."""
OPENING_ROUNDS, MAX_ROUNDS, COMMON_ROUNDS = 25, 60, 10
"""The most rounds of EM: from a random start, to the end, and for one type."""
TOLERANCE = 3e-3
"""EM stops when a round moves the subjects' probabilities by less than this share of their spread."""
TRUSTS = np.linspace(0, 1, 5)
"""The values of λ to choose from."""
MIN_SCALE = 0.3
"""So that a type cannot close in on a value that repeats."""


@dataclass(frozen=True, eq=False)
class Term:
    group: Ints
    """Per entry."""
    outcome: Ints
    """Per group."""


def terms_of(tables: Tables) -> list[Term]:
    entries, terms = tables.entries(), []
    for keys in TERMS if len(entries) else ():
        grouped = entries.groupby(["outcome", *keys], dropna=False)
        terms.append(Term(grouped.ngroup().to_numpy(), grouped["outcome"].first().to_numpy(dtype=np.int64)))
    return terms


@dataclass(frozen=True, eq=False)
class ColumnMixture:
    tilts: Tilts
    factors: list[Floats]
    """Per term: (groups, 1 + types). The first column is common to all types."""
    prior: Floats
    """The regression of the type on the first state."""
    posterior: Floats
    log_likelihood: float = -np.inf


@dataclass(frozen=True, eq=False)
class Problem:
    """Steps to fit, of subjects numbered by the rows of ``first_states``."""

    sums: SubjectSums
    first_states: Floats
    terms: list[Term]
    common: Tilts
    """What is wrong with the forecast for everybody. The types are shrunk towards it."""

    @property
    def n_subjects(self) -> int:
        return len(self.first_states)

    @property
    def n_outcomes(self) -> int:
        return len(self.common.scales) + len(self.common.trust)

    def of_subjects(self, chosen: Flags) -> "Problem":
        return replace(self, sums=self.sums.of_subjects(chosen), first_states=self.first_states[chosen])

    def of_outcome(self, position: int) -> "Problem":
        """The continuous outcomes are counted first."""
        continuous, discrete = np.split(np.arange(self.n_outcomes) == position, [len(self.common.scales)])
        common = replace(
            self.common, slopes=self.common.slopes[continuous], scales=self.common.scales[continuous]
        )
        sums = self.sums.of_outcomes(continuous, discrete)
        return replace(self, sums=sums, common=common, terms=self.terms if discrete.any() else [])

    def gain(self, mixture: ColumnMixture) -> float:
        """In log-likelihood, over ``common``."""
        common = self.sums.likelihoods(self.common, self._normalisers(self.common))
        return mixture.log_likelihood - float(common.sum())

    @classmethod
    def corrected(cls, sums: SubjectSums, first_states: Floats, terms: list[Term], trust: Floats) -> Self:
        """With the forecast tempered, and ``common`` fitted as one type."""
        none = Tilts.none(trust, sums.cells.chances.shape[1], sums.products.shape[1], sums.n_regressors)
        plain = cls(sums.tempered(trust), first_states, terms, none)
        everybody = plain._start(np.ones((plain.n_subjects, 1)))
        for _ in range(COMMON_ROUNDS):
            everybody = plain._maximise(everybody, plain._normalisers(everybody.tilts), opening=False)
        return replace(plain, common=everybody.tilts)

    def open(self, n_types: int, rng: np.random.Generator) -> ColumnMixture:
        """The first rounds of EM, from random types."""
        start = self._start(rng.dirichlet(np.ones(n_types), self.n_subjects))
        return self._iterate(start, OPENING_ROUNDS, opening=True)

    def fit(self, posterior: Floats, rounds: int = MAX_ROUNDS) -> ColumnMixture:
        return self._iterate(self._start(posterior), rounds, opening=False)

    def go_on(self, mixture: ColumnMixture) -> ColumnMixture:
        return self._iterate(mixture, MAX_ROUNDS, opening=False)

    def _start(self, posterior: Floats) -> ColumnMixture:
        n_types = posterior.shape[1]
        factors = [np.ones((len(term.outcome), 1 + n_types)) for term in self.terms]
        prior = shares_only(self.first_states, np.log(posterior.sum(axis=0) + 1))
        return ColumnMixture(self.common.take(np.zeros(n_types, dtype=int)), factors, prior, posterior)

    def _iterate(self, mixture: ColumnMixture, rounds: int, *, opening: bool) -> ColumnMixture:
        normalisers = self._normalisers(mixture.tilts)
        for _ in range(rounds):
            before, mixture = mixture.posterior, self._maximise(mixture, normalisers, opening=opening)
            normalisers = self._normalisers(mixture.tilts)
            mixture = self._expect(mixture, normalisers)
            spread = np.abs(before - before.mean(axis=0)).mean()
            if np.abs(mixture.posterior - before).mean() <= TOLERANCE * spread or spread < TOLERANCE**2:
                break
        return mixture

    def _normalisers(self, tilts: Tilts) -> Floats:
        """(cells, types). They are the costly part, and an E-step shares them with the M-step after it."""
        return np.asarray(self.sums.cells.chances @ tilts.weights)

    def _expect(self, mixture: ColumnMixture, normalisers: Floats) -> ColumnMixture:
        joint = self.sums.likelihoods(mixture.tilts, normalisers)
        joint += log_chances(self.first_states, mixture.prior)
        totals = log_total(joint)
        return replace(mixture, posterior=np.exp(joint - totals), log_likelihood=totals.sum())

    def _maximise(self, mixture: ColumnMixture, normalisers: Floats, *, opening: bool) -> ColumnMixture:
        """The opening leaves out the first state, so that types begin from how subjects move."""
        weights, factors = self._tables(mixture, normalisers, opening=opening)
        tilts = Tilts(self.common.trust, weights, *self._regressions(mixture, opening=opening))
        if opening:
            prior = shares_only(self.first_states, np.log(mixture.posterior.sum(axis=0) + 1))
        else:
            prior = logistic_step(self.first_states, mixture.posterior, mixture.prior)
        return ColumnMixture(tilts, factors, prior, mixture.posterior)

    def _tables(
        self, mixture: ColumnMixture, normalisers: Floats, *, opening: bool
    ) -> tuple[Floats, list[Floats]]:
        """Iterative scaling: each factor in turn becomes a shrunk ratio of observed to expected counts."""
        weights, factors = mixture.tilts.weights, list(mixture.factors)
        if not self.terms:
            return weights, factors
        observed, exposure = self.sums.counts(mixture.posterior, normalisers)
        for t, term in enumerate(self.terms[:N_OPENING_TERMS] if opening else self.terms):
            seen = add_up(observed, term.group, len(term.outcome))
            expected = add_up(weights * exposure, term.group, len(term.outcome))
            common, own = factors[t][:, :1], factors[t][:, 1:]
            old = common * own
            expected /= old
            if opening:
                own = (seen + OPENING_COUNT) / (expected * common + OPENING_COUNT)
            else:
                if weights.shape[1] > 1:
                    own = shrunk_ratios(seen, expected * common, term.outcome)
                totals = seen.sum(axis=1, keepdims=True), (expected * own).sum(axis=1, keepdims=True)
                common = shrunk_ratios(*totals, term.outcome)
            factors[t], weights = np.hstack([common, own]), weights * (common * own / old)[term.group]
        return weights, factors

    def _regressions(self, mixture: ColumnMixture, *, opening: bool) -> tuple[Floats, Floats]:
        """Weighted least squares for each outcome and type; then the same shrinkage for its log scale."""
        tilts, common, solve = mixture.tilts, self.common, _ridge if opening else sparse_solve
        if not len(tilts.scales):
            return tilts.slopes, tilts.scales
        grams, variance = self.sums.grams(mixture.posterior), tilts.scales[:, :, None] ** 2
        sums = (grams[..., :-1, :] @ to_residual(common.slopes)[..., None])[..., 0]
        slopes = common.slopes + solve(grams[..., :-1, :-1] / variance[..., None], sums / variance)
        count, residual = grams[..., 0, 0], to_residual(slopes)
        squares = np.einsum("jki,jkil,jkl->jk", residual, grams, residual)
        log_ratio = 0.5 * np.log((squares / common.scales**2 + 1) / (count + 1))
        # A log standard deviation has an information of two for each observation.
        shrunk = solve(2 * count[:, :, None, None], (2 * count * log_ratio)[:, :, None])[:, :, 0]
        return slopes, (common.scales * np.exp(shrunk)).clip(MIN_SCALE)


def choose_trust(
    sums: SubjectSums, first_states: Floats, terms: list[Term], held_out: Forecast, n_outcomes: int
) -> Floats:
    """Per discrete outcome, the least λ that predicts held-out steps within a standard error of the best.

    A network that has learned its training steps by heart leaves less of the types in them.
    """
    if not n_outcomes:
        return np.ones(0)
    scores, outcome = [], held_out.cells.outcome
    tables_only = sums.of_outcomes(
        np.zeros(len(held_out.scores), dtype=bool), np.ones(n_outcomes, dtype=bool)
    )
    for trust in np.outer(TRUSTS, np.ones(n_outcomes)):
        weights = Problem.corrected(tables_only, first_states, terms, trust).common.weights
        scores.append(held_out.cells.tempered(trust).log_likelihoods(weights))
    by_cell = np.hstack(scores)
    best = add_up(by_cell, outcome, n_outcomes).argmax(axis=1)
    loss = by_cell[np.arange(len(outcome)), best[outcome], None] - by_cell
    is_near = add_up(loss, outcome, n_outcomes) <= np.sqrt(add_up(loss**2, outcome, n_outcomes))
    return np.asarray(TRUSTS[is_near.argmax(axis=1)])


def _ridge(information: Floats, score: Floats) -> Floats:
    return np.linalg.solve(information + OPENING_COUNT * np.eye(score.shape[-1]), score[..., None])[..., 0]
