"""The pilot fit of the mixture, to all subjects. It gives the folds' EM its structure and a start."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import some_subjects
from unseen.evaluation.mixture.budget import SUBJECTS_PER_TYPE, em_rows
from unseen.evaluation.mixture.em import run_em
from unseen.evaluation.mixture.extensions import FittedMixture
from unseen.evaluation.mixture.model import Posterior
from unseen.evaluation.mixture.persistence import Persistence
from unseen.evaluation.mixture.sample import SampleScaling
from unseen.evaluation.mixture.selection import select_model
from unseen.evaluation.mixture.structure import ModelStructure, choose_features
from unseen.evaluation.mixture.summary import summarise_types
from unseen.evaluation.results import TypeResults
from unseen.evaluation.settings import ModelSettings

ROUNDING = 1e-3
"""By which a subject's probabilities may miss 1, as they do once saved as text."""
REBUILD_STEPS = 40
"""At most. From a converged posterior, EM stops after two or three."""


@dataclass(frozen=True, eq=False)
class PilotMixture:
    structure: ModelStructure
    posterior: Posterior
    """It labels the types and is compared with the folds; no estimate uses it."""
    error_rates: Floats
    types: TypeResults
    persistence: Persistence
    type_start: Floats | None
    """The encoder's posterior, if it has as many types as the structure."""
    own_subjects: Flags
    em_subjects: Flags
    """Per subject, whether EM uses it here, and in the folds. All, unless the log is large."""

    @classmethod
    def fit(cls, log: FollowedLog, settings: ModelSettings, start: Floats | None = None) -> "PilotMixture":
        features = choose_features(distinct := log.without_repeats(), settings.record == "exact")
        chosen, search = select_model(distinct, features, settings, start)
        fit = chosen.fit
        structure, sample, run = fit.structure, fit.sample, fit.run
        if fit.log is not log:
            sample = fit.scaling.sample(log, structure.state_errors)
            run = replace(run, posterior=run.model.infer(sample)[0])
        rows, least_subjects = (
            em_rows(structure, log.n_actions, settings),
            SUBJECTS_PER_TYPE * structure.n_types,
        )
        return cls(
            structure,
            run.posterior,
            run.posterior.error_matrix(sample.record),
            summarise_types(log, structure, sample, run, search),
            chosen.persistence,
            start if start is not None and len(start) == structure.n_types else None,
            log.subject_ids.isin(fit.log.subject_ids),
            some_subjects(log, rows, settings.seed, least_subjects),
        )

    def rebuild(self, log: FollowedLog) -> FittedMixture:
        """The model, for the diagnostics. Only its posterior is stored."""
        kept, posterior = self.own_subjects, self.posterior
        if log.is_repeat is not None:
            posterior = Posterior(posterior.weights.compress(~log.is_repeat, axis=2), posterior.types)
            log = log.without_repeats()
        if not kept.all():
            posterior = Posterior(
                posterior.weights.compress(kept[log.subject], axis=2), posterior.types[:, kept]
            )
            log = log.select_subjects(kept)
        scaling = SampleScaling.fit(self.structure, log)
        sample = scaling.sample(log, self.structure.state_errors)
        run = run_em(sample, self.structure, posterior, REBUILD_STEPS)
        return FittedMixture(log, scaling, self.structure, sample, run)


def as_type_start(log: FollowedLog, frame: pd.DataFrame) -> Floats:
    """A frame of type probabilities indexed by subject, as (types, subjects)."""
    table = frame.reindex(log.subject_ids).to_numpy(dtype=float)
    if (
        not np.isfinite(table).all()
        or (table < 0).any()
        or not np.allclose(table.sum(axis=1), 1, atol=ROUNDING)
    ):
        raise InputError("type_start must be indexed by subject, with probabilities that sum to 1 for each.")
    return np.ascontiguousarray(table.T)
