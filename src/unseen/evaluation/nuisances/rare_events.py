"""A floor under the variance that comes from rare events: costly ends such as death, or a rare reward (ours).

A log that happens to have few such events among its heavily weighted rows gives both too good a value and too
small a standard error. So the variance that a risk model expects of them is compared with what they
contributed, and any shortfall is the part `rare_events` of the variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Fold
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.logistic import Logistic
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot, totals_by

USUAL_SHARE = 0.75
"""Where this share of the continuing steps have one and the same reward, any other reward is an event."""
SAMPLED_ROWS = 6_000
"""The risk model sees about this many rows, weighted up, and all of a kind that has under a quarter of it."""
LEAST_ROWS_AT_A_STEP = 20
"""Among so many, a rare reward is not the rule by chance."""
RARE_REWARD = 3
"""Its kind, after ordinary steps and the two kinds of end."""


@dataclass(frozen=True, eq=False)
class RareEvents:
    """On held-out rows. The kinds are ends with a low and a high return, and a rare reward."""

    chances: Floats
    """(kinds, rows), given the state and the record."""
    happened: Floats
    rewards: Floats
    """Per kind, the mean of the last step's reward, or of a reward's excess."""
    terminal_rewards: Floats
    is_end: Flags

    @classmethod
    def fit(cls, fold: Fold, estimand: Estimand) -> "RareEvents | None":
        """None if the log has no such event."""
        whole, logs = fold.whole, fold.logs  # what counts as an event is the same in every fold
        known, is_known = estimand.known_return(whole), whole.has_reward
        costs, going_on = known[is_known & whole.closes], is_known & ~whole.closes
        paid = going_on if going_on.any() else is_known
        usual = float(np.median(rewards(whole)[paid]))
        is_other = rewards(whole)[paid] != usual
        has_rare_rewards = 0 < is_other.mean() <= 1 - USUAL_SHARE and not _is_scheduled(
            is_other, whole.step[paid]
        )
        if not len(costs) and not has_rare_rewards:
            return None
        middle, count = (costs.min() + costs.max()) / 2 if len(costs) else 0.0, RARE_REWARD + 1

        def kinds(log: FollowedLog) -> Ints:
            """Zero for an ordinary step. Where every step ends, only the reward tells one from another."""
            ends = log.closes * (1 + (estimand.known_return(log) > middle)) * going_on.any()
            is_rare = (ends == 0) & has_rare_rewards & (rewards(log) != usual)
            return np.asarray(np.where(is_rare, RARE_REWARD, ends) * log.has_reward)

        fitted, held_out = (
            FeatureMatrix(
                np.vstack(
                    [design.values, one_hot(recorded(log), log.n_actions)[1:], *_design_features(log, whole)]
                )
            )
            for log, design in zip(logs, fold.designs, strict=True)
        )
        seen = kinds(logs.train)
        found = np.union1d([0], seen)
        if len(found) == 1:
            return None
        stride = len(seen) // SAMPLED_ROWS + 1
        weights = stride * (np.random.default_rng(0).integers(stride, size=len(seen)) == 0)
        weights = np.where(np.bincount(seen)[seen] < SAMPLED_ROWS / 4, 1.0, weights) * logs.train.has_reward
        weights *= (logs.train.episode_weights != 0)[logs.train.episode]
        chances = Logistic().fit(fitted, one_hot(seen, count)[found], weights).predict(held_out)
        sizes = np.array([rewards(logs.train) - usual * (seen == RARE_REWARD), logs.train.terminal_reward])
        means = (totals_by(seen, sizes, count) / np.maximum(np.bincount(seen, minlength=count), 1))[
            :, found[1:]
        ]
        happened = one_hot(kinds(logs.test), count)[found[1:]]
        return cls(chances[1:], happened, means[0], means[1], found[1:] < RARE_REWARD)

    def spread(self, value: Floats, after_end: Floats) -> Floats:
        """(2, rows): an event's expected and realised jump. An end's is from the state's ``value``.

        ``after_end`` is what a terminal reward of one is worth after each row.
        """
        returns = self.rewards[:, None] + np.outer(self.terminal_rewards, after_end)
        jumps = (returns - self.is_end[:, None] * value) ** 2
        return np.array([np.sqrt((weights * jumps).sum(axis=0)) for weights in (self.chances, self.happened)])


def _design_features(log: FollowedLog, whole: FollowedLog) -> Iterator[Floats]:
    """The last step brings the outcome, and a case-cohort sample's weights tell who had it."""
    if log.horizon is not None:
        yield 1.0 * (log.step == log.n_steps - 1)
    if whole.weight is not None and log.weight is not None:
        sizes = np.log(np.abs(whole.weight[whole.weight != 0]))
        own = np.log(np.abs(log.weight), out=np.zeros(log.n_episodes), where=log.weight != 0)
        yield ((own - sizes.mean()) / (sizes.std() + NO_SPREAD))[log.episode]


def _is_scheduled(is_other: Flags, step: Ints) -> bool:
    """Whether the other rewards are the rule at some step, as one that is paid at the end is."""
    rows, others = np.bincount(step), np.bincount(step, is_other)
    return bool(((rows >= LEAST_ROWS_AT_A_STEP) & (others > rows / 2)).any())
