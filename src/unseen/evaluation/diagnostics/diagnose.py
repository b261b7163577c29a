"""Every check that binds an estimate. All verdicts come from here, and no number goes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np

from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.cumulative import Cumulative
from unseen.evaluation.diagnostics import stability
from unseen.evaluation.diagnostics.history import RecordedPast, cumulative_weights_check
from unseen.evaluation.diagnostics.identification import (
    FittedViews,
    learned_matrix_check,
    reward_checks,
    strength_checks,
)
from unseen.evaluation.diagnostics.independence import independence_checks
from unseen.evaluation.diagnostics.misclassification import (
    diverged_check,
    view_checks,
)
from unseen.evaluation.diagnostics.missingness import (
    follow_up_checks,
    missingness_check,
    trend_beyond_the_log,
    trend_check,
)
from unseen.evaluation.diagnostics.mixture_fit import artefact_checks, calibration_check, skewness_check
from unseen.evaluation.diagnostics.positivity import (
    PooledOverlap,
    one_cluster_check,
    overlap_checks,
    propensity_check,
)
from unseen.evaluation.diagnostics.record import against_views, record_checks
from unseen.evaluation.diagnostics.screening import set_aside_check
from unseen.evaluation.diagnostics.state import heterogeneity_check, response_check
from unseen.evaluation.diagnostics.validated import count_check
from unseen.evaluation.diagnostics.verdict import CheckResult, Verdicts
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import Past, has_past, summarised
from unseen.evaluation.inference import Estimates
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.learners.features import set_aside
from unseen.evaluation.learners.screening import screened_rows
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import knows_propensity
from unseen.evaluation.measurement.copies import CopyModel, RowCopies, holds_previous_action
from unseen.evaluation.measurement.evidence import Evidence
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.measurement.two_phase import EpisodeCopies
from unseen.evaluation.mixture.persistence import lasting_response
from unseen.evaluation.mixture.pilot import PilotMixture
from unseen.evaluation.nuisances.missingness import missing_kinds, unmatched_steps
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.settings import CORRECTING, HIDDEN_ACTION, NAIVE, SINGLE_MODEL
from unseen.evaluation.task import Task


@dataclass(frozen=True, eq=False)
class LogChecks:
    """What no policy and no stated matrix enters, and so is found once."""

    summary: LogSummary
    of_views: list[CheckResult]
    """Of the rates that a second record or a proxy gives, if there is one."""
    binding_all: list[CheckResult]
    recorded_past: Callable[[bool], RecordedPast]
    """For a record that may be wrong; beyond the true previous action, if that is asked for."""


def diagnose_log(task: Task, measurement: Measurement, fits: Sequence[CrossFit]) -> LogChecks:
    log, survey = task.log, measurement.survey
    summary = LogSummary.of(log, StateEncoder.fit(survey.features, log.state))
    of_views = view_checks(log, summary, survey.view_rates) if survey.view_rates else []
    checks = list(follow_up_checks(log)) if log.horizon is not None else []
    if missing_kinds(log, unmatched_steps(log)).any():
        checks.insert(0, missingness_check(log, summary, task.is_exact))
    if knows_propensity(log).any():
        checks.append(propensity_check(log, summary.design, task.is_exact))
    if task.is_exact:
        checks += against_views(survey, of_views, np.eye(log.n_actions))
    narrowest = min((fold.features for fit in fits for fold in fit.summaries), key=lambda own: own.n_linear)
    if columns := set_aside(survey.columns, narrowest):
        checks.append(set_aside_check(screened_rows(log, survey.columns), narrowest, columns))
    judged = [name for model in measurement.models for name in model.estimators if task.is_judged(name)]
    checks = [check.only_for("", judged) for check in checks]
    checks += _response_checks(log, measurement, summary, judged)

    @cache
    def recorded_past(beyond_previous: bool) -> RecordedPast:
        if beyond_previous:
            return RecordedPast.of(Past.of(Evidence.of(log).log), skips_a_step=True)
        return RecordedPast.of(Past.of(log.without_history(), survey.features))

    return LogChecks(summary, of_views, [*_em_checks(task, measurement, fits), *checks], recorded_past)


def _response_checks(
    log: FollowedLog, measurement: Measurement, summary: LogSummary, judged: list[str]
) -> Iterator[CheckResult]:
    """For the estimators without types. With validated episodes, `corrected`'s reads true actions."""
    without_types = [name for name in judged if measurement.n_types == 1 or name in NAIVE]
    if "corrected" in without_types and isinstance(model := measurement.of("corrected"), EpisodeCopies):
        without_types.remove("corrected")
        correlation = lasting_response(completed := model.completed.without_repeats(), summarised(completed))
        yield response_check(correlation).only_for("", ["corrected"])
    if without_types:
        is_summarised, log = not log.history and log.is_repeat is None, log.without_repeats()
        correlation = lasting_response(log, summary if is_summarised else summarised(log))
        yield response_check(correlation).only_for("", without_types)


def diagnose(
    task: Task,
    measurement: Measurement,
    fits: Sequence[CrossFit],
    estimates: Estimates,
    of_log: LogChecks,
    cumulative: Sequence[Cumulative] = (),
) -> tuple[Verdicts, list[dict[str, object]]]:
    """The verdicts, and the rows of `Evaluation.overlap`."""
    overlap, of_positivity = _positivity(task, fits, estimates)
    checks = [*of_log.binding_all, *of_positivity, *_estimate_checks(task, estimates)]
    if task.log.outlasting:
        gain = trend_beyond_the_log(task.log, of_log.summary)
        checks += [
            trend_check(policy, found, gain, task.is_risk).only_for(policy, [name])
            for (policy, name), found in estimates.items()
            if task.is_judged(name) and not found.has_diverged
        ]
    checks += _history_checks(task, measurement, fits[0], of_log, cumulative, estimates)
    for position in dict.fromkeys(own.model for own in fits[0].policies if not task.is_exact):
        model = measurement.models[position]
        found = record_checks(task, measurement, of_log.summary, of_log.of_views, model)
        checks += [check.only_for("", model.estimators) for check in found]
    return Verdicts(tuple(checks), task.is_exact), overlap


def subgroup_checks(
    task: Task, measurement: Measurement, fits: Sequence[CrossFit], estimates: Estimates
) -> list[CheckResult]:
    """For a ``task`` whose weights are zero outside the subgroup."""
    checks = [*_positivity(task, fits, estimates, is_subgroup=True)[1], *_estimate_checks(task, estimates)]
    model, validation = measurement.of("corrected"), measurement.validation
    if (
        isinstance(model, CopyModel)
        and model.source == VALIDATED
        and validation
        and not validation.weight.all()
    ):
        checks.append(count_check(task.log, validation).only_for("", model.estimators))
    if not any(own.degrees_of_freedom for own in estimates.values()):
        checks.insert(0, one_cluster_check().only_for("", task.question.estimators))
    return checks


def mixture_checks(log: FollowedLog, pilot: PilotMixture, types_only: bool = False) -> Iterator[CheckResult]:
    if not types_only:
        fit = pilot.rebuild(log)
        views = FittedViews.of(fit)
        yield from reward_checks(views)
        yield from independence_checks(views)
        yield from strength_checks(views)
        yield from artefact_checks(fit)
        yield learned_matrix_check(fit.run.model.error_matrices(fit.sample))
        yield calibration_check(views)
        yield skewness_check(fit)
    yield heterogeneity_check(pilot.persistence, pilot.structure.n_types)
    if pilot.structure.n_types > 1:
        yield stability.smallest_type_check(pilot.posterior.types[:, pilot.own_subjects].sum(axis=1).min())


def _em_checks(task: Task, measurement: Measurement, fits: Sequence[CrossFit]) -> list[CheckResult]:
    """They bind the estimators that rest on EM. With several types, every correcting estimator does."""
    if not measurement.uses_em:
        return []
    assert measurement.survey.mixture is not None
    # With an exact record, the checks of how well EM found the action have nothing to say.
    checks = list(mixture_checks(task.log, measurement.survey.mixture, types_only=task.is_exact))
    checks += stability.em_checks([fold.em for fit in fits for fold in fit.summaries if fold.em])
    if task.learners.enter_em and not task.is_exact:
        checks.append(stability.user_learners_check())
    if measurement.n_types > 1:
        return [c.only_for("", CORRECTING) if c.estimators == HIDDEN_ACTION else c for c in checks]
    without_em = [
        name
        for model in measurement.models
        if not isinstance(model, HiddenModel)
        for name in model.estimators
    ]
    return [c.only_for("", [name for name in c.estimators if name not in without_em]) for c in checks]


def _positivity(
    task: Task, fits: Sequence[CrossFit], estimates: Estimates, is_subgroup: bool = False
) -> tuple[list[dict[str, object]], list[CheckResult]]:
    """The estimators of one measurement model share their weights. A diverged correction's mean nothing."""
    rows: list[dict[str, object]] = []
    checks: list[CheckResult] = []
    by_estimator = zip(*((*fit.policies, *fit.learned) for fit in fits), strict=True)
    for (policy, _), group in groupby(by_estimator, key=lambda same: (same[0].policy, same[0].model)):
        sharing = list(group)
        estimators = [same[0].estimator for same in sharing]
        pooled = PooledOverlap.of(task, sharing[0], [fit.fold for fit in fits], is_subgroup)
        rows += [{"policy": policy, "estimator": name, **pooled.figures} for name in estimators]
        judged = [name for name in estimators if task.is_judged(name)]
        diverged = [
            name
            for name in judged
            if not task.is_exact and (policy, name) in estimates and estimates[policy, name].has_diverged
        ]
        if diverged:
            checks.append(diverged_check(policy).only_for(policy, diverged))
        if standing := [name for name in judged if name not in diverged]:
            checks += [check.only_for(policy, standing) for check in overlap_checks(policy, pooled)]
    return rows, checks


def _history_checks(
    task: Task,
    measurement: Measurement,
    fit: CrossFit,
    of_log: LogChecks,
    cumulative: Sequence[Cumulative],
    estimates: Estimates,
) -> Iterator[CheckResult]:
    """The estimators of one measurement model share their weights and their residuals."""
    for own in cumulative:
        check = cumulative_weights_check(own, estimates[own.policy, own.estimators[0]])
        yield check.only_for(own.policy, own.estimators)
    for predictions in fit.policies if not task.is_exact and has_past(task.log) else ():
        model, name = measurement.models[predictions.model], predictions.estimator
        if name == model.estimators[0] and task.is_judged(name) and not isinstance(model, EpisodeCopies):
            past = of_log.recorded_past(isinstance(model, RowCopies) and holds_previous_action(task.log))
            yield past.check(predictions.policy, predictions).only_for(predictions.policy, model.estimators)


def _estimate_checks(task: Task, estimates: Estimates) -> Iterator[CheckResult]:
    low, high = task.estimand.value_range(task.log)
    for (policy, name), found in estimates.items():
        if not task.is_judged(name):
            continue
        checks = [
            stability.possible_check(policy, found, low, high),
            stability.range_check(policy, found, low, high),
        ]
        if name in SINGLE_MODEL:
            checks.append(stability.single_model_check(name))
        if name == "posterior":
            checks.append(stability.lure_check(policy, name, found, estimates[policy, "lure"]))
        if len(found.repeats) > 1:
            checks.append(stability.split_check(policy, found))
        yield from (check.only_for(policy, [name]) for check in checks)
