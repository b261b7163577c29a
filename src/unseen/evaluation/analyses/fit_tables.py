"""How the fits went, as fields of `Evaluation`: the error rates, the learners, EM, and the predictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.analyses.validated_rates import rate_intervals, rates_by_outcome
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.copies import CopyModel
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.nuisances.propensity import BANDS
from unseen.evaluation.out_of_fold import OutOfFold, PredictionColumns, table_keys
from unseen.evaluation.predictions import Nuisances, Predictions
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.task import Task
from unseen.transitions import Transitions

_EM_COLUMNS = ["repeat", "fold", "converged", "iterations", "start_agreement", "fold_agreement", "error_rate"]


def describe_record(task: Task, measurement: Measurement) -> dict[str, Any]:
    """``error_rates`` are those of the estimators that rest on the fewest assumptions."""
    log, survey, model = task.log, measurement.survey, measurement.of("corrected")
    assert not isinstance(model, HiddenModel)
    source, rates = _best_rates(task, measurement, model)
    if rates is None:
        assert survey.mixture is not None
        rates = RateEstimate.stated(survey.mixture.error_rates)
    intervals = (
        rates.intervals(log.action_labels, task.question.level) if rates.is_estimated else pd.DataFrame()
    )
    validation, level = measurement.validation, task.question.level
    if validation and source == VALIDATED:
        intervals = rate_intervals(log, validation, level).drop(columns="subjects")
    return {
        "rates_by_outcome": rates_by_outcome(log, validation, level) if validation else pd.DataFrame(),
        "record": task.settings.record,
        "error_rates": _matrix(log, rates.matrix),
        "rates_source": source,
        "rate_intervals": intervals,
        "corrected_rates": _matrix(log, model.rates.matrix) if model else pd.DataFrame(),
        "corrected_by": model.source if model else "",
        "record_agreement": _agreement(log),
    }


def _best_rates(
    task: Task, measurement: Measurement, model: RecordModel | CopyModel | None
) -> tuple[str, RateEstimate | None]:
    views, by_views = measurement.survey.view_rates, measurement.survey.gives_lure_two_views(task.settings)
    if task.is_exact:
        return "exact", RateEstimate.stated(np.eye(task.log.n_actions))
    if model and model.source == VALIDATED:
        return VALIDATED, model.rates
    if views and (by_views or (model and model.rates is views.rates and views.are_identified)):
        return views.source, views.rates
    if model and not measurement.uses_em:
        return model.source, model.rates
    return "EM", None


def _matrix(log: Transitions, rates: Floats) -> pd.DataFrame:
    labels = list(log.action_labels)
    return pd.DataFrame(rates, index=pd.Index(labels, name="true"), columns=pd.Index(labels, name="recorded"))


def _agreement(log: Transitions) -> pd.DataFrame:
    if log.second_record is None:
        return pd.DataFrame()
    k, both = log.n_actions, log.second_record >= 0
    pairs = pd.MultiIndex.from_product([list(map(str, log.action_labels))] * 2, names=["recorded", "second"])
    counts = np.bincount(recorded(log)[both] * k + log.second_record[both], minlength=k * k)
    return pd.DataFrame({"rows": counts}, index=pairs).reset_index()


def learner_table(fits: Sequence[CrossFit]) -> pd.DataFrame:
    """Q and the ratio are those of each policy's first measurement model."""
    choices: dict[tuple[str, str], list[Choice]] = defaultdict(list)
    for fit in fits:
        choices["behaviour", ""] += [fold.propensity for fold in fit.summaries if fold.propensity]
        for policy, own in {own.policy: own for own in fit.policies if own.model == 0}.items():
            for of_type in (of_type for fold in own.fits for of_type in fold.choices):
                for nuisance, choice in of_type.items():
                    choices[nuisance, policy].append(choice)
    rows = [
        (
            *key,
            name,
            fmean(c.losses[name] for c in own if name in c.losses),
            fmean(c.chosen == name for c in own),
        )
        for key, own in choices.items()
        for name in dict.fromkeys(name for choice in own for name in choice.losses)
    ]
    return pd.DataFrame(rows, columns=["nuisance", "policy", "learner", "loss", "chosen"])


def calibration_table(log: Transitions, fit: CrossFit) -> pd.DataFrame:
    """With two actions, the first one's would only mirror the second's."""
    parts = [fold.calibration for fold in fit.summaries if fold.calibration is not None]
    rows = [
        (str(label), f"{low:g} to {high:g}", round(count), chance / count, seen / count)
        for a, label in enumerate(log.action_labels)
        if parts and (a or log.n_actions > 2)
        for (low, high), (count, chance, seen) in zip(pairwise(BANDS), np.sum(parts, axis=0)[a], strict=True)
        if count
    ]
    return pd.DataFrame(rows, columns=["action", "band", "rows", "predicted", "observed"])


def em_tables(fits: Sequence[CrossFit]) -> dict[str, Any]:
    folds = [(r, i, fold) for r, fit in enumerate(fits) for i, fold in enumerate(fit.summaries)]
    rows = [{"repeat": r, "fold": i, **fold.em} for r, i, fold in folds if fold.em]
    paths = [
        (r, i, step, value)
        for r, i, fold in folds
        if fold.em_path is not None
        for step, value in enumerate(fold.em_path, start=1)
    ]
    return {
        "folds": pd.DataFrame(rows, columns=_EM_COLUMNS).astype({"converged": bool, "iterations": int}),
        "convergence": pd.DataFrame(paths, columns=["repeat", "fold", "iteration", "log_likelihood"]),
    }


def out_of_fold(task: Task, fits: Sequence[CrossFit]) -> OutOfFold:
    columns = (
        PredictionColumns(own.policy, own.estimator, repeat, _by_row(own, at), at.start_value)
        for repeat, fit in enumerate(fits)
        for own in fit.policies
        if own.estimator in task.question.estimators
        for at in own.nuisances
    )
    folds = np.array([fit.fold for fit in fits])
    return OutOfFold(task.log.subject_ids, *table_keys(task.log), folds, tuple(columns))


def _by_row(predictions: Predictions, at: Nuisances) -> dict[str, Floats]:
    h, of_type = predictions.indicators[at.latent_type], predictions.actions.type_probability[at.latent_type]

    def with_type(indicator: Floats) -> Floats:
        return indicator if len(predictions.indicators) == 1 else of_type * indicator

    columns = {
        "reward": at.reward + at.outcome if at.outcome.any() else at.reward,
        "next_value": at.next_value,
        "state_ratio": at.state_ratio,
        "missing_weight": at.missing_weight,
        "indicator": with_type(h.action),
        "policy": at.policy,
        "propensity": at.propensity,
        "censoring_weight": at.censoring_weight,
        "weight": at.weight,
        "q": at.q,
        "shift_term": at.shift_term,
    }
    if predictions.scores is not None and predictions.scores.remainder is not None:
        columns["remainder"] = predictions.scores.remainder[at.latent_type]
    if h.for_reward is not None and h.for_next_value is not None:
        columns |= {
            "reward_indicator": with_type(h.for_reward),
            "next_value_indicator": with_type(h.for_next_value),
            "reward_residual": at.reward - at.mean_reward,
        }
    return columns
