"""EM on one fold's training subjects. It knows neither the policies nor the discount."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.em import Posterior, maximise, with_learners
from unseen.evaluation.sample import Layout
from unseen.evaluation.settings import ModelSettings
from unseen.evaluation.starts import error_matrix, fit_from_starts
from unseen.evaluation.survey import Survey
from unseen.transitions import Transitions

LEARNER_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class FoldFit:
    """The training rows' posterior. One M-step turns it back into the model, so no model is ever stored."""

    held_out: Flags
    """Per subject."""
    posterior: Posterior
    learner_posterior: Posterior | None
    """The same after further EM steps with the user's learners, if there are any."""
    error_rates: Floats
    path: Floats
    """The log-likelihood per transition after each step."""
    converged: bool
    start_agreement: float
    em_subjects: Flags | None = None
    """Per subject, where EM saw only some of the training ones. The posteriors are then of those alone."""

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "converged": float(self.converged),
            "iterations": len(self.path),
            "start_agreement": self.start_agreement,
            "error_rate": float(1 - np.diag(self.error_rates).mean()),
        }


def fit_fold(log: Transitions, survey: Survey, held_out: Flags, settings: ModelSettings) -> FoldFit:
    training, form = log.select_subjects(~held_out), survey.form
    layout = Layout.fit(form, training)
    used = ~held_out
    if survey.em_subjects is not None:
        used = used & survey.em_subjects
        training = log.select_subjects(used)
    sample = layout.sample(training)
    reference = survey.posterior.types[:, used]
    type_starts = [reference] if form.n_types > 1 else []
    if type_starts and survey.type_start is not None:
        type_starts.append(survey.type_start[:, used])
    best = fit_from_starts(training, layout, sample, settings, type_starts, reference)
    run, learned = best.run, None
    if settings.behaviour_learner is not None or settings.outcome_learner is not None:
        learned = run.posterior
        for _ in range(LEARNER_ROUNDS):
            model = with_learners(maximise(sample, form, learned, run.model), sample, form, learned, settings)
            learned = model.infer(sample)[0]
    rates = error_matrix(learned or run.posterior, sample.record)
    path = np.array(run.path) / len(training)
    return FoldFit(
        held_out, run.posterior, learned, rates, path, run.converged, best.start_agreement, survey.em_subjects
    )
