"""The record, read through one error matrix: exact, with known rates, or with validated ones (ours)."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.protocol import FoldInputs
from unseen.evaluation.learners.protocol import Predictor
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.behaviour import fit_behaviour
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import TINY, FeatureMatrix, one_hot
from unseen.evaluation.split import Sides
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class RecordEvidence:
    logs: Sides[Transitions]
    types: SubjectTypes
    error_rates: Floats
    inverse_errors: Floats
    behaviour_models: list[Predictor]
    behaviour: list[Sides[Floats]]
    """Like the models, one for each type."""
    posterior: Floats

    @classmethod
    def fit(cls, fold: FoldInputs, types: SubjectTypes, error_rates: Floats) -> "RecordEvidence":
        train, test = logs = fold.split.logs
        record = one_hot(recorded(train), train.n_actions)
        models = [
            fit_behaviour(
                fold.designs.train, record, of_type[train.subject], error_rates, fold.behaviour_learner
            )
            for of_type in types.posterior.train
        ]
        behaviour = [Sides(*map(model.predict, fold.designs)) for model in models]
        # Bayes' rule, from the state and the record alone.
        posterior = np.stack([b.test for b in behaviour]) * error_rates[:, recorded(test)]
        posterior *= types.posterior.test[:, None, test.subject] / (
            posterior.sum(axis=1, keepdims=True) + TINY
        )
        return cls(logs, types, error_rates, np.linalg.inv(error_rates), models, behaviour, posterior)

    @property
    def observed_key(self) -> Hashable:
        return "record", self.types.count

    def bridge(self, side: int) -> Floats:
        """The paper's H_a(ã): entry [ã, a] of the inverse of the error matrix."""
        return self.inverse_errors.T.take(recorded(self.logs[side]), axis=1)

    def weights(self, latent_type: int) -> ActionWeights:
        log = self.logs.train
        observed = (
            one_hot(recorded(log), log.n_actions) * self.types.posterior.train[latent_type, log.subject]
        )
        unmix = partial(self._unmix, self.behaviour_models[latent_type])
        return ActionWeights(observed, self.inverse_errors, unmix, self.behaviour[latent_type])

    def _unmix(self, model: Predictor, by_record: Floats, design: FeatureMatrix) -> Floats:
        """From E[Y | s, ã] to E[Y | s, a]."""
        behaviour = model.predict(design)
        return np.asarray(self.inverse_errors.T @ (self.error_rates.T @ behaviour * by_record) / behaviour)
