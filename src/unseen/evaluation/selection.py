"""Fit the model to a whole log, choosing its number of types and how much it lets the classes differ."""

from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.budget import SEARCH_ROWS, SUBJECTS_PER_TYPE, SURVEY_ROWS, em_rows, trial_steps
from unseen.evaluation.checks.identification import NEGLIGIBLE_PERSISTENCE
from unseen.evaluation.em import Run, run_em
from unseen.evaluation.emissions import Gaussian, log_density
from unseen.evaluation.encoding import Term
from unseen.evaluation.form import SELECTION_ROWS, Form, choose_terms, choose_varying, subsample
from unseen.evaluation.persistence import Persistence, earlier_sums, measure_persistence, surprises
from unseen.evaluation.regression import normalise, one_hot
from unseen.evaluation.sample import Layout, Sample, View
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.starts import error_matrix, fit_from_starts, relabel
from unseen.transitions import Transitions

LEAST_SUBJECTS_PER_TYPE = 30
ROWS_PER_FREE_SLOPE = 40
MOST_TERMS = 30


@dataclass(frozen=True, eq=False)
class Candidate:
    form: Form
    sample: Sample
    run: Run
    persistence: Persistence

    @property
    def smallest_type(self) -> float:
        return float(self.run.posterior.types.sum(axis=1).min())

    @property
    def n_parameters(self) -> int:
        return self.form.n_parameters(self.sample.n_actions)

    @property
    def is_heterogeneous(self) -> bool:
        return self.persistence.p_value < 0.01 and self.persistence.correlation > NEGLIGIBLE_PERSISTENCE


@dataclass(frozen=True, eq=False)
class Chosen(Candidate):
    log: Transitions
    """The subjects that it was fitted on."""
    layout: Layout


def refine_terms(log: Transitions, layout: Layout, settings: ModelSettings) -> Layout:
    """Choose the non-linear terms again within EM's classes, where less noise hides them."""
    form = layout.form
    if not form.state.terms:
        return layout
    part = subsample(log, SELECTION_ROWS)[0]
    sample, once = layout.sample(part), settings.model_copy(update={"n_starts": 1, "max_iterations": 12})
    found = _terms_within(
        part, form, sample, fit_from_starts(part, layout, sample, once, []).run, hidden=True
    )
    return _with_terms(log, form, (*found, *form.state.terms))


def _terms_within(log: Transitions, form: Form, sample: Sample, run: Run, hidden: bool) -> tuple[Term, ...]:
    """The terms that help within each row's likeliest type, and its likeliest or its recorded action."""
    rows, weights, linear = slice(SELECTION_ROWS), run.posterior.weights, replace(form.state, terms=())
    actions = weights.sum(axis=0).argmax(axis=0) if hidden else sample.record
    return choose_terms(
        linear,
        sample.design[: linear.size, rows],
        np.vstack([view.features(log)[:, rows] for view in form.views]),
        one_hot(actions[rows], log.n_actions),
        one_hot(weights.sum(axis=1).argmax(axis=0)[rows], form.n_types),
    )


def _with_terms(log: Transitions, form: Form, terms: tuple[Term, ...]) -> Layout:
    """A layout with these terms, and with none of the extensions that `_fit` tries."""
    state = replace(form.state, terms=tuple(dict.fromkeys(terms))[:MOST_TERMS])
    return Layout.fit(Form(state, form.outcome, form.trace, form.record_copies, form.stale), log)


def select_model(
    log: Transitions, layout: Layout, settings: ModelSettings, type_start: Floats | None
) -> tuple[Chosen, pd.DataFrame, str]:
    """The chosen fit, the table of the numbers of types tried, and a sentence on the choice."""

    def lend(rows: int, n_types: int) -> tuple[Transitions, Floats | None]:
        part, kept = subsample(log, rows, settings.seed, SUBJECTS_PER_TYPE * n_types)
        return part, None if type_start is None else type_start[:, kept]

    def affordable(n_types: int) -> int:
        return min(SURVEY_ROWS, em_rows(replace(layout.form, n_types=n_types), log.n_actions, settings))

    if settings.n_types != "auto":
        if log.n_subjects < 2 * settings.n_types and settings.n_types > 1:
            raise InputError(
                f"{log.n_subjects} subjects cannot have {settings.n_types} types. Lower n_types."
            )
        part, start = lend(affordable(settings.n_types), settings.n_types)
        tried = [_fit(part, layout, layout.sample(part), settings, settings.n_types, start)]
        chosen, note = tried[0], f"The number of types was set to {settings.n_types}."
        if settings.n_types > 1 and (size := chosen.smallest_type) < LEAST_SUBJECTS_PER_TYPE:
            note += f" {part.n_subjects:,} subjects cannot support them: one has about {size:.0f}."
    else:
        part, start = lend(min(SEARCH_ROWS, affordable(2)), min(settings.max_types, 3))
        tried, chosen, note = _search(part, layout, layout.sample(part), settings, start)
        if part is not log:
            note += f" The number was chosen on {part.n_subjects:,} random subjects."
    table = pd.DataFrame(
        {
            "n_types": candidate.form.n_types,
            "log_likelihood": candidate.run.log_likelihood,
            "aic": 2 * (candidate.n_parameters - candidate.run.log_likelihood),
            "heterogeneity": candidate.persistence.correlation,
            "smallest_share": candidate.smallest_type / candidate.sample.n_subjects,
            "chosen": candidate is chosen,
        }
        for candidate in tried
    )
    final = lend(affordable(chosen.form.n_types), chosen.form.n_types)[0]
    return _finish(part, final if len(final) > len(part) else part, layout, chosen, settings), table, note


def _finish(
    searched: Transitions, log: Transitions, layout: Layout, chosen: Candidate, settings: ModelSettings
) -> Chosen:
    """The candidate that was chosen on ``searched``, fitted to all of ``log`` and run to convergence.

    A mixture of linear types looks curved, and needless curves make Q wild in a small type's rare states. So
    the terms are chosen again within the types.
    """
    form, terms = chosen.form, chosen.form.state.terms
    if form.n_types > 1 and terms:
        found = [_terms_within(searched, form, chosen.sample, chosen.run, hidden) for hidden in (True, False)]
        terms = (*found[0], *found[1])
    if log is not searched or set(terms) != set(form.state.terms):
        types = chosen.run.model.infer(replace(layout, form=form).sample(log))[0].types
        layout, once = _with_terms(log, form, terms), settings.model_copy(update={"n_starts": 0})
        chosen = _fit(log, layout, layout.sample(log), once, form.n_types, types)
    form, sample, run, persistence = chosen.form, chosen.sample, chosen.run, chosen.persistence
    if not run.converged and trial_steps(form, sample, settings) < settings.max_iterations:
        run = relabel(run_em(sample, form, run.posterior, settings.max_iterations, run.model), sample, form)
        persistence = _persistence(log, form, sample, run)
    return Chosen(form, sample, run, persistence, log, replace(layout, form=form))


def _search(
    log: Transitions, layout: Layout, sample: Sample, settings: ModelSettings, type_start: Floats | None
) -> tuple[list[Candidate], Candidate, str]:
    """Add a type while subjects still differ lastingly. Likelihood alone would buy types for any misfit."""
    tried = [_fit(log, layout, sample, settings, 1, None)]
    viable, too_few = tried.copy(), log.n_subjects < 3 * LEAST_SUBJECTS_PER_TYPE
    while not too_few and viable[-1].is_heterogeneous and len(tried) < settings.max_types:
        last = viable[-1]
        tried.append(candidate := _fit(log, layout, sample, settings, len(tried) + 1, type_start))
        too_few = candidate.smallest_type < LEAST_SUBJECTS_PER_TYPE
        gain = candidate.run.log_likelihood - last.run.log_likelihood
        if too_few or gain < max(candidate.n_parameters - last.n_parameters, 10):
            break
        viable.append(candidate)
    chosen = viable[-1]
    if chosen.is_heterogeneous:
        least = min(candidate.persistence.correlation for candidate in viable)
        chosen = next(c for c in viable if c.persistence.correlation <= 1.3 * least + NEGLIGIBLE_PERSISTENCE)
    count = chosen.form.n_types
    if too_few and count == 1:
        note = (
            f"{log.n_subjects:,} subjects cannot support latent types, each of which needs at least "
            f"{LEAST_SUBJECTS_PER_TYPE} subjects and some to spare. One type is fitted."
        )
    elif chosen.is_heterogeneous:
        note = f"Subjects still differ lastingly with {count} type(s), but further types do not explain it."
    elif count == 1:
        note = "Subjects show no lasting differences beyond their state, so one type is fitted."
    else:
        note = f"{count} types are the fewest that leave no lasting differences between subjects."
    return tried, chosen, note


def _fit(
    log: Transitions,
    layout: Layout,
    sample: Sample,
    settings: ModelSettings,
    n_types: int,
    type_start: Floats | None,
) -> Candidate:
    form = replace(layout.form, n_types=n_types)
    settings = settings.model_copy(update={"max_iterations": trial_steps(form, sample, settings)})
    free_slopes = (form.state.size - 1) * form.n_targets * (n_types * log.n_actions - 1)
    sparse = not form.state.cells and free_slopes > max(24, min(len(log), 8_000) / ROWS_PER_FREE_SLOPE)
    form = replace(form, varying=(0,) if sparse else None)
    starts = [type_start] if type_start is not None and len(type_start) == n_types else []
    search = settings.model_copy(update={"n_starts": 1 if n_types == 1 else settings.n_starts + len(starts)})
    run = fit_from_starts(log, replace(layout, form=form), sample, search, starts).run
    targets = (
        np.vstack([view.features(log)[:, : 4 * SELECTION_ROWS] for view in form.views]) if sparse else None
    )
    if targets is not None:
        rows = slice(targets.shape[1])
        weights = run.posterior.weights.reshape(-1, len(log))[:, rows]
        if (varying := choose_varying(sample.design[:, rows], targets, weights)) != form.varying:
            freer = run_em(sample, replace(form, varying=varying), run.posterior, settings.max_iterations)
            if freer.log_likelihood > run.log_likelihood:
                form, run = replace(form, varying=varying), freer
    form, sample, run = _extend(form, sample, run, settings)
    run = relabel(run, sample, form)
    return Candidate(form, sample, run, _persistence(log, form, sample, run))


def _extend(form: Form, sample: Sample, run: Run, settings: ModelSettings) -> tuple[Form, Sample, Run]:
    """Allow heavy tails, variances by class and error rates by state, where the likelihood clearly asks."""
    tails = tuple(map(_tails, run.model.vectors, sample.views, repeat(run.posterior.weights)))
    if any(tails):
        form = replace(form, tails=tails)
        run = run_em(sample, form, run.posterior, settings.max_iterations, run.model)
    k, classes = sample.n_actions, form.n_types * sample.n_actions
    degrees = (classes - 1) * sum(
        len(view.continuous) * (len(view.continuous) + 1) // 2 for view in form.views
    )
    if degrees:
        trial_form = replace(form, class_variance=True)
        trial = run_em(sample, trial_form, run.posterior, 20, run.model, tolerance=0.5)
        before, after = (np.trace(error_matrix(r.posterior, sample.record)) / k for r in (run, trial))
        # Free variances can also chase outliers; the classes then drift away from the record.
        if trial.log_likelihood - run.log_likelihood > degrees + 6 and after > before - 0.05:
            form, run = (
                trial_form,
                run_em(sample, trial_form, trial.posterior, settings.max_iterations, trial.model),
            )
    degrees = k * (k - 1) * (form.state.n_linear - 1)
    if settings.error_model != "constant" and degrees:
        trial_form, trial_sample = (
            replace(form, state_errors=True),
            replace(sample, error_inputs=sample.inputs.linear(form.state.n_linear)),
        )
        trial = run_em(trial_sample, trial_form, run.posterior, 20, run.model, tolerance=0.5)
        gain = 2 * (trial.log_likelihood - run.log_likelihood)
        if settings.error_model == "state" or (gain > 2 * degrees and chdtrc(degrees, gain) < 0.002):
            form, sample = trial_form, trial_sample
            run = run_em(sample, form, trial.posterior, settings.max_iterations, trial.model)
    return form, sample, run


def _tails(model: Gaussian | None, view: View, weights: Floats) -> float | None:
    """The degrees of freedom that suit the residuals' lengths best, if clearly better than a normal law."""
    if model is None or view.vector is None:
        return None
    rows = slice(0, None, 1 + weights.shape[2] // 10_000)
    distances, size = model.distances(view.vector)[:, rows], model.covariances.shape[1]
    weights = weights.reshape(len(distances), -1)[:, rows] * view.vector.complete[rows]
    total = weights.sum() + 1e-9
    if np.vdot(weights, distances**2) / total < 1.05 * size * (size + 2):  # Mardia's kurtosis
        return None
    normal = float(np.vdot(weights, log_density(distances, model.covariances, None)))
    best: dict[float | None, float] = {None: normal + 5 + 0.003 * total}
    for tails in (2.5, 4.0, 7.0, 15.0):
        scale = 1.0
        for _ in range(5):
            trust = weights / (tails + distances / scale)
            scale = max(float(np.vdot(trust, distances) / (trust.sum() * size)), 1e-6)
        best[tails] = float(
            np.vdot(weights, log_density(distances / scale, model.covariances * scale, tails))
        )
    return max(best, key=lambda tails: best[tails])


def _persistence(log: Transitions, form: Form, sample: Sample, run: Run) -> Persistence:
    if form.n_types == 1:
        return measure_persistence(log, surprises(log, form, sample.design))
    model = run.model
    per_step = normalise(model.log_joint(sample), axis=1)[1]
    recorded = model.behaviour.log_probabilities(sample.inputs)
    recorded = normalise(recorded + model.errors.log_likelihood(sample.error_inputs, sample.record), axis=1)[
        1
    ]
    past = model.log_prior(sample)[:, log.subject] + earlier_sums(per_step, log.subject)
    filtered = normalise(past + recorded, axis=0)[0]
    return measure_persistence(
        log, surprises(log, form, sample.design, run.posterior.weights.sum(axis=1), filtered)
    )
