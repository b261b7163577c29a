"""What stands in for 1{A = a} while the nuisances of one type are fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.nuisances.behaviour import least_behaviour
from unseen.evaluation.numerics import NO_ROWS, FeatureMatrix
from unseen.evaluation.split import Sides


@dataclass(frozen=True, eq=False)
class ActionWeights:
    observed: Floats
    """(actions, training rows), times P(type): EM's posterior, the record, or a bridge of several views."""
    inverse_errors: Floats
    """Turns sums by ``observed`` into sums by the true action. The identity, where they are those already."""
    for_learner: Floats
    """Like ``observed``, and never negative, since a user's learner takes no signed weights."""
    unmix: Callable[[Floats, FeatureMatrix], Floats]
    """From such a regression's means to those under each true action, at the states of a design."""
    behaviour: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""

    @classmethod
    def of_true_action(cls, chances: Floats, behaviour: Sides[Floats]) -> "ActionWeights":
        return cls(chances, np.eye(len(chances)), chances, lambda means, design: means, behaviour)

    @cached_property
    def signed(self) -> Floats:
        """(actions, training rows), with mean 1{A = a} times the type's probability."""
        return self.inverse_errors.T @ self.observed

    @cached_property
    def least_behaviour(self) -> float:
        """Where an exact record has h² = h, a bridge's excess is its noise."""
        noise = float(np.vdot(self.signed, self.signed) / (self.signed.sum() + NO_ROWS) - 1) / len(
            self.signed
        )
        return least_behaviour(self.signed.shape[1], max(noise, 0.0))
