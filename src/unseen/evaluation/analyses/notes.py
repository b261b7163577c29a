"""Sentences on what an evaluation left out or assumed."""

from collections.abc import Iterator

import pandas as pd

from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.analyses.options import unused_options
from unseen.evaluation.nuisances.behaviour import LEAST_SUPPORT, ROWS_TO_TELL_FROM_ZERO
from unseen.evaluation.settings import NAIVE
from unseen.evaluation.task import EvaluationTask


def notes(task: EvaluationTask, pilot: Pilot, overlap: pd.DataFrame) -> Iterator[str]:
    question, mixture, has_given = task.question, pilot.mixture, task.estimand.initial_states is not None
    yield from task.notes
    for name in pilot.features.record_copies:
        yield f"State column '{name}' gives the record away, so it is no evidence of the action."
    if pilot.features.set_aside is not None:
        yield pilot.features.set_aside.sentence
    if mixture is not None and task.needs_fold_em and not mixture.em_subjects.all():
        yield (
            f"EM was fitted on {mixture.em_subjects.sum():,} random subjects of "
            f"{len(mixture.em_subjects):,}, which the intervals allow for. Q and the estimates use all. "
            "Raise max_rows to give EM more."
        )
    if mixture is not None and task.needs_fold_em and mixture.structure.state_errors:
        yield "The error rates depend on the state; the matrix shown is their average."
    if pilot.losses is not None and pilot.losses.n_unmatched:
        yield (
            f"{pilot.losses.n_unmatched:,} end(s) at the last step of follow-up weigh nothing, since no "
            "survivor's step there is complete. Name next_state to use them."
        )
    if pilot.propensity_check is not None and task.learners.behaviour is not None and not task.needs_fold_em:
        yield "behaviour_learner had no effect on the weights where the propensity is given."
    if task.is_exact and task.n_types > 1 and set(question.estimators) <= set(NAIVE):
        yield "drl knows no types. Add `corrected` to the estimators for each type's values."
    if pilot.losses is not None and pilot.losses.n_rows:
        yield (
            f"{pilot.losses.n_rows:,} incomplete step(s) turned out differently from the complete "
            f"ones, which are weighted to stand in for them, by up to {pilot.losses.weights.max():.3g}."
        )
    if pilot.view_rates is not None and "lure" in question.estimators and not task.has_two_views:
        yield f"lure also needed a model of the outcome, beside the {pilot.view_rates.source}."
    if len(task.earlier_horizons) and task.earlier_horizons[0] > 1:
        yield f"The horizon is long, so the curve has a point every {task.earlier_horizons[0]} steps."
    if task.earlier_horizons and question.q_learner is not None:
        yield "Before its last step, the curve uses the linear Q and not q_learner."
    if has_given and "sis" in question.estimators:
        yield "sis follows the logged episodes, so it starts from their initial states, not the given ones."
    if has_given and task.n_types > 1 and question.personalise:
        yield "No personalised policy is valued from given initial states: its warm-up needs logged steps."
    if any(map(task.reads_type, task.rules)) and set(question.estimators) & set(NAIVE):
        yield "The estimators that trust the record know no types, so they skip policies that read the type."
    for policy, rows in overlap.groupby("policy", sort=False)["bounded_rows"].max().items():
        if round(rows):
            yield (
                f"For '{policy}', about {rows:,.0f} row(s) had a behaviour probability too small to "
                f"estimate, so their weights use the smallest one that can be: {ROWS_TO_TELL_FROM_ZERO} "
                f"rows' worth, more for a noisy record, and at most {LEAST_SUPPORT}."
            )
    yield from unused_options(task)
