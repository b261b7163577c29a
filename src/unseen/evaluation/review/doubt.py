"""What each subject's true actions may have been: learned from other subjects' charts, or else guessed."""

from dataclasses import replace

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import has_past
from unseen.evaluation.logs import has_enough_charts, marks_event, random_halves, recorded
from unseen.evaluation.measurement.copies import CopyModel, RowCopies
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.evidence import Evidence, varying
from unseen.evaluation.measurement.imputation import Imputation, Predictors
from unseen.evaluation.measurement.two_phase import EpisodeCopies, impute_histories
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.settings import rate_tables
from unseen.evaluation.task import Task

GUESSED_ERROR = 0.1
"""The share of the record that is supposed wrong, if neither charts nor error rates say."""
HISTORIES = 8
"""Drawn for each episode."""


def possible_truths(task: Task, subjects: Flags) -> CopyModel:
    """Copies of the ``subjects``, weighted by their chances. None reads its own subject's chart."""
    log, k = task.log, task.log.n_actions
    stated = [RateEstimate.stated(own) for own in rate_tables(task.question.error_rates)]
    stated = stated or [RateEstimate.stated(np.where(np.eye(k), 1 - GUESSED_ERROR, GUESSED_ERROR / (k - 1)))]
    some = log.select_subjects(subjects)
    whole = some.since_first_row
    if has_enough_charts(log):
        wider = subjects | (np.bincount(log.subject, log.validated_action >= 0, log.n_subjects) > 0)
        known = log.since_first_row.select_subjects(wider)
        imputation = impute_histories(known, Predictors.of(known, Evidence.of(known)), task.settings.seed)
        imputation = imputation.of_rows(subjects[wider][known.subject])
    else:
        imputation = Imputation.guessed(_guess(whole, stated))

    task = replace(task, log=_unread(some))
    if has_past(log):
        return EpisodeCopies(
            task=task,
            source="",
            rates=stated[0],
            imputation=imputation,
            weight=np.zeros(some.n_episodes),
            draws_per_weight=HISTORIES,
            is_guess=not has_enough_charts(log),
        )
    chances = imputation.chances(np.arange(len(some)), np.zeros((imputation.slopes.shape[2], len(some))))
    options, weights, stands_for = RowCopies.choose(task, chances, chances)
    return RowCopies(
        task=task, source="", rates=stated[0], options=options, weights=weights, stands_for=stands_for
    )


def _unread(log: FollowedLog) -> FollowedLog:
    whole = log.with_run_in and _unread(log.with_run_in)
    return replace(log, validated_action=np.full(len(log), -1), with_run_in=whole)


def _guess(log: FollowedLog, rates: list[RateEstimate]) -> Floats:
    """P(true action | row) by Bayes' rule, with the chance of each record in the place of the prior.

    It is the mean over the two ends of `corrected`'s range. If the outcome follows the true action, it shows
    which records are suspect. If it follows the record, as when the misrecorded are borderline, it does not.
    """
    evidence, record, views = Evidence.of(log), recorded(log), view_columns(log)
    others = varying(np.vstack([np.nan_to_num(views), np.isnan(views)]))
    matrices = np.array([rates[0].matrix, rates[-1].matrix])  # without the event, and with it
    likelihood = matrices[marks_event(log) * 1, :, record].T
    ends = [
        evidence.learner(further, record, log.n_actions).held_out(record, random_halves(log.subject))
        * likelihood
        for further in (np.vstack([others, evidence.afterwards]), others)
    ]
    return np.asarray(np.mean([own / own.sum(axis=0) for own in ends], axis=0))
