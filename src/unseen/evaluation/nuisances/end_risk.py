"""A floor under the variance that comes from rare events: costly ends such as death, or a rare reward (ours).

A log that happens to have few such events among its heavily weighted rows gives both too good a value and too
small a standard error. So the variance that a risk model expects of them is compared with what they
contributed, and `Estimate.se` adds any shortfall.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.logistic import Logistic
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.numerics import FeatureMatrix, one_hot, total_by
from unseen.evaluation.split import Sides
from unseen.transitions import Transitions

USUAL_SHARE = 0.75
"""Where this share of the continuing steps have one and the same reward, any other reward is an event."""
SAMPLED_ROWS = 6_000
"""The risk model sees about this many rows, weighted up, and all of a kind that has under a quarter of it."""
RARE_REWARD = 3
"""Its kind, after ordinary steps and the two kinds of end."""


@dataclass(frozen=True, eq=False)
class EndRisk:
    """On held-out rows. The kinds are ends with a low and a high terminal reward, and a rare reward."""

    chances: Floats
    """(kinds, rows), given the state and the record."""
    happened: Floats
    returns: Floats
    """Per kind, the mean of the last step's reward and all that follows it, or of a reward's excess."""
    is_end: Flags

    @classmethod
    def fit(
        cls, logs: Sides[Transitions], designs: Sides[FeatureMatrix], estimand: Estimand
    ) -> "EndRisk | None":
        """None if the log has no such event."""
        costs = np.concatenate([log.terminal_reward[log.terminal] for log in logs])
        going_on = np.concatenate([rewards(log)[~log.terminal] for log in logs])
        paid = going_on if len(going_on) else np.concatenate([rewards(log) for log in logs])
        usual = float(np.median(paid))
        has_rare_rewards = USUAL_SHARE <= (paid == usual).mean() < 1
        if not len(costs) and not has_rare_rewards:
            return None
        middle, count = (costs.min() + costs.max()) / 2 if len(costs) else 0.0, RARE_REWARD + 1

        def kinds(log: Transitions) -> Ints:
            """Zero for an ordinary step. Where every step ends, only the reward tells one from another."""
            ends = log.terminal * (1 + (log.terminal_reward > middle)) * bool(len(going_on))
            return np.where((ends == 0) & has_rare_rewards & (rewards(log) != usual), RARE_REWARD, ends)

        fitted, held_out = (
            FeatureMatrix(np.vstack([design.values, one_hot(recorded(log), log.n_actions)[1:]]))
            for log, design in zip(logs, designs, strict=True)
        )
        seen = kinds(logs.train)
        found = np.union1d([0], seen)
        if len(found) == 1:
            return None
        stride = len(seen) // SAMPLED_ROWS + 1
        weights = stride * (np.random.default_rng(0).integers(stride, size=len(seen)) == 0)
        weights = np.where(np.bincount(seen)[seen] < SAMPLED_ROWS / 4, 1.0, weights)
        chances = Logistic().fit(fitted, one_hot(seen, count)[found], weights).predict(held_out)
        sizes = np.where(seen == RARE_REWARD, rewards(logs.train) - usual, estimand.known_return(logs.train))
        returns = total_by(seen, sizes, count) / np.maximum(np.bincount(seen, minlength=count), 1)
        return cls(
            chances[1:],
            one_hot(kinds(logs.test), count)[found[1:]],
            returns[found[1:]],
            found[1:] < RARE_REWARD,
        )

    def spread(self, value: Floats) -> Floats:
        """(2, rows): an event's expected and realised jump. An end's is from the state's ``value``."""
        jumps = (self.returns[:, None] - self.is_end[:, None] * value) ** 2
        return np.array([np.sqrt((weights * jumps).sum(axis=0)) for weights in (self.chances, self.happened)])
