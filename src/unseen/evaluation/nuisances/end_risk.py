"""A floor under the variance that comes from rare, costly ends such as death (ours).

A log that happens to have few such ends among its heavily weighted rows gives both too good a value and too
small a standard error. So the variance that a risk model expects of them is compared with what they
contributed, and `Estimate.se` adds any shortfall.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.logistic import Logistic
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import FeatureMatrix, one_hot, total_by
from unseen.evaluation.split import Sides
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class EndRisk:
    """On held-out rows. Ends are of up to two kinds: with a low and with a high terminal reward."""

    chances: Floats
    """(kinds, rows), given the state and the record."""
    happened: Floats
    returns: Floats
    """Per kind, the mean of the last step's reward and all that follows it."""

    @classmethod
    def fit(
        cls, logs: Sides[Transitions], designs: Sides[FeatureMatrix], estimand: Estimand
    ) -> "EndRisk | None":
        """None if no training episode ends."""
        if not len(costs := logs.train.terminal_reward[logs.train.terminal]):
            return None
        middle, count = (costs.min() + costs.max()) / 2, 2 + int(np.ptp(costs) > 0)

        def kinds(log: Transitions) -> Ints:
            """Zero where the episode goes on."""
            return np.asarray(log.terminal * np.minimum(1 + (log.terminal_reward > middle), count - 1))

        fitted, held_out = (
            FeatureMatrix(np.vstack([design.values, one_hot(recorded(log), log.n_actions)[1:]]))
            for log, design in zip(logs, designs, strict=True)
        )
        seen = kinds(logs.train)
        chances = Logistic().fit(fitted, one_hot(seen, count), np.ones(len(seen))).predict(held_out)
        totals = total_by(seen, estimand.known_return(logs.train), count)
        returns = totals / np.maximum(np.bincount(seen, minlength=count), 1)
        return cls(chances[1:], one_hot(kinds(logs.test), count)[1:], returns[1:])

    def spread(self, value: Floats) -> Floats:
        """(2, rows): the expected and the realised size of the jump from the state's ``value`` to an end."""
        jumps = (self.returns[:, None] - value) ** 2
        return np.array([np.sqrt((weights * jumps).sum(axis=0)) for weights in (self.chances, self.happened)])
