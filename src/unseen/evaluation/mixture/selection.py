"""Fit the mixture to a whole log, choosing its non-linear terms and its number of types."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import Term
from unseen.evaluation.learners.terms import choose_terms
from unseen.evaluation.logs import subsample
from unseen.evaluation.mixture.budget import PILOT_ROWS, SEARCH_ROWS, SUBJECTS_PER_TYPE, em_rows, trial_steps
from unseen.evaluation.mixture.extensions import FittedMixture, fit_mixture
from unseen.evaluation.mixture.persistence import NEGLIGIBLE_PERSISTENCE, Persistence, persistence_after
from unseen.evaluation.mixture.sample import SampleScaling
from unseen.evaluation.mixture.structure import SELECTION_ROWS, LogFeatures, ModelStructure
from unseen.evaluation.numerics import one_hot
from unseen.evaluation.settings import ModelSettings

LEAST_SUBJECTS_PER_TYPE = 30
"""The usual floor for a mean over subjects to be about normal."""
TYPES_PLANNED_FOR = 3
"""The search needs subjects for this many types: for two, and some to spare."""
LEAST_GAIN = 10
"""In log-likelihood, for one more type. AIC alone asks too little of a model with few parameters."""
NEARLY_LEAST = 1.3
"""If no number of types removes the persistence, the fewest within this factor of the least is taken."""
MOST_TERMS = 30
"""From both selections within the types together."""
NO_DIFFERENCES = "Subjects show no lasting differences beyond their state, so one type is fitted."


@dataclass(frozen=True, eq=False)
class CandidateModel:
    fit: FittedMixture
    persistence: Persistence

    @classmethod
    def of(cls, fit: FittedMixture) -> "CandidateModel":
        return cls(fit, persistence_after(fit.log, fit.structure, fit.sample, fit.run))


@dataclass(frozen=True, eq=False)
class TypeSearch:
    """How the number of types was reached."""

    table: pd.DataFrame
    note: str
    too_few_subjects: bool


def select_model(
    log: FollowedLog, features: LogFeatures, settings: ModelSettings, type_start: Floats | None
) -> tuple[CandidateModel, TypeSearch]:
    scaling = SampleScaling.fit(features, subsample(log, PILOT_ROWS, settings.seed)[0])

    def subjects_for(rows: int, n_types: int) -> tuple[FollowedLog, Floats | None]:
        part, kept = subsample(log, rows, settings.seed, SUBJECTS_PER_TYPE * n_types)
        return part, None if type_start is None else type_start[:, kept]

    def affordable(n_types: int) -> int:
        structure = replace(ModelStructure.simplest(scaling.features), n_types=n_types)
        return min(PILOT_ROWS, em_rows(structure, log.n_actions, settings))

    if (n_types := settings.n_types) != "auto":
        if n_types > 1 and log.n_subjects < 2 * n_types:
            raise InputError(f"{log.n_subjects} subjects cannot have {n_types} types. Lower n_types.")
        part, start = subjects_for(affordable(n_types), n_types)
        chosen = CandidateModel.of(fit_mixture(part, scaling, scaling.sample(part), settings, n_types, start))
        too_few = n_types > 1 and chosen.fit.smallest_type < LEAST_SUBJECTS_PER_TYPE
        note = f"The number of types was set to {n_types}."
        if too_few:
            note += f" The subjects cannot support them: one has fewer than {LEAST_SUBJECTS_PER_TYPE}."
        search = TypeSearch(_table([chosen], chosen), note, too_few)
    else:
        part, start = subjects_for(
            min(SEARCH_ROWS, affordable(2)), min(settings.max_types, TYPES_PLANNED_FOR)
        )
        chosen, search = _search(part, scaling, settings, start)
        if part is not log:
            search = replace(
                search, note=f"{search.note} The number was chosen on a random sample of the subjects."
            )
    found = chosen.fit.structure.n_types
    final = subjects_for(affordable(found), found)[0]
    return _finish(chosen, final if len(final) > len(part) else part, settings), search


def _terms_within(fit: FittedMixture, hidden: bool) -> tuple[Term, ...]:
    """The terms that help within each row's likeliest type, and its likeliest or its recorded action."""
    rows, weights, linear = (
        slice(SELECTION_ROWS),
        fit.run.posterior.weights,
        replace(fit.structure.state, terms=()),
    )
    actions = weights.sum(axis=0).argmax(axis=0) if hidden else fit.sample.record
    return choose_terms(
        linear,
        fit.sample.design[: linear.size, rows],
        np.vstack([view.features(fit.log)[:, rows] for view in fit.structure.views]),
        one_hot(actions[rows], fit.log.n_actions),
        one_hot(weights.sum(axis=1).argmax(axis=0)[rows], fit.structure.n_types),
    )


def _with_terms(log: FollowedLog, features: LogFeatures, terms: tuple[Term, ...]) -> SampleScaling:
    state = replace(features.state, terms=tuple(dict.fromkeys(terms))[:MOST_TERMS])
    return SampleScaling.fit(replace(features, state=state), log)


def _search(
    log: FollowedLog, scaling: SampleScaling, settings: ModelSettings, type_start: Floats | None
) -> tuple[CandidateModel, TypeSearch]:
    """Add a type while subjects still differ lastingly. Likelihood alone would buy types for any misfit."""
    sample = scaling.sample(log)
    tried = [CandidateModel.of(fit_mixture(log, scaling, sample, settings, 1, None))]
    viable, too_few = tried.copy(), log.n_subjects < TYPES_PLANNED_FOR * LEAST_SUBJECTS_PER_TYPE
    while not too_few and viable[-1].persistence.is_clear and len(tried) < settings.max_types:
        last, fit = viable[-1].fit, fit_mixture(log, scaling, sample, settings, len(tried) + 1, type_start)
        tried.append(CandidateModel.of(fit))
        too_few = fit.smallest_type < LEAST_SUBJECTS_PER_TYPE
        gain = fit.run.log_likelihood - last.run.log_likelihood
        if too_few or gain < max(fit.n_parameters - last.n_parameters, LEAST_GAIN):
            break
        viable.append(tried[-1])
    chosen = viable[-1]
    if chosen.persistence.is_clear:
        enough = NEARLY_LEAST * min(c.persistence.correlation for c in viable) + NEGLIGIBLE_PERSISTENCE
        chosen = next(c for c in viable if c.persistence.correlation <= enough)
    count = chosen.fit.structure.n_types
    if too_few and count == 1:
        note = (
            "So few subjects cannot support latent types, each of which needs at least "
            f"{LEAST_SUBJECTS_PER_TYPE} subjects and some to spare. One type is fitted."
        )
    elif chosen.persistence.is_clear:
        note = f"Subjects still differ lastingly with {count} type(s), but further types do not explain it."
    elif count == 1:
        note = NO_DIFFERENCES
    else:
        note = f"{count} types are the fewest that leave no lasting differences between subjects."
    return chosen, TypeSearch(_table(tried, chosen), note, too_few and count == 1)


def _table(tried: list[CandidateModel], chosen: CandidateModel) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "n_types": candidate.fit.structure.n_types,
            "log_likelihood": candidate.fit.run.log_likelihood,
            "aic": 2 * (candidate.fit.n_parameters - candidate.fit.run.log_likelihood),
            "heterogeneity": candidate.persistence.correlation,
            "smallest_share": candidate.fit.smallest_type / candidate.fit.sample.n_subjects,
            "chosen": candidate is chosen,
        }
        for candidate in tried
    )


def _finish(chosen: CandidateModel, log: FollowedLog, settings: ModelSettings) -> CandidateModel:
    """The chosen model, fitted to all of ``log`` and run to convergence.

    A mixture of linear types looks curved, and needless curves make Q erratic in a small type's rare states.
    So the terms are chosen again within the types.
    """
    fit, terms = chosen.fit, chosen.fit.structure.state.terms
    if fit.structure.n_types > 1 and terms:
        terms = (*_terms_within(fit, hidden=True), *_terms_within(fit, hidden=False))
    if log is not fit.log or set(terms) != set(fit.structure.state.terms):
        types = fit.run.model.infer(fit.scaling.sample(log, fit.structure.state_errors))[0].types
        scaling, once = (
            _with_terms(log, fit.scaling.features, terms),
            settings.model_copy(update={"n_starts": 0}),
        )
        fit = fit_mixture(log, scaling, scaling.sample(log), once, fit.structure.n_types, types)
    if not fit.run.converged and trial_steps(fit.structure, fit.sample, settings) < settings.max_iterations:
        fit = fit.run_on(settings.max_iterations).relabelled()
    return chosen if fit is chosen.fit else CandidateModel.of(fit)
