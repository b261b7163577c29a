"""With validated charts, `corrected` is the two-phase estimator of Robins, Rotnitzky and Zhao (1994):

    mean of  φ̄ + (V/π)·(φ − φ̄)

φ is the exact-record score, and φ̄ its mean over imputed actions. V marks what was validated, with chance π.
This is right whatever the errors follow, since φ̄ never reads the subject's own chart.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from unseen.arrays import Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.columns import History, choose_history
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.copies import (
    Copies,
    CopyModel,
    RowCopies,
    draw,
    own_stream,
    paired_rows,
    positions_of_copies,
    with_histories,
)
from unseen.evaluation.measurement.evidence import Evidence
from unseen.evaluation.measurement.imputation import Imputation, Predictors
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.numerics import NO_ROWS, TINY, one_hot
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.task import Task
from unseen.transitions.episodes import position_in

DRAWS = 3
"""Imputed histories for each unit of weight. Each adds about twice the log's rows to the scoring."""


def two_phase(task: Task, validation: Validation, evidence: Evidence) -> CopyModel:
    if not validation.is_whole:
        return _single_rows(task, validation, Predictors.of(task.log, evidence))
    if (whole := task.log.since_first_row) is not task.log:
        evidence = Evidence.of(whole, evidence.types)
    return _whole_episodes(task, validation, Predictors.of(whole, evidence))


def _single_rows(task: Task, validation: Validation, predictors: Predictors) -> RowCopies:
    """Each validated action corrects the imputation's error, and each validated pair what is left of it."""
    log, k = task.log, task.log.n_actions
    n_previous, is_paired = paired_rows(log)
    now = np.where(log.validated_action < 0, 1.0, one_hot(log.validated_action, k))
    possible = np.where(is_paired, 1.0, np.eye(n_previous)[:, :1])[:, None]
    before = possible * np.where(is_paired, np.roll(now, 1, axis=1)[:n_previous], 1.0)[:, None]
    of_now = validation.winsorised_weight
    of_before = np.roll(of_now, 1) * is_paired

    seed, no_past = task.settings.seed, np.empty((0, len(log)))
    log_odds = Imputation.fit(log, predictors, now, of_now > 0, seed, no_past).log_odds
    if n_previous > 1:  # a pair has few predictors: what each of its actions looks like by itself
        apart = np.vstack(
            [np.ones(len(log)), is_paired, log_odds[1:], np.roll(log_odds[1:], 1, axis=1) * is_paired]
        )
        allowed, is_seen = (before * now).reshape(-1, len(log)), of_now + of_before > 0
        log_odds = Imputation.fit(log, Predictors(apart, no_past), allowed, is_seen, seed, no_past).log_odds
    joint = softmax(log_odds, axis=0).reshape(n_previous, k, -1) + TINY
    guess, given_before, given_now, given_both = (
        (own / own.sum(axis=(0, 1))).reshape(-1, len(log))
        for own in (joint * possible, joint * before, joint * possible * now, joint * before * now)
    )
    of_both = of_now * of_before  # scaled, since neighbours may have been chosen together
    of_both *= is_paired.sum() / (of_both.sum() + NO_ROWS)
    signed = guess + of_before * (given_before - guess) + of_now * (given_now - guess)
    signed += of_both * (given_both - given_before - given_now + guess)
    options, weights, stands_for = RowCopies.choose(task, given_both, signed)
    return RowCopies(
        task=task,
        source=VALIDATED,
        rates=validation.rates(log),
        missed_weight=validation.missed_weight * (of_before == 0),
        options=options,
        weights=weights,
        stands_for=stands_for,
    )


def impute_histories(log: FollowedLog, predictors: Predictors, seed: int) -> Imputation:
    """Each true action given the true ones before it."""
    best_known, steps = np.where(log.validated_action < 0, recorded(log), log.validated_action), []

    def as_known(rows: Ints, past: Floats) -> Ints:
        steps.append((rows, past))
        return best_known[rows]

    _step_by_step(log, as_known)
    rows, past = (np.concatenate(own, axis=-1) for own in zip(*steps, strict=True))
    allowed, is_seen = one_hot(best_known, log.n_actions), log.validated_action >= 0
    return Imputation.fit(log, predictors, allowed, is_seen, seed, past[:, np.argsort(rows)])


def _whole_episodes(task: Task, validation: Validation, predictors: Predictors) -> "EpisodeCopies":
    log = task.log
    weight = np.zeros(log.n_episodes)
    weight[log.episode] = validation.winsorised_weight
    return EpisodeCopies(
        task=task,
        source=VALIDATED,
        rates=validation.rates(log),
        missed_weight=validation.missed_weight,
        imputation=impute_histories(log.since_first_row, predictors, task.settings.seed),
        weight=weight,
    )


def _step_by_step(log: FollowedLog, choose: Callable[[Ints, Floats], Ints]) -> Ints:
    """The true actions that ``choose`` gives the rows of each step in turn, from features of their true past.

    Those are the action before, and how often the record has missed or invented one, lately and so far.
    """
    position, record, action = position_in(log.episode), recorded(log), np.zeros(len(log), dtype=np.intp)
    previous = np.full(log.n_episodes, -1)
    latest, tally = np.zeros(
        (2, 2, 2, log.n_episodes)
    )  # by whether treated, and whether the record was wrong
    order = np.argsort(position, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(position[order])) + 1):
        own = log.episode[rows]
        by_action = tally[..., own].sum(axis=1)
        shares = [*(tally[:, 1, own] / (by_action + 1)), by_action[1] / (by_action.sum(axis=0) + 1)]
        past = np.vstack([one_hot(previous[own], log.n_actions)[1:], latest[:, 1, own], *shares])
        previous[own] = action[rows] = choose(rows, np.vstack([past, past * (record[rows] > 0)]))
        latest[..., own] = 0
        latest[1 * (action[rows] > 0), 1 * (action[rows] != record[rows]), own] = 1
        tally[..., own] += latest[..., own]
    return action


@dataclass(frozen=True, eq=False, kw_only=True)
class EpisodeCopies(CopyModel):
    """Whole histories are imputed, so each copy has a true past, and gets the summaries of it that matter."""

    imputation: Imputation
    """On the rows since each episode's first, since the true past at time zero confounds."""
    weight: Floats
    """Per episode, V/π."""
    draws_per_weight: int = DRAWS
    is_guess: bool = False
    """Whether no chart informs the imputation. Its errors then last, as real ones do, since all steps of a
    history share one random number. That makes up a past, so the record chooses the summaries."""

    @cached_property
    def _draws(self) -> Ints:
        """The imputed copies share the weight 1 − V/π, so a validated episode needs many."""
        wanted = np.rint(self.draws_per_weight * np.abs(1 - self.weight))
        return np.asarray(np.maximum(wanted, self.weight != 1), np.intp)

    @property
    def counts(self) -> Ints:
        return np.asarray(self._draws + (self.weight > 0))

    @cached_property
    def _without_summaries(self) -> FollowedLog:
        log, once = self.task.log, np.ones(self.task.log.n_episodes, int)
        return replace(self._imputed(Copies.of(log, once), once), incomplete=log.incomplete)

    @cached_property
    def _history(self) -> History:
        if self.is_guess:
            return choose_history(self.task.log, bool(self.task.shifts))
        record = None if self.weight.all() else self.task.log
        return choose_history(self._without_summaries, bool(self.task.shifts), record=record)

    @cached_property
    def completed(self) -> FollowedLog:
        return self._history.added_to(self._without_summaries)

    def copies(self, counts: Ints) -> Copies:
        plain = Copies.of(self.task.log, counts)
        of_true, draws = (own[self.task.log.episode[plain.row]] for own in (self.weight, self._draws))
        weight = np.where((plain.number == 0) & (of_true > 0), of_true, (1 - of_true) / np.maximum(draws, 1))
        return replace(plain, log=self._history.added_to(self._imputed(plain, counts)), weight=weight)

    def _imputed(self, plain: Copies, counts: Ints) -> FollowedLog:
        """At each step, an episode's draws are spread evenly over the chances."""
        original, log = self.task.log.since_first_row, plain.log.since_first_row
        row, number = positions_of_copies(original, counts)[::2]
        stream = original.episode if self.is_guess else np.arange(len(original))
        if self.task.log.is_repeat is not None:  # a subject's trials share one history
            steps = original.subject * (original.step.max() + 1) + original.step * (not self.is_guess)
            stream = np.unique(steps, return_inverse=True)[1]
        uniform = own_stream(self.task).random(max(len(original), original.n_episodes))[stream[row]]
        uniform = (uniform + number / np.maximum(self._draws, 1)[original.episode[row]]) % 1
        known = np.where(number == 0, log.validated_action, -1)

        def drawn(rows: Ints, past: Floats) -> Ints:
            chances = self.imputation.chances(row[rows], past)
            return np.where(known[rows] < 0, draw(chances, uniform[rows]), known[rows])

        return with_histories(plain.log, _step_by_step(log, drawn))
