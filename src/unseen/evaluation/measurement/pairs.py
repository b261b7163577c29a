"""Error rates on copies of the log: for the true previous action, and for rates that follow the event (ours).

A row is weighted over the pairs (previous, current) by the inverse of the pairs' misclassification matrix.
With independent errors that is H ⊗ H. Errors may instead last: while the true action stays the same, the
record repeats itself with a chance ρ, the *persistence*, and otherwise errs afresh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.ridge import RIDGES
from unseen.evaluation.logs import marks_event, recorded
from unseen.evaluation.measurement.copies import RowCopies, paired_rows
from unseen.evaluation.measurement.error_rates import RateEstimate, influence_through
from unseen.evaluation.measurement.evidence import Evidence, varying
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import NO_ROWS, TINY
from unseen.evaluation.task import Task

PERSISTENCES = np.linspace(0, 1, 21)
ALLOWED_SHORTFALL = 2.0
"""In standard errors: how far below zero a pair's implied share may lie by chance."""
NUDGE = 1e-6


def pair_matrix(before: Floats, now: Floats, persistence: float) -> Floats:
    """[true pair, recorded pair]. Each step keeps its own matrix, whatever the ``persistence``."""
    pairs = np.einsum("ar,bs->abrs", before, now)
    if persistence:  # as often as the two matrices allow, the records are the same
        shared, same = np.minimum(before, now), np.arange(len(now))
        rest = (before - shared)[:, :, None] * (now - shared)[:, None]
        coupled = (
            shared[:, :, None] * np.eye(len(now)) + rest / (1 - shared.sum(axis=1) + NO_ROWS)[:, None, None]
        )
        pairs[same, same] += persistence * (coupled - pairs[same, same])
    return np.asarray(pairs.reshape(len(before) * len(now), -1))


@dataclass(frozen=True, eq=False)
class RecordedPairs:
    """A log's records as the options of `RowCopies`. Each kind of row has one misclassification matrix."""

    log: FollowedLog
    evidence: Evidence
    by_event: bool

    @cached_property
    def _paired(self) -> tuple[int, Flags]:
        return paired_rows(self.log)

    @cached_property
    def record(self) -> Ints:
        return np.asarray(
            np.roll(recorded(self.log), 1) * self._paired[1] * self.log.n_actions + recorded(self.log)
        )

    @cached_property
    def kind(self) -> Ints:
        """2 × whether it has the event, or its episode the outcome, + whether it has a previous action."""
        return np.asarray(2 * (marks_event(self.log) & self.by_event) + self._paired[1])

    def matrices(self, rates: Floats, persistence: float) -> Floats:
        """(kinds, true option, recorded option), from ``rates`` as (1 or 2, true, recorded)."""
        n_previous, found = self._paired[0], []
        for now in rates:
            alone, before = (
                pair_matrix(np.eye(n_previous), now, 0),
                rates[0] if self.log.outcome is None else now,
            )
            found += [alone, pair_matrix(before, now, persistence) if n_previous > 1 else alone]
        return np.array(found)

    def bridge(self, matrices: Floats) -> Floats:
        """(options, rows), with the mean of an indicator of the true one."""
        return np.asarray(np.linalg.pinv(matrices)[self.kind, self.record].T)

    def shortfall(self, rates: Floats, persistence: float) -> float:
        """How far the least implied share of a pair lies below zero, in its standard errors."""
        bridge = self.bridge(self.matrices(rates, persistence))[:, self._paired[1]]
        return float((-bridge.sum(axis=1) / np.sqrt((bridge**2).sum(axis=1) + 1)).max())

    def allowed_persistences(self, rates: Floats) -> list[float]:
        """The least and the most, or else the one that the log objects to least."""
        if not self._paired[1].any():
            return [0.0]
        shortfalls = np.array([self.shortfall(rates, own) for own in PERSISTENCES])
        allowed = PERSISTENCES[shortfalls <= max(ALLOWED_SHORTFALL, shortfalls.min())]
        return sorted({float(allowed[0]), float(allowed[-1])})

    @cached_property
    def given_outcomes(self) -> PropensityLearner:
        return self._learner(self.evidence.afterwards)

    @cached_property
    def given_state(self) -> PropensityLearner:
        return self._learner(self.kind[None] // 2)

    def _learner(self, further: Floats | Ints) -> PropensityLearner:
        features = varying(np.vstack([self._paired[1], further], dtype=float))
        learner = self.evidence.learner(features, self.record, self._paired[0] * self.log.n_actions)
        # Errors that follow the event can hide its tie to the action from the record, which chose the ridge.
        return replace(learner, ridge=RIDGES[0]) if self.by_event else learner

    def posterior(self, learner: PropensityLearner, matrices: Floats) -> Floats:
        """Of the options, given the records and the ``learner``'s features, fitted through the matrices."""
        likelihood, commonest = matrices[self.kind, :, self.record].T, np.bincount(self.kind).argmax()
        prior = learner.fit(likelihood, np.ones(len(self.log)), matrices[commonest]).predict(learner.design)
        return np.asarray(prior * likelihood / (prior * likelihood).sum(axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairCopies(RowCopies):
    pairs: RecordedPairs
    by_event: tuple[RateEstimate, ...]
    """``rates`` alone, or those and then the rates of the rows with the event."""
    persistence: float
    chances: Floats | None
    """The weights of all options, if the outcome is supposed to follow the record."""

    @classmethod
    def spanning(
        cls, task: Task, pairs: RecordedPairs, rates: Sequence[RateEstimate], source: str
    ) -> "PairCopies":
        """For random errors, or else with the ends of what the log allows."""
        supposing = partial(cls._supposing_errors, task, pairs, tuple(rates), source)
        if task.question.errors == "random":
            return supposing(0.0, False)
        least, *most = pairs.allowed_persistences(np.array([own.matrix for own in rates]))
        ends = (supposing(least, True), *(supposing(own, False) for own in most))
        return replace(supposing(least, False), ends=ends)

    @classmethod
    def _supposing_errors(
        cls,
        task: Task,
        pairs: RecordedPairs,
        rates: tuple[RateEstimate, ...],
        source: str,
        persistence: float,
        follows_record: bool,
    ) -> "PairCopies":
        matrices = pairs.matrices(np.array([own.matrix for own in rates]), persistence)
        posterior = pairs.posterior(pairs.given_state if follows_record else pairs.given_outcomes, matrices)
        options, weights, stands_for = cls.choose(
            task, posterior, posterior if follows_record else pairs.bridge(matrices)
        )
        return cls(
            task=task,
            source=source,
            rates=rates[0],
            by_event=rates,
            options=options,
            weights=weights,
            stands_for=stands_for,
            pairs=pairs,
            persistence=persistence,
            chances=posterior if follows_record else None,
        )

    @property
    def shortfall(self) -> float:
        return self.pairs.shortfall(np.array([own.matrix for own in self.by_event]), self.persistence)

    @property
    def has_estimated_rates(self) -> bool:
        return any(own.is_estimated for own in self.by_event)

    def influence(self, log: FollowedLog, estimator: str, slope: Floats) -> Floats:
        """The bridge is an inverse of the matrices, and the posterior is proportional to them."""
        pairs, rates = self.pairs, np.array([own.matrix for own in self.by_event])
        at = pairs.matrices(rates, self.persistence)
        table: Callable[[Floats], Floats] = np.linalg.pinv
        if self.chances is not None:
            slope, table = slope * self.chances, lambda own: (own / (at + TINY)).swapaxes(1, 2)
        totals = np.zeros_like(at)
        np.add.at(totals, (pairs.kind[:, None], pairs.record[:, None], np.arange(len(slope))), slope.T)
        nudged = rates + NUDGE * np.eye(rates.size).reshape(-1, *rates.shape)
        moves = [np.vdot(totals, table(pairs.matrices(own, self.persistence)) - table(at)) for own in nudged]
        return influence_through(log, self.by_event, np.reshape(moves, rates.shape) / NUDGE)
