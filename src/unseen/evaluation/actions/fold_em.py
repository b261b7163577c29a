"""EM on one fold's training subjects. It knows neither the policies nor the discount."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.actions.pilot import PilotMixture
from unseen.evaluation.latent.model import Posterior, refine_with_learners
from unseen.evaluation.latent.sample import SampleScaling
from unseen.evaluation.latent.starts import fit_from_starts
from unseen.evaluation.latent.structure import ModelStructure
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.settings import ModelSettings
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class FoldEM:
    """The posterior of the rows that EM was fitted on. No model is ever stored."""

    structure: ModelStructure
    subjects: Flags
    """Per subject of the whole log, whether EM uses it when it is on the training side."""
    posterior: Posterior
    learner_posterior: Posterior | None
    """The same after further EM steps with the user's learners, if there are any."""
    error_rates: Floats
    path: Floats
    """The log-likelihood per transition after each step."""
    converged: bool
    start_agreement: float

    @property
    def figures(self) -> dict[str, float]:
        return {
            "converged": float(self.converged),
            "iterations": len(self.path),
            "start_agreement": self.start_agreement,
            "error_rate": float(1 - np.diag(self.error_rates).mean()),
        }


def fit_fold_em(log: Transitions, pilot: PilotMixture, held_out: Flags, settings: ModelSettings) -> FoldEM:
    structure, training = pilot.structure, log.select_subjects(~held_out)
    scaling, used = SampleScaling.fit(structure, training), ~held_out & pilot.em_subjects
    if not pilot.em_subjects.all():
        training = log.select_subjects(used)
    sample = scaling.sample(training, structure.state_errors)
    labels = pilot.posterior.types[:, used]
    type_starts = [labels] if structure.n_types > 1 else []
    if type_starts and pilot.type_start is not None:
        type_starts.append(pilot.type_start[:, used])
    best = fit_from_starts(training, scaling, structure, sample, settings, type_starts, labels)
    run, learners, learned = best.run, UserLearners.make(settings), None
    if learners.enter_em:
        learned = refine_with_learners(sample, structure, run.posterior, learners, run.model)
    return FoldEM(
        structure,
        pilot.em_subjects,
        run.posterior,
        learned,
        (learned or run.posterior).error_matrix(sample.record),
        np.array(run.path) / len(training),
        run.converged,
        best.start_agreement,
    )
