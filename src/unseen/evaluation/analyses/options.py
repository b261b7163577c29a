"""Sentences on options that were set, and that the rest of the question leaves with nothing to do."""

from collections.abc import Iterator

import pandas as pd
from pydantic import BaseModel

from unseen.evaluation.analyses.personalise import is_wanted
from unseen.evaluation.settings import WITH_ERROR_RATES, ModelSettings
from unseen.evaluation.task import EvaluationTask


def unused_options(task: EvaluationTask) -> Iterator[str]:
    question, asked = task.question, set(task.question.estimators)
    if question.error_rates is not None and not asked & set(WITH_ERROR_RATES):
        yield "error_rates had no effect: only `corrected` uses them. Add it to the estimators."
    if question.q_learner is not None and asked <= {"mis", "sis", "lstd"}:
        yield "q_learner changed no value: mis, sis and lstd do not use it."
    if task.settings.outcome_learner is not None and not task.needs_fold_em:
        yield "outcome_learner had no effect: it enters only lure, posterior and the fitting of types."
    for name in ("warm_up", "min_support"):
        if _is_set(question, name) and not is_wanted(task):
            yield f"{name} had no effect: no personalised policy was valued."
    for name in ("error_model", "max_iterations", "max_rows"):
        if _is_set(task.settings, name) and not task.needs_pilot_em:
            yield f"{name} changed no value: no estimate rests on EM."
    yield from unused_model_options(task.settings, task.needs_fold_em)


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
