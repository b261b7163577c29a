"""Sentences on what an evaluation left out or assumed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unseen.evaluation.analyses.choices import automatic_choices
from unseen.evaluation.analyses.personalise import is_wanted
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.followed import follow_up_notes
from unseen.evaluation.logs import knows_propensity
from unseen.evaluation.measurement.copies import CopyModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.nuisances.missingness import missing_kinds, unfinished_steps_note, unmatched_steps
from unseen.evaluation.nuisances.propensity import LEAST_SUPPORT, ROWS_TO_TELL_FROM_ZERO
from unseen.evaluation.results import VALIDATED, VARIANCE_PARTS
from unseen.evaluation.settings import NAIVE, WITH_ERROR_RATES, ModelSettings
from unseen.evaluation.task import Task

WORTH_A_NOTE = 0.1
"""The share of a variance that is added for rare events: 5% of the standard error."""


def notes(
    task: Task,
    measurement: Measurement,
    fits: Sequence[CrossFit],
    overlap: pd.DataFrame,
    variance: pd.DataFrame,
) -> Iterator[str]:
    question, log, n_types = task.question, task.log, measurement.n_types
    has_given, unmatched = task.estimand.initial_states is not None, unmatched_steps(log)
    yield from question_notes(task, n_types)
    yield from automatic_choices(task, measurement, fits)
    if (corrected := measurement.of("corrected")) and corrected.ends:
        lasting = ", and over how long errors may last" * (len(corrected.ends) > 1)
        yield (
            "corrected gives a range, from an outcome that follows the true action to one that follows the "
            f"record{lasting}. Validated charts would narrow it, as would errors: random if that is known."
        )
    if corrected and question.errors == "random" and not task.is_exact:
        yield "As vouched, the record's errors are taken to be non-differential and independent over time."
    for policy, own in task.supplied.items():
        given = {"propensity": own.propensity, "Q": own.q, "state ratio": own.state_ratio}
        names = ", ".join(name for name, values in given.items() if values is not None)
        yield (
            f"Your own predictions replace ours for '{policy}' ({names}). The intervals hold if they are "
            "out of fold."
        )
    if np.isin(log.step, unmatched).any():
        yield (
            "Ends at the last step of follow-up weigh nothing, since no survivor's step there "
            "is complete. Name next_state to use them."
        )
    if missing_kinds(log, unmatched).any() and fits[0].policies:
        largest = max(fit.policies[0].nuisances[0].missing_weight.max() for fit in fits)
        yield (
            f"The complete steps get inverse probability weights, of up to {largest:.3g}, for "
            "those that are incomplete."
        )
    if (variance["rare_events"] > WORTH_A_NOTE * variance[list(VARIANCE_PARTS)].sum(axis=1)).any():
        yield (
            "The heavily weighted rows have fewer events than a risk model expects, so some standard errors "
            "are raised. The parts of the variance show by how much."
        )
    if knows_propensity(task.log).any() and task.learners.behaviour is not None and not measurement.uses_em:
        yield "behaviour_learner had no effect on the weights where the propensity is given."
    if task.is_exact and n_types > 1 and set(question.estimators) <= set(NAIVE):
        yield "drl knows no types. Add `corrected` to the estimators for each type's values."
    if len(task.earlier_horizons) and task.earlier_horizons[0] > 1:
        yield f"The horizon is long, so the curve has a point every {task.earlier_horizons[0]} steps."
    if task.earlier_horizons and question.q_learner is not None:
        yield "Before its last step, the curve uses the linear Q and not q_learner."
    if has_given and "sis" in question.estimators:
        yield "sis follows the logged episodes, so it starts from their initial states, not the given ones."
    if has_given and n_types > 1 and question.personalise:
        yield "No personalised policy is valued from given initial states: its warm-up needs logged steps."
    if any(len(rules) > 1 for rules in task.rules(n_types).values()) and set(question.estimators) & set(
        NAIVE
    ):
        yield "The estimators that trust the record know no types, so they skip policies that read the type."
    for bounded, rows in overlap.groupby("policy", sort=False)["bounded_rows"].max().items():
        if round(rows):
            yield (
                f"For '{bounded}', some rows had a propensity too small to "
                f"estimate, so their weights use the smallest one that can be: {ROWS_TO_TELL_FROM_ZERO} "
                f"rows' worth, more for a noisy record, and at most {LEAST_SUPPORT}."
            )
    yield from unused_options(task, measurement)


def question_notes(task: Task, n_types: int) -> Iterator[str]:
    """Those that need no fit."""
    log = task.log
    for name, rules in task.rules(n_types).items():
        if len(rules) > 1:
            yield f"Policy '{name}' is told each subject's type, which no one knows at the start."
        expression = task.policies[name].expression(log.action_labels)
        read = [column for column in (expression.columns if expression else ()) if column in log.state]
        if read and log.state[read].isna().to_numpy().any():
            yield f"Policy '{name}' meets a missing value in some states; comparing it is false."
    if log.horizon is not None:
        yield from follow_up_notes(log)
    if log.outlasting:
        yield (
            "Some of the times zero are too late for the log to reach the horizon. "
            "They count as if later steps were like the log's last. A rule on `step` would leave them out."
        )
    yield from unfinished_steps_note(log)


def unused_options(task: Task, measurement: Measurement) -> Iterator[str]:
    question, asked = task.question, set(task.question.estimators)
    if question.error_rates is not None and not asked & set(WITH_ERROR_RATES):
        yield "error_rates had no effect: only `corrected` uses them. Add it to the estimators."
    corrected = measurement.of("corrected")
    if (
        question.error_rates is not None
        and isinstance(corrected, CopyModel)
        and corrected.source == VALIDATED
    ):
        yield "error_rates had no effect: the validated sample assumes less. errors: random would use them."
    if question.q_learner is not None and asked <= {"mis", "sis", "lstd"}:
        yield "q_learner changed no value: mis, sis and lstd do not use it."
    if task.settings.outcome_learner is not None and not measurement.uses_em:
        yield "outcome_learner had no effect: it enters only lure, posterior and the fitting of types."
    for name in ("warm_up", "min_support"):
        if _is_set(question, name) and not is_wanted(task, measurement.n_types):
            yield f"{name} had no effect: no personalised policy was valued."
    for name in ("error_model", "max_iterations", "max_rows"):
        if _is_set(task.settings, name) and not (measurement.uses_em or measurement.survey.seeks_types):
            yield f"{name} changed no value: no estimate rests on EM."
    yield from unused_model_options(task.settings, measurement.uses_em)


def unused_model_options(settings: ModelSettings, has_fold_em: bool) -> Iterator[str]:
    if _is_set(settings, "max_types") and settings.n_types != "auto":
        yield "max_types had no effect: it limits only n_types auto."
    if _is_set(settings, "n_starts") and settings.n_types == 1 and not has_fold_em:
        yield "n_starts had no effect: with one type, only the folds of lure and posterior try several."


def unused_type_start(type_start: pd.DataFrame | None, n_types: int) -> Iterator[str]:
    if type_start is not None and (n_types == 1 or type_start.shape[1] != n_types):
        yield "type_start had no effect on the fit: it needs two or more types, as many as are fitted."


def _is_set(settings: BaseModel, name: str) -> bool:
    """The workflow passes every option, so only a value other than the default tells."""
    return bool(getattr(settings, name) != type(settings).model_fields[name].default)
