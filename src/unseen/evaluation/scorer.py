"""From a fold's Q and density ratio to sums per held-out subject, which `inference` pools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.em_influence import EMInfluence
from unseen.evaluation.estimators import (
    Nuisances,
    importance_returns,
    leaked_bias,
    lure_correction,
    proxy_correction,
    still_observed,
)
from unseen.evaluation.regression import one_hot, total_by
from unseen.evaluation.settings import HIDDEN_ACTION
from unseen.evaluation.split import TEST, TRAIN, Split, Weighting
from unseen.evaluation.target import Solution, Target
from unseen.evaluation.values import LinearQ
from unseen.evaluation.views import recorded, rewards, uses_proxies
from unseen.transitions import Transitions

GIVEN = 2


@dataclass(frozen=True, eq=False)
class Score:
    """Sums per type and held-out subject. The value is Σ start / episodes + Σ correction / rows + offset."""

    policy: str
    estimator: str
    start: Floats
    correction: Floats
    through_em: Floats
    """Influence through EM, in the units of ``correction``: one row per type, then one for all together."""
    offset: float = 0.0
    by_record: Floats | None = None
    """(types, recorded, true) sums of the weighted residuals, for the error rates' own uncertainty."""
    ends: Floats | None = None
    """(types, 2, rows): what ends are expected to add to each row's correction, and what they did."""


@dataclass(frozen=True, eq=False)
class Overlap:
    policy: str
    estimators: tuple[str, ...]
    weights: Floats
    """Per held-out row."""
    unsupported: tuple[float, float]
    added_penalty: float
    bounded_rows: float
    by_type: Floats | None = None
    """(types, 2): each type's sum of squared weights, and its rows. None with a single type."""


class Scorer:
    """Turns solutions into scores, on one fold."""

    def __init__(self, split: Split, gamma: float, given: pd.DataFrame | None = None) -> None:
        self.split, self.gamma, self.given = split, gamma, given
        self._through_em = EMInfluence(split)

    def solve(
        self, target: Target, weighting: Weighting, latent_type: int, learner: object = None
    ) -> Solution:
        shares = None if self.given is None else self._priors(len(weighting.chances))[GIVEN][latent_type]
        return Solution(target, weighting, latent_type, shares, learner)

    def _priors(self, n_types: int) -> dict[int, Floats]:
        """P(type | initial state) for the held-out episodes and for the given states."""
        assert self.given is not None
        frames = {TEST: self.split.logs.test.initial_state, GIVEN: self.given}
        if n_types == 1:
            return {key: np.ones((1, len(frame))) for key, frame in frames.items()}
        prior = self.split.model.prior
        assert prior is not None
        return {
            key: prior.probabilities(self.split.layout.baseline(frame))[0] for key, frame in frames.items()
        }

    def start_sums(self, types: Floats, latent_type: int, values: Callable[[int], Floats]) -> Floats:
        """Per held-out subject, the type's probability times the start's value, summed over episodes."""
        log = self.split.logs.test
        terms = types[latent_type, log.initial_subject] * values(TEST)
        if self.given is not None:  # only the doubt about the types is left to vary between subjects
            priors = self._priors(len(types))
            terms += np.mean(priors[GIVEN][latent_type] * values(GIVEN)) - priors[TEST][latent_type] * values(
                TEST
            )
        return total_by(log.initial_subject, terms, log.n_subjects)

    def _row_sums(self, values: Floats) -> Floats:
        return total_by(self.split.logs.test.subject, values, self.split.logs.test.n_subjects)

    def _rows(self, estimator: str, solution: Solution, side: int, at: Nuisances | None = None) -> Floats:
        """The correction on each row, given the solution's type: per action for `posterior`."""
        at, split, latent_type = at or solution.nuisances(side), self.split, solution.latent_type
        if estimator == "lure":
            record, trace = split.record_bridges[side], split.bridge(side, 1, latent_type).values
            if uses_proxies(split.logs.test):
                rows = proxy_correction(at, record, trace)[None]
            else:
                rows = lure_correction(at, record, split.bridge(side, 0, latent_type).values, trace)[None]
        elif (unmixing := solution.weighting.unmixing) is not None:
            bridge = np.linalg.inv(unmixing[latent_type].error_rates).T[:, recorded(split.logs[side])]
            rows = (bridge * at.weighted_residual).sum(axis=0)[None]
        else:
            rows = at.weighted_residual
        return rows / (1 - self.gamma)

    def _terms(self, estimator: str, solution: Solution, at: Nuisances | None = None) -> Floats:
        """The held-out rows' corrections, weighted by the solution's type."""
        rows, weighting, i = (
            self._rows(estimator, solution, TEST, at),
            solution.weighting,
            solution.latent_type,
        )
        if len(rows) > 1:
            return np.asarray((weighting.weights.test[i] * rows).sum(axis=0))
        return np.asarray(weighting.types.test[i, self.split.logs.test.subject] * rows[0])

    def _ends(self, estimator: str, solution: Solution) -> Floats:
        at, risk = solution.nuisances(TEST), self.split.end_risk
        assert risk is not None
        zero = np.zeros_like(at.q)
        per_unit = self._terms(
            estimator, solution, Nuisances(at.density_ratio, zero, zero, zero[0], zero[0] + 1)
        )
        return per_unit * risk.spread((solution.target.steps.test.policy_now * at.q).sum(axis=0), self.gamma)

    def _leak(self, solution: Solution) -> list[Floats]:
        """Per side, values (actions, rows) whose posterior mean is the error that `lure` takes from the
        learned error matrix, wherever its bridges are shrunk or missing."""
        split, latent_type, weights = self.split, solution.latent_type, solution.weighting.weights.test
        outcome = None if uses_proxies(split.logs.test) else split.bridge(TEST, 0, latent_type).leak
        bias = leaked_bias(solution.nuisances(TEST), outcome, split.bridge(TEST, 1, latent_type).leak)
        slope = np.einsum("abn,bn->ba", bias, weights[latent_type]) / (
            weights.sum(axis=(0, 2))[:, None] + 1e-9
        )
        return [-(slope @ bridge) / (1 - self.gamma) for bridge in split.record_bridges]

    def score(
        self, policy: str, estimator: str, solutions: Sequence[Solution], by_type: bool = True
    ) -> Score:
        """A doubly robust score: the sum of the solutions' parts, with EM's influence where it enters."""
        weighting, (train, test) = solutions[0].weighting, self.split.logs
        n_types, k = len(weighting.chances), test.n_actions
        start, correction = np.zeros((2, n_types, test.n_subjects))
        through_em, by_record = np.zeros((n_types + 1, test.n_subjects)), np.zeros((n_types, k, k))
        separately = by_type and n_types > 1
        tilts: dict[int, tuple[Floats, Floats]] = {}
        squares, ends = 0.0, None if self.split.end_risk is None else np.zeros((n_types, 2, len(test)))
        for solution in solutions:
            i, terms = solution.latent_type, self._terms(estimator, solution)
            of_type = weighting.types.test[i, test.subject]
            if ends is not None:
                ends[i] += self._ends(estimator, solution)
            start[i] += self.start_sums(weighting.types.test, i, solution.start_values)
            correction[i] += self._row_sums(terms)
            squares += float(terms @ terms) * len(train) / len(test) / (n_types if separately else 1)
            if estimator == "corrected":
                residual = solution.nuisances(TEST).weighted_residual / (1 - self.gamma)
                by_record[i] += (one_hot(recorded(test), k) * of_type) @ residual.T
            if estimator not in HIDDEN_ACTION and (n_types == 1 or self.split.fixed_types):
                continue
            slot = i if separately else n_types
            empty = np.zeros((n_types, k, len(train))), np.zeros((n_types, train.n_subjects))
            by_class, at_start = tilts.setdefault(slot, empty)
            if estimator == "posterior" or n_types > 1:
                by_class[i] += self._rows(estimator, solution, TRAIN)
                at_start[i] += self._per_subject(solution.start_values(TRAIN))
            if estimator == "lure":
                leak = self._leak(solution)
                by_class += leak[TRAIN]
                direct = self._row_sums((weighting.weights.test * leak[TEST]).sum(axis=(0, 1)))
                through_em[slot] += self.split.em_weight * direct
        for slot, (by_class, at_start) in tilts.items():
            if separately:  # a type's value is a ratio, so its share's influence is kept apart
                episodes, share = (
                    self._per_subject(np.ones(len(train.initial_state))),
                    weighting.types.train[slot],
                )
                mean = float(share @ at_start[slot] / (share @ episodes + 1e-12))
                at_start[slot] -= mean * episodes
                through_em[n_types] += mean * self._share_influence[slot]
            through_em[slot] += self._through_em(by_class, at_start, squares)
        through_em[n_types] += through_em[:n_types].sum(axis=0)
        if n_types == 1:
            through_em[0] = through_em[1]
        return Score(
            policy,
            estimator,
            start,
            correction,
            through_em,
            0.0,
            by_record if by_record.any() else None,
            ends,
        )

    def _per_subject(self, values: Floats) -> Floats:
        """Training episodes' values, summed by subject, in the units of a row."""
        log = self.split.logs.train
        return total_by(log.initial_subject, values, log.n_subjects) * len(log) / len(values)

    @cached_property
    def _share_influence(self) -> Floats:
        log, n_types = self.split.logs.train, self.split.form.n_types
        episodes = self._per_subject(np.ones(len(log.initial_state)))
        nothing = np.zeros((n_types, log.n_actions, len(log)))
        squares = float(episodes @ episodes) / 4
        parts = [
            self._through_em(nothing, np.eye(n_types)[i][:, None] * episodes, squares)
            for i in range(1, n_types)
        ]
        return np.array([-sum(parts), *parts])

    def shares(self) -> Floats:
        """Each held-out subject's part in the types' shares."""
        if self.split.form.n_types == 1:
            return np.bincount(self.split.logs.test.initial_subject)[None] * 1.0
        types, sizes = self.split.hidden.types.test, {TEST: len(self.split.logs.test.initial_state)}
        sizes[GIVEN] = 0 if self.given is None else len(self.given)
        return np.array(
            [self.start_sums(types, i, lambda which: np.ones(sizes[which])) for i in range(len(types))]
        )

    def baseline(
        self, policy: str, estimator: str, solution: Solution, whole: Transitions, drl: Score | None = None
    ) -> Score:
        """The record-trusting estimators. Those that are not sums over held-out rows carry an offset."""
        score, (train, test) = drl or self.score(policy, "drl", [solution]), self.split.logs
        record = solution.weighting.weights
        if estimator == "sis":
            ratio = (record.test[0] * solution.action_ratio(TEST)).sum(axis=0)
            returns = importance_returns(
                test, ratio, rewards(train).mean(), still_observed(whole), self.gamma
            )
            start = total_by(test.initial_subject, returns, test.n_subjects)[None]
            score = replace(score, start=start, correction=np.zeros_like(start), ends=None)
        elif estimator == "mis":
            weights = (record.train[0] * solution.nuisances(TRAIN).density_ratio).sum(axis=0)
            value = np.mean(weights * solution.target.steps.train.known_return(self.gamma)) / (1 - self.gamma)
            plug_in = (value * len(test.initial_state) - score.start.sum()) / len(whole.initial_state)
            score = replace(score, offset=float(plug_in - score.correction.sum() / len(whole)))
        elif estimator in ("fqe", "lstd"):
            q = solution.linear_q
            if estimator == "lstd":
                q = LinearQ(
                    solution.moments, solution.target.sieve.penalty_for(record.train[0], 1 / 30), self.gamma
                )
            if estimator == "lstd" or solution.q is q:
                terms = (record.test[0] * solution.direct_nuisances(q).weighted_residual).sum(axis=0)
                start = self.start_sums(
                    solution.weighting.types.test, 0, lambda at: solution.start_values(at, q)
                )
                score = replace(
                    score, start=start[None], correction=self._row_sums(terms)[None] / (1 - self.gamma)
                )
            score = replace(score, offset=float(-score.correction.sum() / len(whole)))
        return replace(score, estimator=estimator)


def measure_overlap(policy: str, estimators: Sequence[str], solutions: Sequence[Solution]) -> Overlap:
    by_type = np.zeros_like(solutions[0].weighting.chances[:, 0])
    for s in solutions:
        by_type[s.latent_type] += (s.weighting.chances[s.latent_type] * s.nuisances(TEST).density_ratio).sum(
            0
        )
    sums = np.column_stack([(by_type**2).sum(axis=1), solutions[0].weighting.chances.sum(axis=(1, 2))])
    weights = by_type.sum(axis=0)
    outside, total = np.sum([solution.unsupported() for solution in solutions], axis=0)
    bounded = sum(solution.bounded_rows() for solution in solutions)
    added = max(solution.added_penalty for solution in solutions)
    return Overlap(
        policy,
        tuple(estimators),
        np.asarray(weights, dtype=np.float32),
        (outside, total),
        added,
        bounded,
        sums if len(sums) > 1 else None,
    )
