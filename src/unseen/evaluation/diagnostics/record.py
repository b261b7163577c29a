"""Which checks of the record bind which measurement model."""

from collections.abc import Iterator

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.misclassification import (
    claim_check,
    implied_shares_check,
    persistence_check,
    precision_check,
    previous_action_check,
)
from unseen.evaluation.diagnostics.validated import sample_checks, shows_pairs, validated_fit_checks
from unseen.evaluation.diagnostics.verdict import CheckResult
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.measurement.copies import CopyModel, holds_previous_action
from unseen.evaluation.measurement.error_rates import relative_error
from unseen.evaluation.measurement.models import Measurement, MeasurementModel
from unseen.evaluation.measurement.pairs import PairCopies
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.measurement.two_phase import EpisodeCopies
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.task import Task
from unseen.expression import PREVIOUS_ACTION


def record_checks(
    task: Task,
    measurement: Measurement,
    summary: LogSummary,
    of_views: list[CheckResult],
    model: MeasurementModel,
) -> Iterator[CheckResult]:
    """``of_views`` are the checks of the rates that a second record or a proxy gives."""
    if isinstance(model, RecordModel | PairCopies) and model.source != "exact":
        yield from _rate_checks(task, measurement, summary, of_views, model)
    elif isinstance(model, CopyModel) and measurement.validation is not None:
        yield from sample_checks(task.log, measurement.validation)
    if _reads_wrong_past(task.log, model):
        yield previous_action_check()


def _rate_checks(
    task: Task,
    measurement: Measurement,
    summary: LogSummary,
    of_views: list[CheckResult],
    model: RecordModel | PairCopies,
) -> Iterator[CheckResult]:
    log, rates, is_vouched = task.log, model.rates, task.question.errors == "random"
    by_event = model.by_event if isinstance(model, PairCopies) else (rates,)
    if not rates.is_stated:
        yield from of_views
    elif any(own.is_estimated for own in by_event):
        yield precision_check(max(relative_error(own.matrix, own.se) for own in by_event))
    if isinstance(model, PairCopies) and holds_previous_action(log):
        yield persistence_check(model.shortfall, is_vouched)
    if len(by_event) == 1:
        is_random = is_vouched or "lure" in model.estimators
        yield implied_shares_check(log, rates.matrix)
        yield from validated_fit_checks(log, summary, measurement.validation, rates, is_random)
        if rates.is_stated:
            yield from against_views(measurement.survey, of_views, rates.matrix)


def _reads_wrong_past(log: FollowedLog, model: MeasurementModel) -> bool:
    """Whether the state or a rule holds an earlier record for which the model cannot put the true action."""
    if isinstance(model, RecordModel) and model.is_exact:
        return False
    read = {*log.history, *{PREVIOUS_ACTION} & set(log.record_derived)}
    if isinstance(model, EpisodeCopies):
        read -= {*log.history}
    has_true_start = log.entry is None or isinstance(model, EpisodeCopies)
    if isinstance(model, CopyModel) and holds_previous_action(log) and has_true_start:
        read -= {PREVIOUS_ACTION} if model.source != VALIDATED or shows_pairs(log) else set()
    return bool(read)


def against_views(survey: Survey, of_views: list[CheckResult], claimed: Floats) -> Iterator[CheckResult]:
    """The claimed matrix against the learned one, if that has passed all its checks."""
    if (learned := survey.view_rates) and all(check.status == "supported" for check in of_views):
        yield claim_check(learned.source, claimed, learned.rates.matrix, learned.rates.se)
