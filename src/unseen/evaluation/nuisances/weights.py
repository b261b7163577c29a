"""What stands in for 1{A = a} while the nuisances of one type are fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.nuisances.behaviour import least_behaviour
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.split import Sides


@dataclass(frozen=True, eq=False)
class ActionWeights:
    signed: Floats
    """(actions, training rows): EM's posterior, or a bridge times the type's probability."""
    noise: float
    """The bridge's variance given the true action. It is zero for weights that are never negative."""
    for_learner: Floats
    """For a user's learner, which takes no signed weights: the posterior, or the record times P(type)."""
    unmix: Callable[[Floats, FeatureMatrix], Floats]
    """From such a regression's means to those under each true action, at the states of a design."""
    behaviour: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""

    @classmethod
    def of_true_action(cls, chances: Floats, behaviour: Sides[Floats]) -> "ActionWeights":
        return cls(chances, 0.0, chances, lambda means, design: means, behaviour)

    @cached_property
    def by_precision(self) -> Floats:
        """``signed``, times b / (b + noise).

        Where an action is rarely taken, its bridge is nearly all noise, which would decide a regression's
        outlying rows. The factor depends on the state alone, so the regression is right even if b is not.
        """
        if not self.noise:
            return self.signed
        return np.asarray(self.signed * self.behaviour.train / (self.behaviour.train + self.noise))

    @property
    def least_behaviour(self) -> float:
        return least_behaviour(self.signed.shape[1], self.noise)
