"""The library's entry points. They run the same steps as the workflow, in one process."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from unseen.errors import InputError, suggest
from unseen.evaluation.aggregate import aggregate
from unseen.evaluation.em import maximise
from unseen.evaluation.fold_fit import fit_fold
from unseen.evaluation.personalise import PersonalisedPolicy
from unseen.evaluation.question import Plan
from unseen.evaluation.results import Evaluation, Sensitivity
from unseen.evaluation.sample import Layout
from unseen.evaluation.scoring import needs_em, score_fold
from unseen.evaluation.sensitivity import sensitivity
from unseen.evaluation.settings import ESTIMATORS, ModelSettings, Question, SensitivitySettings
from unseen.evaluation.survey import survey
from unseen.folds import assign_folds
from unseen.policy import PolicySpec
from unseen.transitions import Transitions

S = TypeVar("S", bound=BaseModel)


def evaluate(
    log: Transitions,
    policies: Mapping[str, PolicySpec],
    gamma: float = 0.9,
    estimators: Sequence[str] = ("lure", "drl"),
    n_folds: int = 5,
    seed: int = 0,
    error_rates: Any = None,
    initial_states: pd.DataFrame | None = None,
    n_types: int | str = 1,
    *,
    n_repeats: int | str = "auto",
    type_start: pd.DataFrame | None = None,
    **options: Any,
) -> Evaluation:
    """Estimate each policy's value E Σ γᵗ Rₜ, with an interval and a verdict on whether to believe it.

    Args:
        policies: Names with actions, expressions, probabilities or functions; see `unseen.policy.Policy`.
        estimators: Among lure, posterior, corrected, and the record-trusting drl, fqe, mis, sis and lstd.
        error_rates: Known matrix[true][recorded] for corrected; by default from the log's validated rows.
        initial_states: A frame of states; by default each episode's first.
        n_types: The number of latent types, or "auto".
        n_repeats: Splits to average over; "auto" takes three for a small log and one otherwise.
        type_start: Type probabilities by subject, such as `fit_types` gives, as one more start for EM.
        options: Any other field of `ModelSettings` or `Question`, such as ``q_learner`` or ``level``.
    """
    settings, question = _settings(
        policies=policies,
        gamma=gamma,
        estimators=estimators,
        seed=seed,
        error_rates=error_rates,
        initial_states=initial_states,
        n_types=n_types,
        **options,
    )
    expected = 2 if settings.n_types == "auto" else settings.n_types
    plan = Plan.make(log, question, expected)  # refuse before fitting
    splits = assign_folds(log, n_folds, n_repeats, seed)
    surveyed = survey(log, settings, type_start)
    if surveyed.n_types != expected:
        plan = Plan.make(log, question, surveyed.n_types)
    with_em = needs_em(surveyed, question)
    scores = [
        [
            score_fold(
                log,
                surveyed,
                fit_fold(log, surveyed, held, settings) if with_em else held,
                question,
                settings,
                plan,
            )
            for held in (split == fold for fold in range(n_folds))
        ]
        for split in splits
    ]
    return aggregate(log, surveyed, scores, question, plan)


def learn_policy(
    log: Transitions, gamma: float = 0.9, n_types: int | str = "auto", seed: int = 0, **options: Any
) -> PersonalisedPolicy:
    """Learn the personalised policy from the whole log. `evaluate` gives its value, on held-out subjects."""
    settings, question = _settings(policies={"": 0}, gamma=gamma, n_types=n_types, seed=seed, **options)
    surveyed = survey(log, settings)
    layout = Layout.fit(surveyed.form, log)
    model = maximise(layout.sample(log), surveyed.form, surveyed.posterior)
    return PersonalisedPolicy.learn(log, layout, model, surveyed.posterior.weights, question)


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
    if isinstance(values.get("error_rates"), np.ndarray | pd.DataFrame):
        values["error_rates"] = np.asarray(values["error_rates"]).tolist()
    return checked(ModelSettings, values), checked(Question, values)


def checked(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings from the values that are their fields, with a one-line error."""
    try:
        return kind(**{name: value for name, value in values.items() if name in kind.model_fields})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{first['loc'][0]} is {first['input']!r}. {first['msg']}.") from None


def sensitivity_analysis(
    log: Transitions,
    policies: Mapping[str, PolicySpec],
    gamma: float = 0.9,
    n_folds: int = 5,
    seed: int = 0,
    n_types: int | str = 1,
    *,
    n_repeats: int | str = "auto",
    **options: Any,
) -> Sensitivity:
    """Every contrast over a grid of ``miss_rates`` and ``false_rates``, with its tipping point."""
    grid = checked(SensitivitySettings, options)
    options = {name: value for name, value in options.items() if name not in SensitivitySettings.model_fields}
    settings, question = _settings(policies=policies, gamma=gamma, seed=seed, n_types=n_types, **options)
    return sensitivity(
        log, question, assign_folds(log, n_folds, n_repeats, seed), grid, survey(log, settings)
    )
