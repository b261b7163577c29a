"""What every measurement model gives, and the one for usual care, which needs no record."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.fold import TEST, TRAIN, Sides
from unseen.evaluation.mixture.in_fold import SubjectTypes
from unseen.evaluation.nuisances.moments import ActionWeights
from unseen.evaluation.predictions import Indicators, Nuisances, TrueActions


@dataclass(frozen=True, eq=False)
class ActionFit(ABC):
    """A measurement model, fitted on one fold's training side."""

    types: SubjectTypes

    @cached_property
    @abstractmethod
    def held_out(self) -> TrueActions: ...

    @abstractmethod
    def indicators(self, estimator: str, side: int, latent_type: int) -> Indicators: ...

    @abstractmethod
    def weights(self, latent_type: int) -> ActionWeights:
        """What stands for 1{A = a} while Q and the state ratio are fitted."""

    @abstractmethod
    def likelihood(self) -> Floats:
        """(actions, training rows): of the record, under each true action. No outcome enters."""

    @abstractmethod
    def propensity_at(self, latent_type: int, states: pd.DataFrame) -> Floats:
        """b(a | s) of the true action, as (actions, states)."""

    def leak(self, estimator: str, at: Nuisances) -> Sides[Floats] | None:
        """Values (actions, rows) whose posterior mean is the error that comes from EM's error matrix."""
        return None


def only_action(states: pd.DataFrame) -> Floats:
    """The `PolicyRule` of usual care."""
    return np.ones((1, len(states)))


@dataclass(frozen=True, eq=False)
class UsualCareFit(ActionFit):
    """One action that is always taken. Its value is that of the logged behaviour."""

    @cached_property
    def held_out(self) -> TrueActions:
        of_types = self.types.by_row(TEST)
        return TrueActions(of_types, of_types[:, None], only_action(self.types.logs.test.state))

    def indicators(self, estimator: str, side: int, latent_type: int) -> Indicators:
        return Indicators(only_action(self.types.logs[side].state))

    def weights(self, latent_type: int) -> ActionWeights:
        always = Sides(*(only_action(log.state) for log in self.types.logs))
        return ActionWeights.of_true_action(self.types.by_row(TRAIN)[latent_type][None], always)

    def likelihood(self) -> Floats:
        return only_action(self.types.logs.train.state)

    def propensity_at(self, latent_type: int, states: pd.DataFrame) -> Floats:
        return only_action(states)
