"""A log as evaluation needs it: with discrete actions and a reward."""

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.transitions import Transitions

WORTH_SUBSAMPLING = 1.5
"""A log within this multiple of a limit is used whole: the time saved would not pay for the lost rows."""
HALF_BLOCKS = 16
LEAST_VALIDATED = 10
"""Rows of each true action, and right and wrong records within it, for a normal law to hold at all."""


def check_log(log: FollowedLog) -> None:
    """Refuse a log that no estimator can use."""
    if not log.action_labels:
        raise InputError("Policy evaluation needs one column of discrete actions. Cut the dose into levels.")
    if not all(isinstance(name, str) for name in (*log.state, *log.proxies)):
        raise InputError("Column names must be text. Convert them with frame.rename(columns=str).")
    if log.reward is None:
        raise InputError("Policy evaluation needs a reward or an outcome. Name its column in from_frame.")
    counts = np.bincount(log.action, minlength=log.n_actions)
    if log.n_actions < 2 or not counts.all():
        absent = [label for label, count in zip(log.action_labels, counts, strict=True) if not count]
        problem = f"Action {absent[0]!r}" if absent else f"An action other than {log.action_labels[0]!r}"
        raise InputError(
            f"{problem} is never recorded, so the log says nothing about it. Check the action column, "
            "or merge the action with a neighbouring level."
        )
    others = log.incomplete.reward if log.horizon is None and log.incomplete is not None else None
    if others is not None and not np.ptp(log.reward) and (np.abs(others - log.reward[0]) > 0).any():
        raise InputError(
            f"Every step has the reward {log.reward[0]:g}. The others are on rows that make no step "
            f"({log.left_out}), so no event would be counted. If the reward marks an event, name its column "
            "as `terminal` too, and set a horizon."
        )
    if log.closes.all() and log.incomplete is not None and not log.incomplete.terminal.all():
        raise InputError(
            "Only last steps are complete, so the log never shows one step leading to the next "
            f"({log.left_out}). Where the only reward comes at the end, name it as the outcome, or "
            "give 0 for the earlier steps."
        )


def uses_proxies(log: Transitions) -> bool:
    return log.proxies.shape[1] > 0


def knows_propensity(log: Transitions) -> Flags:
    return np.zeros(len(log), dtype=bool) if log.propensity is None else ~np.isnan(log.propensity[:, 0])


def rewards(log: Transitions) -> Floats:
    assert log.reward is not None  # `check_log` has refused logs without one
    return log.reward


def recorded(log: Transitions) -> Ints:
    """The record Ã, as positions among the actions."""
    return np.asarray(log.action, dtype=np.intp)


def follows_on(log: Transitions) -> Flags:
    """Per row, whether the row before it is the step just before, in the same episode."""
    return np.append(False, (np.diff(log.episode) == 0) & (np.diff(log.step) == 1))


def halves(subject: Ints) -> Flags:
    """Per row, which half of the subjects it is in. A single subject's steps alternate.

    Blocks of subjects take turns, so that neither half is the early one and sums run over unbroken memory.
    """
    position = np.cumsum(np.diff(subject, prepend=subject[0]) != 0)
    if not position[-1]:
        return np.asarray(np.arange(len(subject)) % 2 == 0)
    n_blocks = min(HALF_BLOCKS, position[-1] + 1)
    return np.asarray(position * n_blocks // (position[-1] + 1) % 2 == 0)


def random_halves(subject: Ints) -> Flags:
    """As `halves`, for what a file may be sorted by, as when the validated subjects come first."""
    return np.asarray(np.random.default_rng(0).permutation(subject.max() + 1) % 2 == 0)[subject]


def requested(log: Transitions) -> Flags:
    """The rows whose chart was asked for."""
    return log.validated_action >= 0 if log.validation_requested is None else log.validation_requested


def marks_event(log: FollowedLog) -> Flags:
    """The row of the event, or every row of an episode whose outcome is 1."""
    if log.outcome is None:
        return np.asarray((rewards(log) == 1) & log.has_reward)
    return np.asarray(log.outcome[log.episode] == 1)


def has_enough_charts(log: Transitions) -> bool:
    """Of every true action, to learn from."""
    return bool(validated_counts(log).sum(axis=1).min() >= LEAST_VALIDATED)


def validated_counts(log: Transitions) -> Ints:
    """The validated rows, counted as [true, recorded]."""
    checked, k = log.validated_action >= 0, log.n_actions
    keys = log.validated_action[checked] * k + recorded(log)[checked]
    return np.bincount(keys, minlength=k * k).reshape(k, k)


def unchecked_action(log: Transitions) -> object | None:
    """An action that the validated rows lack, as a recorded or as a true one."""
    counts = validated_counts(log)
    least = counts.sum(axis=0) * counts.sum(axis=1)
    return None if least.all() else log.action_labels[int(least.argmin())]


def some_subjects(log: Transitions, n_rows: int, seed: int = 0, least_subjects: int = 0) -> Flags:
    """Random subjects with about ``n_rows`` transitions. All, if the log has not many more.

    More are taken if needed for ``least_subjects`` of them to have a transition.
    """
    order = np.random.default_rng(seed).permutation(log.n_subjects)
    sizes = np.bincount(log.subject, minlength=log.n_subjects)[order]
    n_rows = max(n_rows, int(sizes[sizes > 0][:least_subjects].sum()))
    if len(log) <= WORTH_SUBSAMPLING * n_rows:
        return np.ones(log.n_subjects, dtype=bool)
    keep = np.zeros(log.n_subjects, dtype=bool)
    keep[order[np.cumsum(sizes) - sizes < n_rows]] = True
    return keep


def subsample(
    log: FollowedLog, n_rows: int, seed: int = 0, least_subjects: int = 0
) -> tuple[FollowedLog, Flags]:
    """The log of `some_subjects`, and which they are."""
    keep = some_subjects(log, n_rows, seed, least_subjects)
    return log if keep.all() else log.select_subjects(keep), keep
