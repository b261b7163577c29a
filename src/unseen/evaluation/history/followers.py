"""Those who have followed a policy so far, as the clones that a clone-censor-weight analysis still has."""

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.summaries import is_whole, sums_from
from unseen.evaluation.learners.basis import PolicyRule
from unseen.evaluation.logs import follows_on, recorded
from unseen.evaluation.numerics import earlier_sums

FOLLOWERS_PER_ROOT = 3
"""Times the root of the episodes. Fewer followers add more variance than extrapolating adds bias."""


def follows(log: FollowedLog, own_policy: Floats) -> Flags:
    """Per row, whether the policy could have taken the recorded action. Usual care can take any."""
    return np.asarray(~own_policy.any(axis=0) | (own_policy[recorded(log), np.arange(len(log))] > 0))


def followed_throughout(log: FollowedLog, own_policy: Floats) -> Flags:
    """Per row, up to and including its own action."""
    departs = ~follows(log, own_policy)
    return np.asarray(is_whole(log) & ~departs & (earlier_sums(1.0 * departs[None], log.episode)[0] == 0))


def followed_lately(log: FollowedLog, rule: PolicyRule, rows: FollowedLog) -> tuple[Flags, Flags] | None:
    """Whether the policy was followed as far back as the state remembers: before each row, and after it.

    Only such rows have a history that the policy leads to, so the state ratio is zero on all others. Where
    too few are left, fewer steps count, and the summaries extrapolate over those before. None if that holds
    on every row. The ``rows`` are the ``log``'s own, or copies of them.
    """
    if not log.memory:
        return None
    before, after = _streaks(log, rule)
    least_share, n_steps = FOLLOWERS_PER_ROOT / np.sqrt(log.n_episodes), int(log.step.max()) + 2

    def longest(streaks: Ints) -> int:
        shares = np.bincount(streaks, minlength=1)[::-1].cumsum()[::-1] / max(len(streaks), 1)
        return int(min((shares[1:] >= least_share).sum(), log.memory))

    if log.horizon is None:
        windows = np.minimum(np.arange(n_steps), longest(before))
    else:
        windows = np.array([longest(before[log.step == step]) for step in range(n_steps)])
        windows = np.minimum.accumulate(windows - np.arange(n_steps)) + np.arange(n_steps)  # one more at most
    if rows is not log:
        before, after = _streaks(rows, rule)
    now = before >= windows[rows.step]
    return None if now.all() else (now, after >= windows[rows.step + 1])


def _streaks(log: FollowedLog, rule: PolicyRule) -> tuple[Ints, Ints]:
    """The steps in a row for which the policy has been followed, before each row and after it."""
    is_followed = follows(log, rule(log.state))
    after = sums_from(~follows_on(log) | ~is_followed, 1.0 * is_followed).astype(np.intp)
    return np.roll(after, 1) * follows_on(log), after


def followers_table(log: FollowedLog, own_policy: Floats) -> pd.DataFrame:
    """One policy's rows of `Evaluation.followers`."""
    rows = followed_throughout(log, own_policy)
    events = rows & log.has_reward & (log.reward == 1) if log.is_risk else rows & log.closes
    size = int(log.step.max()) + 1
    counts = {"episodes": rows, "events": events}
    table = pd.DataFrame({name: np.bincount(log.step[own], minlength=size) for name, own in counts.items()})
    return table.rename_axis("step").reset_index()
