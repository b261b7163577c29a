"""Those who have followed a policy so far, as the clones that a clone-censor-weight analysis still has."""

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.summaries import in_own_row, is_whole, run_length
from unseen.evaluation.learners.basis import LEAST_SCALE, PolicyRule
from unseen.evaluation.learners.ridge import DESIGN
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.policy_basis import ExtraColumns
from unseen.evaluation.numerics import earlier_sums


def follows(log: FollowedLog, own_policy: Floats) -> Flags:
    """Per row, whether the policy could have taken the recorded action. Usual care can take any."""
    leaves_open = ~np.isclose(own_policy.sum(axis=0), 1)
    return np.asarray(leaves_open | (own_policy[recorded(log), np.arange(len(log))] > 0))


def followed_throughout(log: FollowedLog, own_policy: Floats) -> Flags:
    """Per row, up to and including its own action."""
    departs = ~follows(log, own_policy)
    return np.asarray(is_whole(log) & ~departs & (earlier_sums(1.0 * departs[None], log.episode)[0] == 0))


def followed_column(fold: Fold, rule: PolicyRule) -> tuple[ExtraColumns, ...]:
    """Whether the policy was followed for as far back as the state remembers, if that is beyond one step.

    Only such rows have the history that the policy leads to, so the state ratio is zero on all others. No
    sum of the summaries could say that.
    """
    log = fold.whole
    if log.memory <= 1:
        return ()
    is_followed = follows(log, rule(log.state))
    streak = np.nan_to_num(run_length(log, 1.0 * is_followed)) * is_followed
    following = 1.0 * (streak >= np.minimum(log.memory, log.step + 1))
    now = np.where(log.step == 0, 1.0, np.nan_to_num(in_own_row(log, following)))
    if now.all():
        return ()
    centre, scale = now.mean(), max(now.std(), LEAST_SCALE)
    sides: list[Sides[Floats]] = [fold.sides((own[None] - centre) / scale) for own in (now, following)]
    return (ExtraColumns(np.array([DESIGN]), *sides, lambda at: np.full((1, len(at)), (1 - centre) / scale)),)


def followers_table(log: FollowedLog, own_policy: Floats) -> pd.DataFrame:
    """One policy's rows of `Evaluation.followers`."""
    rows = followed_throughout(log, own_policy)
    events = rows & log.has_reward & (log.reward == 1) if log.is_risk else rows & log.closes
    size = int(log.step.max()) + 1
    counts = {"episodes": rows, "events": events}
    table = pd.DataFrame({name: np.bincount(log.step[own], minlength=size) for name, own in counts.items()})
    return table.rename_axis("step").reset_index()
