"""EM for the column mixture (ours). Every tilt is shrunk, so a column that no type changes adds no noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from unseen.arrays import Flags, Floats, Ints
from unseen.factors.shrinkage import log_chances, logistic_step, shares_only, shrunk_ratios, sparse_solve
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

    forecast: Forecast
    subject: Ints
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
        rows = chosen[self.subject]
        subject = (np.cumsum(chosen) - 1)[self.subject[rows]]
        return Problem(
            self.forecast.of_rows(rows), subject, self.first_states[chosen], self.terms, self.common
        )

    def of_outcome(self, position: int) -> "Problem":
        """The continuous outcomes are counted first."""
        continuous, discrete = np.split(np.arange(self.n_outcomes) == position, [len(self.common.scales)])
        common = replace(
            self.common, slopes=self.common.slopes[continuous], scales=self.common.scales[continuous]
        )
        forecast = self.forecast.of_outcomes(continuous, discrete)
        return replace(self, forecast=forecast, common=common, terms=self.terms if discrete.any() else [])

    def gain(self, mixture: ColumnMixture) -> float:
        """In log-likelihood, over ``common``."""
        return mixture.log_likelihood - float(self.common.row_likelihoods(self.forecast).sum())

    def corrected(self, trust: Floats) -> "Problem":
        """With the forecast tempered, and ``common`` fitted as one type."""
        plain = replace(self, forecast=self.forecast.tempered(trust), common=Tilts.none(self.forecast, trust))
        everybody = plain._start(np.ones((self.n_subjects, 1)))
        for _ in range(COMMON_ROUNDS):
            everybody = plain._maximise(everybody, opening=False)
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
        for _ in range(rounds):
            before, mixture = mixture.posterior, self._expect(self._maximise(mixture, opening=opening))
            spread = np.abs(before - before.mean(axis=0)).mean()
            if np.abs(mixture.posterior - before).mean() <= TOLERANCE * spread or spread < TOLERANCE**2:
                break
        return mixture

    def _expect(self, mixture: ColumnMixture) -> ColumnMixture:
        joint = add_up(mixture.tilts.row_likelihoods(self.forecast), self.subject, self.n_subjects)
        joint += log_chances(self.first_states, mixture.prior)
        return replace(
            mixture, posterior=softmax(joint, axis=1), log_likelihood=logsumexp(joint, axis=1).sum()
        )

    def _maximise(self, mixture: ColumnMixture, *, opening: bool) -> ColumnMixture:
        """The opening leaves out the first state, so that types begin from how subjects move."""
        member = mixture.posterior.take(self.subject, axis=0)
        weights, factors = self._tables(mixture, member, opening=opening)
        tilts = Tilts(self.common.trust, weights, *self._regressions(mixture.tilts, member, opening=opening))
        if opening:
            prior = shares_only(self.first_states, np.log(mixture.posterior.sum(axis=0) + 1))
        else:
            prior = logistic_step(self.first_states, mixture.posterior, mixture.prior)
        return ColumnMixture(tilts, factors, prior, mixture.posterior)

    def _tables(
        self, mixture: ColumnMixture, member: Floats, *, opening: bool
    ) -> tuple[Floats, list[Floats]]:
        """Iterative scaling: each factor in turn becomes a shrunk ratio of observed to expected counts."""
        cells, weights, factors = self.forecast.cells, mixture.tilts.weights, list(mixture.factors)
        member = member.take(cells.row, axis=0)
        observed = add_up(member, cells.entry, len(weights))
        exposure = cells.chances.T @ (member / (cells.chances @ weights))
        for t, term in enumerate(self.terms[:N_OPENING_TERMS] if opening else self.terms):
            seen = add_up(observed, term.group, len(term.outcome))
            expected = add_up(weights * exposure, term.group, len(term.outcome))
            common, own = factors[t][:, :1], factors[t][:, 1:]
            old = common * own
            expected /= old
            if opening:
                own = (seen + OPENING_COUNT) / (expected * common + OPENING_COUNT)
            else:
                if member.shape[1] > 1:
                    own = shrunk_ratios(seen, expected * common, term.outcome)
                totals = seen.sum(axis=1, keepdims=True), (expected * own).sum(axis=1, keepdims=True)
                common = shrunk_ratios(*totals, term.outcome)
            factors[t], weights = np.hstack([common, own]), weights * (common * own / old)[term.group]
        return weights, factors

    def _regressions(self, tilts: Tilts, member: Floats, *, opening: bool) -> tuple[Floats, Floats]:
        """Weighted least squares for each outcome and type; then the same shrinkage for its log scale."""
        forecast, common, solve = self.forecast, self.common, _ridge if opening else sparse_solve
        if not len(forecast.scores):
            return tilts.slopes, tilts.scales
        design, across = forecast.design, forecast.design.transpose(0, 2, 1)
        weight = forecast.observed[:, None] * member.T.copy()
        grams = np.stack([(design * weight[:, [k]]) @ across for k in range(member.shape[1])], axis=1)
        sums, variance = (weight * common.residuals(forecast)) @ across, tilts.scales[:, :, None] ** 2
        slopes = common.slopes + solve(grams / variance[..., None], sums / variance)
        count = weight.sum(axis=2)
        squares = (weight * replace(tilts, slopes=slopes).residuals(forecast) ** 2).sum(axis=2)
        log_ratio = 0.5 * np.log((squares / common.scales**2 + 1) / (count + 1))
        # A log standard deviation has an information of two for each observation.
        shrunk = solve(2 * count[:, :, None, None], (2 * count * log_ratio)[:, :, None])[:, :, 0]
        return slopes, (common.scales * np.exp(shrunk)).clip(MIN_SCALE)


def choose_trust(problem: Problem, held_out: Forecast) -> Floats:
    """Per discrete outcome, the least λ that predicts held-out steps within a standard error of the best.

    A network that has learned its training steps by heart leaves less of the types in them.
    """
    n_outcomes, scores, outcome = len(problem.common.trust), [], held_out.cells.outcome
    if not n_outcomes:
        return problem.common.trust
    none, every = np.zeros(len(problem.common.scales), dtype=bool), np.ones(n_outcomes, dtype=bool)
    tables_only = replace(problem, forecast=problem.forecast.of_outcomes(none, every))
    for trust in np.outer(TRUSTS, np.ones(n_outcomes)):
        weights, cells = tables_only.corrected(trust).common.weights, held_out.cells.tempered(trust)
        scores.append(cells.log_likelihoods(weights))
    by_cell = np.hstack(scores)
    best = add_up(by_cell, outcome, n_outcomes).argmax(axis=1)
    loss = by_cell[np.arange(len(outcome)), best[outcome], None] - by_cell
    is_near = add_up(loss, outcome, n_outcomes) <= np.sqrt(add_up(loss**2, outcome, n_outcomes))
    return np.asarray(TRUSTS[is_near.argmax(axis=1)])


def _ridge(information: Floats, score: Floats) -> Floats:
    return np.linalg.solve(information + OPENING_COUNT * np.eye(score.shape[-1]), score[..., None])[..., 0]
