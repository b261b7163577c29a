"""One action that is always taken. The value is then that of the logged behaviour, which needs no record."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.split import Sides
from unseen.transitions import Transitions


def only_action(states: pd.DataFrame) -> Floats:
    """The `PolicyRule` that goes with it."""
    return np.ones((1, len(states)))


@dataclass(frozen=True, eq=False)
class UsualCareEvidence:
    logs: Sides[Transitions]
    types: SubjectTypes

    @property
    def posterior(self) -> Floats:
        return self.types.posterior.test[:, None, self.logs.test.subject]

    def bridge(self, side: int) -> Floats:
        return np.ones((1, len(self.logs[side])))

    def weights(self, latent_type: int) -> ActionWeights:
        observed = self.types.posterior.train[latent_type, self.logs.train.subject][None]
        return ActionWeights.of_true_action(observed, Sides(*(only_action(log.state) for log in self.logs)))

    def likelihood(self) -> Floats:
        return only_action(self.logs.train.state)

    def usual_care(self, latent_type: int, states: pd.DataFrame) -> Floats:
        return only_action(states)
