"""What the whole log says of its true actions and its types, before any policy, fold or chart enters.

The workflow's stage for it is `survey`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.columns import with_history
from unseen.evaluation.history.past import summarised
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.features import choose_state_features
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import check_log
from unseen.evaluation.measurement.two_views import ViewRates
from unseen.evaluation.mixture.persistence import something_lasts
from unseen.evaluation.mixture.pilot import PilotMixture, as_type_start
from unseen.evaluation.mixture.summary import one_type
from unseen.evaluation.mixture.views import second_record_columns, view_columns
from unseen.evaluation.results import TypeResults
from unseen.evaluation.settings import HIDDEN_ACTION, ModelSettings, needs_em


@dataclass(frozen=True, eq=False)
class Survey:
    columns: StateFeatures
    """Every column of the state, with its levels."""
    features: StateFeatures
    """The default learners', as chosen on all rows. The error rates and the checks use them; no fold does."""
    view_rates: ViewRates | None
    seeks_types: bool
    """Whether EM searches for their number."""
    mixture: PilotMixture | None = None

    @classmethod
    def of(
        cls,
        log: FollowedLog,
        settings: ModelSettings,
        estimators: Collection[str] = HIDDEN_ACTION,
        type_start: pd.DataFrame | None = None,
    ) -> "Survey":
        """EM runs only if the types or one of the ``estimators`` need it."""
        check_log(log := log.without_history())
        start = None if type_start is None else as_type_start(log, type_start)
        is_exact = settings.record == "exact"
        columns = StateFeatures.describe(log)
        features = choose_state_features(log, columns, len(log))
        summary = LogSummary.of(log, StateEncoder.fit(features, log.state))
        has_views = len(second_record_columns(log) if is_exact else view_columns(log)) > 0
        view_rates = ViewRates.learn(log, summary, is_exact) if has_views else None

        # Where the action is known without a model of the outcome, a poor model would buy types for its
        # misfit. So `auto` then seeks them only if something lasts about a subject's reward or prospects.
        is_known = is_exact or (view_rates is not None and view_rates.are_identified)
        if settings.n_types == "auto" and is_known and not _lasts_beyond_history(log, summary, is_exact):
            settings = settings.model_copy(update={"n_types": 1})
        survey = cls(columns, features, view_rates, settings.n_types == "auto")
        if needs_em(estimators, settings.n_types, survey.gives_lure_two_views(settings)):
            return replace(survey, mixture=PilotMixture.fit(log, settings, start))
        return survey

    @property
    def n_types(self) -> int:
        return 1 if self.mixture is None else self.mixture.structure.n_types

    def gives_lure_two_views(self, settings: ModelSettings) -> bool:
        """Whether `lure` can do without a model of the outcome."""
        has_one_matrix = self.n_types == 1 and settings.error_model != "state" and settings.record != "exact"
        return has_one_matrix and self.view_rates is not None and self.view_rates.are_identified

    def types(self, log: FollowedLog, settings: ModelSettings) -> TypeResults:
        if self.mixture is not None and (self.seeks_types or settings.n_types != "auto"):
            return self.mixture.types
        return one_type(log, was_sought=settings.n_types == "auto")


def _lasts_beyond_history(log: FollowedLog, summary: LogSummary, is_exact: bool) -> bool:
    """An effect of the treatment so far would pass for a type. Only an exact record can tell them apart."""
    if is_exact and (wider := with_history(log, with_values=False)).history:
        log, summary = wider, summarised(wider)
    return something_lasts(log, summary)
