"""What became of the subjects, in the sentences of `unseen check`: numbers that a person can recognise."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog, follow_up_table
from unseen.evaluation.stops import AT_HORIZON, ENDS

TIMELINES, MOST_RUNS = 3, 6


def summarise_follow_up(log: FollowedLog) -> Iterator[str]:
    if log.reward is None or not log.action_labels:
        return
    yield _counts(log)
    first = log.step == 0
    for code, label in enumerate(log.action_labels):
        if (episodes := log.episode[first & (log.action == code)]).size:
            value = _crude(log, np.isin(log.episode, episodes))
            yield f"First action {label!r}, in {len(episodes):,} episodes: {value}."
    yield from _timelines(log)


def _counts(log: FollowedLog) -> str:
    if log.horizon is None:
        ends = int(log.closes.sum())
        return f"{ends:,} episodes truly end, and {log.n_episodes - ends:,} stop being observed."
    table = follow_up_table(log)
    events, ends, lost = table[["events", "ends", "lost"]].sum()
    counts = f"{events:,} events, {ends:,} other ends" if log.is_risk else f"{ends:,} true ends"
    if log.outcome is not None:
        counts = f"{(~np.isnan(log.outcome)).sum():,} outcomes{f' ({events:,} events)' * log.is_risk}"
    if log.horizon == 1:
        has_counts = log.is_risk or log.outcome is not None
        return f"One decision each: {f'{counts} and ' * has_counts}{lost:,} lost."
    return (
        f"Within the horizon of {log.horizon:,} steps: {counts} and {lost:,} lost. "
        f"{table['episodes'].iloc[-1]:,} of {log.n_episodes:,} episodes begin the last step."
    )


def _crude(log: FollowedLog, rows: Flags) -> str:
    assert log.reward is not None
    if log.outcome is not None:
        known = log.outcome[np.unique(log.episode[rows])]
        known = known[~np.isnan(known)]
        return f"crude mean outcome {known.mean():.3g}" if len(known) else "no outcome is known"
    if log.is_risk:
        return f"crude risk {aalen_johansen(log, rows)[-1]:.1%}"
    seen = rows & log.has_reward
    return f"crude mean reward {log.reward[seen].mean():.3g} a step" if seen.any() else "no reward is known"


def aalen_johansen(log: FollowedLog, rows: Flags) -> Floats:
    """The event's cumulative incidence by each step, with no adjustment and no weights."""
    assert log.reward is not None
    seen = rows & log.has_reward
    at_risk, events, ends = (
        np.bincount(log.step[seen], own, log.n_steps)
        for own in (None, (log.reward == 1)[seen], (log.stop == ENDS)[seen])
    )
    at_risk = np.maximum(at_risk, 1)
    return np.asarray(np.cumsum(np.cumprod(np.append(1, 1 - ends / at_risk))[:-1] * events / at_risk))


def _timelines(log: FollowedLog) -> Iterator[str]:
    """The first episodes that stop in different ways."""
    assert log.reward is not None
    last = np.flatnonzero(np.append(np.diff(log.episode) != 0, True))
    is_event = log.is_risk & log.has_reward[last] & (log.reward[last] == 1)
    is_complete = log.has_reward[last] & (log.stop[last] == AT_HORIZON)
    kinds = np.select([is_event, log.closes[last], is_complete], [0, 1, 2], 3)
    chosen = dict.fromkeys([*np.unique(kinds, return_index=True)[1], *range(len(last))][: 2 * TIMELINES])
    for at in list(chosen)[:TIMELINES]:
        row = last[at]
        rows = np.flatnonzero(log.episode == log.episode[row]).tolist()
        runs = [list(steps) for _, steps in groupby(rows, lambda own: log.action[own])]
        course = [f"{log.action_labels[log.action[run[0]]]!r} in {_steps(log, run)}" for run in runs]
        course[MOST_RUNS - 1 : -1] = ["…"] * (len(course) > MOST_RUNS)
        ending = ("the event", "a true end", "reached the horizon", "no longer observed")[kinds[at]]
        if not log.is_risk and log.has_reward[row]:
            ending += f", with a last {'reward' if log.outcome is None else 'outcome'} of {log.reward[row]:g}"
        who = log.subject_ids[log.subject[row]]
        yield f"Subject {who}: action {', '.join(course)}; then {ending}."


def _steps(log: FollowedLog, rows: list[int]) -> str:
    first, last = log.step[rows[0]], log.step[rows[-1]]
    return f"step {first}" if first == last else f"steps {first} to {last}"


def nothing_to_learn(log: FollowedLog) -> str | None:
    """A warning, if all policies would have one value."""
    assert log.reward is not None
    rewards = log.reward[log.has_reward]
    has_timed_ends = (log.stop == ENDS).any() and log.horizon != 1 and log.outcome is None
    if np.ptp(rewards) or (has_timed_ends and (rewards[0] or log.terminal_reward.any())):
        return None
    if log.is_risk and not rewards[0]:
        return "No event reaches a step. Check the event's column and code, the horizon, and the ends' units."
    return f"Every reward is {rewards[0]:g}, so no policy can differ from another. Check the column."
