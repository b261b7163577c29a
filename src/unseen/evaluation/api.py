"""The library's entry points. They run the same steps as the workflow, in one process."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unseen.errors import InputError, suggest
from unseen.evaluation.analyses.learned_policy import PersonalisedPolicy
from unseen.evaluation.analyses.notes import unused_model_options, unused_options, unused_type_start
from unseen.evaluation.analyses.sensitivity import map_task, sensitivity
from unseen.evaluation.analyses.values import EXTRAS, summarise
from unseen.evaluation.crossfit import cross_fit
from unseen.evaluation.measurement.models import measure
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.results import Evaluation, Sensitivity
from unseen.evaluation.review.plan import ReviewDesign, ReviewPlan
from unseen.evaluation.settings import (
    ESTIMATORS,
    NAIVE,
    ModelSettings,
    Question,
    SensitivitySettings,
    check_primary,
    checked,
    default_estimators,
)
from unseen.evaluation.task import Task
from unseen.folds import assign_folds
from unseen.policy import PolicySpec
from unseen.transitions import Transitions

_NOT_FOR_THE_MAP = (
    "record",
    "estimators",
    "error_rates",
    "personalise",
    "warm_up",
    "min_support",
    "curve",
    "subgroups",
)
_NOT_FOR_LEARNING = (
    "policies",
    "estimators",
    "error_rates",
    "errors",
    "level",
    "initial_states",
    "q_learner",
    "personalise",
    "curve",
    "primary",
    "subgroups",
)
_NOT_FOR_A_PLAN = ("estimators", "n_types", "n_folds", "n_repeats", "type_start", "predictions")


def evaluate(
    log: Transitions,
    policies: Mapping[str, PolicySpec],
    gamma: float | None = None,
    estimators: Sequence[str] | None = None,
    n_folds: int = 5,
    seed: int = 0,
    error_rates: Any = None,
    initial_states: pd.DataFrame | None = None,
    n_types: int | str = 1,
    *,
    n_repeats: int | str = "auto",
    type_start: pd.DataFrame | None = None,
    record: str = "uncertain",
    horizon: int | None = None,
    predictions: Mapping[str, Any] | None = None,
    **options: Any,
) -> Evaluation:
    """Estimate each policy's value E Σ γᵗ Rₜ, with an interval and a verdict on whether to believe it.

    Args:
        policies: Names with actions, rules, probabilities, functions or shifts; see `unseen.policy.Policy`.
        gamma: By default 0.9, and 1 with a horizon.
        estimators: Among lure, posterior, corrected, and the record-trusting drl, fqe, mis, sis and lstd.
            By default lure and drl, with corrected if there are error rates, validated rows or a second
            record; drl alone for an exact record.
        error_rates: For corrected, matrix[true][recorded] as rates or as a validation table's counts, or a
            mapping with one for "event" and one for "no_event". Validated rows come before them, and a second
            record or proxies after. With nothing validated corrected gives a range, unless errors="random".
        initial_states: A frame of states; by default each episode's first.
        n_types: The number of latent types, or "auto".
        n_repeats: Splits to average over; "auto" takes three for a small log and one otherwise.
        type_start: Type probabilities by subject, such as `fit_types` gives, as one more start for EM.
        record: "exact" trusts the recorded action: no EM runs for it, and drl gets a real verdict.
        horizon: Follow each policy for this many steps, and add the log's outcome if it has one. A log with
            an outcome or with no time has a horizon by itself.
        predictions: By policy, your own out-of-fold propensity and Q, as `Evaluation.predictions` gives.
        options: Any other field of `ModelSettings` or `Question`, such as ``primary`` or ``subgroups``.
    """
    if estimators is None:
        has_charts = bool((log.validated_action >= 0).any())
        estimators = default_estimators(
            record, error_rates is not None or has_charts or log.second_record is not None
        )
    settings, question = _settings(
        record=record,
        horizon=horizon,
        policies=policies,
        gamma=gamma,
        estimators=estimators,
        seed=seed,
        error_rates=error_rates,
        initial_states=initial_states,
        n_types=n_types,
        **options,
    )
    task, splits = (
        Task.from_log(log, question, settings, predictions),
        assign_folds(log, n_folds, n_repeats, seed),
    )
    # Where every estimator trusts a record that may be wrong, `lure`'s fit still gives the error rates.
    trusts_record = not task.is_exact and set(question.estimators) <= set(NAIVE)
    survey = Survey.of(task.log, settings, ["lure"] if trusts_record else question.estimators, type_start)
    measurement = measure(task, survey)
    fits = cross_fit(task, measurement, splits, EXTRAS)
    return summarise(task, measurement, fits, unused_type_start(type_start, survey.n_types))


def learn_policy(
    log: Transitions,
    gamma: float | None = None,
    n_types: int | str = "auto",
    seed: int = 0,
    *,
    type_start: pd.DataFrame | None = None,
    **options: Any,
) -> PersonalisedPolicy:
    """Learn the personalised policy from the whole log. `evaluate` gives its value, on held-out subjects."""
    _refuse(options, _NOT_FOR_LEARNING, "learn_policy, which learns a policy and values none")
    settings, question = _settings(policies={"": 0}, gamma=gamma, n_types=n_types, seed=seed, **options)
    task = Task.from_log(log, question.model_copy(update={"policies": {}, "estimators": ("drl",)}), settings)
    survey = Survey.of(task.log, settings, type_start=type_start)
    assert survey.mixture is not None
    _warn(*unused_model_options(settings, has_fold_em=False), *unused_type_start(type_start, survey.n_types))
    return PersonalisedPolicy.from_pilot(task, survey.mixture)


def sensitivity_analysis(
    log: Transitions,
    policies: Mapping[str, PolicySpec],
    gamma: float | None = None,
    n_folds: int = 5,
    seed: int = 0,
    n_types: int | str = 1,
    *,
    n_repeats: int | str = "auto",
    type_start: pd.DataFrame | None = None,
    **options: Any,
) -> Sensitivity:
    """Every contrast over a grid of ``miss_rates`` and ``false_rates``, with its tipping point."""
    if list(options.get("estimators", ())) == ["corrected"]:  # which is what the map runs
        del options["estimators"]
    _refuse(options, _NOT_FOR_THE_MAP, "sensitivity_analysis, which is `corrected` at each point of its grid")
    grid = checked(SensitivitySettings, options)
    options = {name: value for name, value in options.items() if name not in SensitivitySettings.model_fields}
    settings, question = _settings(policies=policies, gamma=gamma, seed=seed, n_types=n_types, **options)
    task, splits = map_task(log, question, settings), assign_folds(log, n_folds, n_repeats, seed)
    survey = Survey.of(task.log, settings, task.question.estimators, type_start)
    blind = [name for name, rules in task.rules(survey.n_types).items() if len(rules) == 1]
    if left_out := [name for name in policies if name not in blind]:
        _warn(f"The map leaves out the policies that read the type: {left_out}.")
    _warn(*unused_options(task, measure(task, survey)), *unused_type_start(type_start, survey.n_types))
    return sensitivity(task, survey, splits, grid)


def plan_review(
    log: Transitions,
    policies: Mapping[str, PolicySpec],
    n_subjects: int | None = None,
    seed: int = 0,
    *,
    width: float | None = None,
    **options: Any,
) -> ReviewPlan:
    """Choose whose charts to review next, so that the ``primary`` contrast's interval narrows most.

    A log that holds earlier waves, as ``validated_action`` and ``validation_chance``, is learned from.

    Args:
        n_subjects: The charts of this wave.
        width: In its place, the wanted width of the interval, from end to end.
        options: Those of `evaluate`. The plan is for `corrected` with one type, whatever they say of that.
    """
    options = {name: value for name, value in options.items() if name not in _NOT_FOR_A_PLAN}
    settings, question = _settings(policies=policies, seed=seed, **options)
    return ReviewDesign.of(log, question, settings).plan(n_subjects, width, seed)


def _warn(*sentences: str) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=3)


def _refuse(options: Collection[str], useless: Collection[str], function: str) -> None:
    for name in options:
        if name in useless:
            raise InputError(f"The option {name!r} has no meaning for {function}. Leave it out.")


def _settings(**values: Any) -> tuple[ModelSettings, Question]:
    known = [*ModelSettings.model_fields, *Question.model_fields]
    for name in values:
        if name not in known:
            raise InputError(f"There is no option {name!r}. {suggest(name, known)}")
    if isinstance(names := values.get("estimators", ()), str):
        values["estimators"] = names = (names,)
    for name in names:
        if name not in ESTIMATORS:
            raise InputError(f"There is no estimator {name!r}. {suggest(name, ESTIMATORS)}")
    if isinstance(rates := values.get("error_rates"), Mapping):
        values["error_rates"] = {name: _as_lists(own) for name, own in rates.items()}
    else:
        values["error_rates"] = _as_lists(rates)
    question = checked(Question, values)
    check_primary(question.primary, question.policies)
    return checked(ModelSettings, values), question


def _as_lists(table: Any) -> Any:
    return np.asarray(table).tolist() if isinstance(table, np.ndarray | pd.DataFrame) else table
