"""Which measurement model each estimator gets, from what the user knows and what the log holds."""

from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.logs import halves, unchecked_action
from unseen.evaluation.measurement.further_views import FurtherViews, Views
from unseen.evaluation.measurement.hidden import HiddenModel
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE
from unseen.evaluation.task import Task, require_better_than_chance

MeasurementModel: TypeAlias = RecordModel | HiddenModel


@dataclass(frozen=True, eq=False)
class Measurement:
    survey: Survey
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


def measure(task: Task, survey: Survey) -> Measurement:
    """`corrected` takes the first that exists of stated, validated and learned rates."""
    log, rates, asked = task.log, task.question.error_rates, dict.fromkeys(task.question.estimators)
    if "posterior" in asked:  # it is checked against `lure`
        asked["lure"] = None
    by_views = ["lure"] if "lure" in asked and survey.gives_lure_two_views(task.settings) else []
    models: list[MeasurementModel] = []
    if hidden := tuple(name for name in HIDDEN_ACTION if name in asked and name not in by_views):
        models.append(HiddenModel(hidden))

    if "corrected" in asked:
        if task.is_exact:
            models.append(RecordModel(("corrected",), "exact", np.eye(log.n_actions)))
        elif rates is not None:
            models.append(at_stated_rates(np.array(rates, dtype=float), survey))
        elif survey.validation is not None and unchecked_action(log) is None:
            estimated = survey.validation.rates(log)
            if not survey.validation.trust.all():
                require_better_than_chance(estimated.matrix)
            models.append(
                RecordModel(("corrected",), "validated rows", estimated.matrix, survey.trust, estimated)
            )
        else:
            by_views.append("corrected")
    if by_views:
        models.append(_with_views(log, survey, tuple(by_views)))

    if trusting := tuple(name for name in asked if name in NAIVE):
        models.append(RecordModel(trusting, "exact", np.eye(log.n_actions)))
    return Measurement(survey, tuple(models))


def _with_views(log: FollowedLog, survey: Survey, estimators: tuple[str, ...]) -> RecordModel:
    learned = survey.view_rates
    assert learned is not None
    views, rates = Views(view_columns(log), learned.presence, learned.strata), learned.rates

    @cache
    def on_all_rows() -> FurtherViews:
        design = StateEncoder.fit(survey.features, log.state).design(log.state)
        return FurtherViews.fit(
            views, rates.bridge(log), design, learned.missing_weights, halves(log.subject)
        )

    return RecordModel(estimators, learned.source, rates.matrix, survey.trust, rates, views, on_all_rows)


def at_stated_rates(matrix: Floats, survey: Survey) -> RecordModel:
    return RecordModel(("corrected",), "given", matrix, survey.trust)
