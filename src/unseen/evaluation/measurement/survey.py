"""What the whole log says of its true actions and its types, before any policy or fold enters.

The workflow's stage for it is `survey`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import pandas as pd

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.curvature import Curvature
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import halves, recorded
from unseen.evaluation.measurement.two_views import ViewRates
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.mixture.pilot import PilotMixture, as_type_start
from unseen.evaluation.mixture.structure import LogFeatures, choose_features
from unseen.evaluation.mixture.summary import one_type
from unseen.evaluation.mixture.views import second_record_columns, view_columns
from unseen.evaluation.nuisances.history import History
from unseen.evaluation.nuisances.missingness import Missingness
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.results import TypeResults
from unseen.evaluation.settings import HIDDEN_ACTION, ModelSettings, needs_em


@dataclass(frozen=True, eq=False)
class Survey:
    features: LogFeatures
    """As chosen without EM."""
    curvature: Curvature
    missingness: Missingness | None
    history: History | None
    validation: Validation | None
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
        start = None if type_start is None else as_type_start(log, type_start)
        is_exact = settings.record == "exact"
        features = replace(choose_features(log), record_is_exact=is_exact)
        summary = LogSummary.of(log, features.state)
        curvature, missingness = Curvature.find(summary), Missingness.find(log, summary, is_exact)

        view_rates, has_views = None, len(second_record_columns(log) if is_exact else view_columns(log)) > 0
        if has_views or curvature.of_record:
            design, record = FeatureMatrix(summary.design), recorded(log)
            learner = PropensityLearner.choose(
                design, record, log.n_actions, halves(log), curvature.of_record
            )
            # Trees that lose here would lose on a fold's fewer rows too, so the folds need not grow them.
            curvature = replace(curvature, of_record=learner.trees is not None)
            view_rates = ViewRates.learn(log, summary, learner, missingness) if has_views else None
        history, validation = History.find(log, summary), None if is_exact else Validation.find(log, summary)

        # Where the action is known without a model of the outcome, a poor model would buy types for its
        # misfit. So `auto` then seeks them only if something lasts about a subject's reward or prospects.
        is_known = is_exact or (view_rates is not None and view_rates.are_identified)
        if settings.n_types == "auto" and is_known and not (history and history.lasting):
            settings = settings.model_copy(update={"n_types": 1})
        survey = cls(
            features, curvature, missingness, history, validation, view_rates, settings.n_types == "auto"
        )
        if needs_em(estimators, settings.n_types, survey.gives_lure_two_views(settings)):
            return replace(survey, mixture=PilotMixture.fit(log, features, settings, start))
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
