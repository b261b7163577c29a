"""The pilot fit, on all subjects: the model's structure, the types, and the checks that need no policy.

The workflow's stage for it is `survey`. What passes to the folds is its discrete choices, its types as one
start for EM, and the few numbers that describe the record: error rates, and weights for lost steps.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.actions.further_views import second_record_columns, view_columns
from unseen.evaluation.actions.validation import Validation
from unseen.evaluation.actions.view_rates import ViewRates
from unseen.evaluation.checks import (
    artefacts,
    calibration,
    heterogeneity,
    identification,
    independence,
    stability,
)
from unseen.evaluation.checks.fitted_views import FittedViews
from unseen.evaluation.checks.propensity import propensity_check
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.curvature import Curvature
from unseen.evaluation.features.history import History
from unseen.evaluation.features.losses import Losses
from unseen.evaluation.features.selection import LogFeatures, choose_features
from unseen.evaluation.features.summary import LogSummary
from unseen.evaluation.latent.budget import SUBJECTS_PER_TYPE, em_rows
from unseen.evaluation.latent.model import Posterior
from unseen.evaluation.latent.selection import CandidateModel, select_model
from unseen.evaluation.latent.structure import ModelStructure
from unseen.evaluation.latent.summary import one_type, summarise_types
from unseen.evaluation.logs import halves, knows_propensity, recorded, subsample
from unseen.evaluation.nuisances.behaviour import BehaviourLearner
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.results import TypeResults
from unseen.evaluation.settings import HIDDEN_ACTION, ModelSettings, needs_em
from unseen.transitions import Transitions

ROUNDING = 1e-3
"""By which a subject's probabilities may miss 1, as they do once saved as text."""


@dataclass(frozen=True, eq=False)
class PilotMixture:
    structure: ModelStructure
    posterior: Posterior
    """It labels the types and is compared with the folds; no estimate uses it."""
    error_rates: Floats
    types: TypeResults
    checks: tuple[CheckResult, ...]
    type_start: Floats | None
    """The encoder's posterior, if it has as many types as the structure."""
    em_subjects: Flags
    """Per subject, whether EM uses it in the folds. All, unless the log is large."""


@dataclass(frozen=True, eq=False)
class Pilot:
    features: LogFeatures
    """As chosen without EM."""
    curvature: Curvature
    losses: Losses | None
    history: History | None
    validation: Validation | None
    view_rates: ViewRates | None
    propensity_check: CheckResult | None
    mixture: PilotMixture | None

    def types(self, log: Transitions, settings: ModelSettings) -> TypeResults:
        if self.mixture is not None and self.narrowed(settings) is settings:
            return self.mixture.types
        return one_type(log, was_sought=settings.n_types == "auto")

    def narrowed(self, settings: ModelSettings) -> ModelSettings:
        """Where the action is known without a model of the outcome, `auto` seeks types only if something
        lasts about a subject's reward or prospects. A poor model would otherwise buy types for its misfit."""
        is_read = settings.record == "exact" or (self.view_rates and self.view_rates.are_identified)
        if settings.n_types == "auto" and is_read and not (self.history and self.history.lasting):
            return settings.model_copy(update={"n_types": 1})
        return settings

    def has_two_views(self, settings: ModelSettings) -> bool:
        """Whether `lure` can do without a model of the outcome."""
        has_one_matrix = self.n_types == 1 and settings.error_model != "state" and settings.record != "exact"
        return has_one_matrix and self.view_rates is not None and self.view_rates.are_identified

    @property
    def n_types(self) -> int:
        return 1 if self.mixture is None else self.mixture.structure.n_types


def run_pilot(
    log: Transitions,
    settings: ModelSettings,
    type_start: pd.DataFrame | None = None,
    estimators: Collection[str] = HIDDEN_ACTION,
) -> Pilot:
    """EM runs only if the types or one of the ``estimators`` need it.

    ``type_start`` is a frame of type probabilities indexed by subject, such as the encoder's posterior.
    """
    start = None if type_start is None else _as_start(log, type_start)
    pilot = _without_em(log, settings)
    settings = pilot.narrowed(settings)
    if needs_em(estimators, settings.n_types, pilot.has_two_views(settings)):
        return replace(pilot, mixture=fit_pilot_mixture(log, pilot.features, settings, start))
    return pilot


def _without_em(log: Transitions, settings: ModelSettings) -> Pilot:
    is_exact = settings.record == "exact"
    features = replace(choose_features(log), record_is_exact=is_exact)
    summary = LogSummary.of(log, features.state)
    curvature, losses = Curvature.find(summary), Losses.find(log, summary, is_exact)
    view_rates, has_views = None, len(second_record_columns(log) if is_exact else view_columns(log)) > 0
    if has_views or curvature.of_record:
        design, record = FeatureMatrix(summary.design), recorded(log)
        learner = BehaviourLearner.choose(design, record, log.n_actions, halves(log), curvature.of_record)
        # Trees that lose here would lose on a fold's fewer rows too, so the folds need not grow them.
        curvature = replace(curvature, of_record=learner.trees is not None)
        view_rates = ViewRates.learn(log, summary, learner, losses) if has_views else None
    return Pilot(
        features,
        curvature,
        losses,
        History.find(log, summary),
        None if is_exact else Validation.find(log, summary),
        view_rates,
        propensity_check(log, summary, is_exact) if knows_propensity(log).any() else None,
        None,
    )


def fit_pilot_mixture(
    log: Transitions, features: LogFeatures, settings: ModelSettings, start: Floats | None = None
) -> PilotMixture:
    chosen, search = select_model(log, features, settings, start)
    checks, fit = tuple(_checks(chosen)), chosen.fit
    structure, sample, run = fit.structure, fit.sample, fit.run
    if fit.log is not log:
        sample = fit.scaling.sample(log, structure.state_errors)
        run = replace(run, posterior=run.model.infer(sample)[0])
    rows, least_subjects = em_rows(structure, log.n_actions, settings), SUBJECTS_PER_TYPE * structure.n_types
    return PilotMixture(
        structure,
        run.posterior,
        run.posterior.error_matrix(sample.record),
        summarise_types(log, structure, sample, run, search),
        checks,
        start if start is not None and len(start) == structure.n_types else None,
        subsample(log, rows, settings.seed, least_subjects)[1],
    )


def _checks(chosen: CandidateModel) -> Iterator[CheckResult]:
    fit, views = chosen.fit, FittedViews.of(chosen.fit)
    yield from identification.structure_checks(views)
    yield from independence.independence_checks(views)
    yield from identification.strength_checks(views)
    yield from artefacts.artefact_checks(fit)
    yield identification.learned_matrix_check(fit.run.model.error_matrices(fit.sample))
    yield from calibration.calibration_checks(views)
    yield calibration.skewness_check(fit)
    yield heterogeneity.heterogeneity_check(chosen.persistence, fit.structure.n_types)
    if fit.structure.n_types > 1:
        yield stability.smallest_type_check(fit.smallest_type)


def _as_start(log: Transitions, frame: pd.DataFrame) -> Floats:
    table = frame.reindex(log.subject_ids).to_numpy(dtype=float)
    if (
        not np.isfinite(table).all()
        or (table < 0).any()
        or not np.allclose(table.sum(axis=1), 1, atol=ROUNDING)
    ):
        raise InputError("type_start must be indexed by subject, with probabilities that sum to 1 for each.")
    return np.ascontiguousarray(table.T)
