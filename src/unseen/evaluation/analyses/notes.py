"""Sentences on what an evaluation left out, assumed, or had no use for."""

from collections.abc import Iterator

import pandas as pd

from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.analyses.personalise import is_wanted
from unseen.evaluation.nuisances.behaviour import LEAST_SUPPORT, ROWS_TO_TELL_FROM_ZERO
from unseen.evaluation.settings import NAIVE, WITH_ERROR_RATES, Question
from unseen.evaluation.task import EvaluationTask


def notes(task: EvaluationTask, pilot: Pilot, overlap: pd.DataFrame) -> Iterator[str]:
    question, mixture, has_given = task.question, pilot.mixture, task.estimand.initial_states is not None
    yield from task.notes
    for name in pilot.features.record_copies:
        yield f"State column '{name}' gives the record away, so it is no evidence of the action."
    if mixture is not None and task.needs_fold_em and not mixture.em_subjects.all():
        yield (
            f"EM was fitted on {mixture.em_subjects.sum():,} random subjects of "
            f"{len(mixture.em_subjects):,}, which the intervals allow for. Q and the estimates use all. "
            "Raise max_rows to give EM more."
        )
    if mixture is not None and mixture.structure.state_errors:
        yield "The error rates depend on the state; the matrix shown is their average."
    if has_given and "sis" in question.estimators:
        yield "sis follows the logged episodes, so it starts from their initial states, not the given ones."
    if has_given and task.n_types > 1 and question.personalise:
        yield "No personalised policy is valued from given initial states: its warm-up needs logged steps."
    if any(len(rules) > 1 for rules in task.rules.values()) and set(question.estimators) & set(NAIVE):
        yield "The estimators that trust the record know no types, so they skip policies that read the type."
    for policy, rows in overlap.groupby("policy", sort=False)["bounded_rows"].max().items():
        if round(rows):
            yield (
                f"For '{policy}', about {rows:,.0f} row(s) had a behaviour probability too small to "
                f"estimate, so their weights use the smallest one that can be: {ROWS_TO_TELL_FROM_ZERO} "
                f"rows' worth, or {LEAST_SUPPORT} if less."
            )
    yield from unused_options(task)


def unused_options(task: EvaluationTask) -> Iterator[str]:
    """Options that were set, and that these estimators and this number of types leave with nothing to do."""
    question, asked = task.question, set(task.question.estimators)
    if question.error_rates is not None and not asked & set(WITH_ERROR_RATES):
        yield "error_rates had no effect: only `corrected` uses them. Add it to the estimators."
    if question.q_learner is not None and asked <= {"mis", "sis", "lstd"}:
        yield "q_learner changed no value: mis, sis and lstd do not use it."
    if task.settings.outcome_learner is not None and not task.needs_fold_em:
        yield (
            "outcome_learner had no effect: it enters only lure, posterior and the fitting of several types."
        )
    for name in ("warm_up", "min_support"):
        if getattr(question, name) != Question.model_fields[name].default and not is_wanted(task):
            yield (
                f"{name} had no effect: a personalised policy is valued only with several types and "
                "posterior."
            )
