"""Which measurement model each estimator gets, from what the user knows and what the log holds."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeAlias

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.logs import halves, has_enough_charts
from unseen.evaluation.measurement.copies import CopyModel, holds_previous_action
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.evidence import Evidence
from unseen.evaluation.measurement.further_views import FurtherViews, Views
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.pairs import PairCopies, RecordedPairs
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.measurement.two_phase import two_phase
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE, RatesByEvent, rate_tables
from unseen.evaluation.task import Task

MeasurementModel: TypeAlias = RecordModel | HiddenModel | CopyModel


@dataclass(frozen=True, eq=False)
class Measurement:
    survey: Survey
    validation: Validation | None
    models: tuple[MeasurementModel, ...]

    @property
    def n_types(self) -> int:
        return self.survey.n_types

    @property
    def uses_em(self) -> bool:
        """Whether EM runs in the folds."""
        return self.n_types > 1 or any(isinstance(model, HiddenModel) for model in self.models)

    def of(self, estimator: str) -> MeasurementModel | None:
        return next((model for model in self.models if estimator in model.estimators), None)

    def history(self, log: FollowedLog) -> tuple[str, ...]:
        """The summaries of the past that any estimator has in its state."""
        return (model.completed if isinstance(model := self.of("corrected"), CopyModel) else log).history


def measure(task: Task, survey: Survey) -> Measurement:
    log, asked = task.log, dict.fromkeys(task.question.estimators)
    if "posterior" in asked:  # it is checked against `lure`
        asked["lure"] = None
    by_views = "lure" in asked and survey.gives_lure_two_views(task.settings)
    validation = None if task.is_exact else Validation.find(log)
    models: list[MeasurementModel] = []
    if hidden := tuple(name for name in HIDDEN_ACTION if name in asked and not (by_views and name == "lure")):
        models.append(HiddenModel(hidden))

    if "corrected" in asked:
        corrected = Corrections(task, survey).best(validation)
        if by_views and isinstance(corrected, RecordModel) and corrected.views:  # the two share their fits
            corrected, by_views = replace(corrected, estimators=("lure", "corrected")), False
        models.append(corrected)
    if by_views:
        models.append(_with_views(log, survey, "lure"))

    if trusting := tuple(name for name in asked if name in NAIVE):
        models.append(RecordModel.exact(trusting, log.n_actions))
    return Measurement(survey, validation, tuple(models))


@dataclass(frozen=True, eq=False)
class Corrections:
    """The measurement models of `corrected`."""

    task: Task
    survey: Survey

    def best(self, validation: Validation | None) -> RecordModel | CopyModel:
        """Validated charts, which assume least; then stated rates; then those that further views give."""
        log, question = self.task.log, self.task.question
        if self.task.is_exact:
            return RecordModel.exact(("corrected",), log.n_actions)
        stated = [RateEstimate.stated(table) for table in rate_tables(question.error_rates)]
        has_rates, is_vouched = stated or self.survey.view_rates, stated and question.errors == "random"
        if validation is not None and (not has_rates or (has_enough_charts(log) and not is_vouched)):
            return two_phase(self.task, validation, self._evidence)
        if stated:
            return self.at_stated(*stated)
        return self._spanning(_with_views(log, self.survey, "corrected"))

    def at_stated(self, *rates: RateEstimate) -> RecordModel | CopyModel:
        if len(rates) > 1:
            return PairCopies.spanning(self.task, self._pairs, rates, "given")
        return self._spanning(RecordModel(("corrected",), "given", rates[0]))

    def _spanning(self, model: RecordModel) -> RecordModel | CopyModel:
        """With the true previous action, and with the other end of the range, where those are needed."""
        if model.is_exact:
            return model
        if holds_previous_action(self.task.log):
            return PairCopies.spanning(self.task, self._pairs, [model.rates], model.source)
        if self.task.question.errors == "random":
            return model
        return replace(
            model, ends=(RecordModel(model.estimators, model.source, model.rates, follows_record=True),)
        )

    @cached_property
    def _evidence(self) -> Evidence:
        mixture = self.survey.mixture if self.survey.n_types > 1 else None
        return Evidence.of(self.task.log, mixture.posterior.types if mixture else None)

    @cached_property
    def _pairs(self) -> RecordedPairs:
        by_event = isinstance(self.task.question.error_rates, RatesByEvent)
        return RecordedPairs(self.task.log, self._evidence, by_event)


def _with_views(log: FollowedLog, survey: Survey, estimator: str) -> RecordModel:
    learned = survey.view_rates
    assert learned is not None
    views, rates = Views(view_columns(log), learned.presence, learned.strata), learned.rates

    @cache
    def on_all_rows() -> FurtherViews:
        design = StateEncoder.fit(survey.features, log.state).design(log.state)
        return FurtherViews.fit(
            views, rates.bridge(log), design, learned.missing_weights, halves(log.subject)
        )

    return RecordModel((estimator,), learned.source, rates, views, on_all_rows)
