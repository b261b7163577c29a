"""What stands in for 1{A = a} while the nuisances of one type are fitted."""

from collections.abc import Callable
from dataclasses import dataclass

from unseen.arrays import Floats
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.split import Sides


@dataclass(frozen=True, eq=False)
class ActionWeights:
    observed: Floats
    """(actions, training rows), never negative: EM's posterior, or the record times P(type)."""
    inverse_errors: Floats
    """Turns sums by ``observed`` into sums by the true action. The identity, where they are those already."""
    unmix: Callable[[Floats, FeatureMatrix], Floats]
    """The same for a regression's means, at the states of a design. A learner takes no signed weights."""
    behaviour: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""

    def signed(self) -> Floats:
        """(actions, training rows), with mean 1{A = a} times the type's probability."""
        return self.inverse_errors.T @ self.observed


def unchanged(means: Floats, design: FeatureMatrix) -> Floats:
    """The ``unmix`` of weights that are about the true action."""
    return means
