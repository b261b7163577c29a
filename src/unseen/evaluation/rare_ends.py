"""A floor under the variance that comes from rare, costly ends such as death (ours).

A log that happens to have few such ends among its heavily weighted rows gives both too good a value and too
small a standard error. So the variance that a risk model expects of them is compared with what they
contributed, and any shortfall is added.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.regression import Block, fit_softmax, one_hot, total_by
from unseen.evaluation.views import recorded, rewards
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class EndRisk:
    """On held-out rows. Ends are of up to two kinds: with a low and with a high terminal reward."""

    chances: Floats
    """(kinds, rows), given the state and the record."""
    happened: Floats
    reward: Floats
    """Per kind, the mean reward of the last step."""
    terminal_reward: Floats

    @classmethod
    def fit(cls, train: Transitions, test: Transitions, designs: tuple[Block, Block]) -> "EndRisk":
        costs = train.terminal_reward[train.terminal]
        middle, count = (costs.min() + costs.max()) / 2, 2 + int(np.ptp(costs) > 0)

        def kinds(log: Transitions) -> Ints:
            return np.asarray(log.terminal * np.minimum(1 + (log.terminal_reward > middle), count - 1))

        fitted, held_out = (
            Block(np.vstack([design.values, one_hot(recorded(log), log.n_actions)[1:]]))
            for log, design in zip((train, test), designs, strict=True)
        )
        chances = fit_softmax(fitted, one_hot(kinds(train), count)[None]).predict(held_out)[0][0, 1:]
        sizes = np.maximum(np.bincount(kinds(train), minlength=count), 1)
        means = [
            (total_by(kinds(train), v, count) / sizes)[1:] for v in (rewards(train), train.terminal_reward)
        ]
        return cls(chances, one_hot(kinds(test), count)[1:], *means)

    def spread(self, value: Floats, gamma: float) -> Floats:
        """(2, rows): the expected and the realised size of the jump from the state's ``value`` to an end."""
        jumps = ((self.reward + gamma / (1 - gamma) * self.terminal_reward)[:, None] - value) ** 2
        return np.array([np.sqrt((weights * jumps).sum(axis=0)) for weights in (self.chances, self.happened)])


def shortfall(ends: Floats) -> float:
    """From the rows' expected and realised contributions, the variance to add."""
    return max(0.0, float(ends[0] @ ends[0] - ends[1] @ ends[1]))
