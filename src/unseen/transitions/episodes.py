"""Put rows into episodes: their order, gaps, steps and next states, and which make no transition."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions.columns import Cells

NO_NEXT_ROW = "last row of an episode, used only as a next state"
GAP = "followed by a gap in time"
NO_ACTION = "missing action"
NO_REWARD = "missing reward"
REASONS = (NO_NEXT_ROW, GAP, NO_ACTION, NO_REWARD)
MOST_SLIPS = 0.05
"""The share of episodes whose rows may disagree on the outcome. With more, each step has its own."""


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of all episodes in order, before it is known which of them make a transition."""

    cells: Cells
    first: Flags
    number: Ints
    gap: Flags
    ends: Flags
    rewards: Floats | None
    end_rewards: Floats
    fresh: Flags
    """Whether the step has a visit of its own, and not one that is carried on from the step before."""
    unused: dict[str, int] = field(default_factory=dict)
    """Rows of the frame that are no step's visit, counted by reason."""
    notes: tuple[str, ...] = ()
    tally: dict[str, int] = field(default_factory=dict)


def position_in(group: Ints) -> Ints:
    """Counting from 0, within sorted groups."""
    return np.arange(len(group)) - np.searchsorted(group, group)


def sort_rows(
    frame: pd.DataFrame, subject: str | None, time: str | None, episode: str | None
) -> tuple[Cells, "pd.Index[Any]", Ints, Flags, Floats]:
    """The cells in order, the ids, and per row its subject, whether it opens an episode, and its time."""
    if frame.empty:
        raise InputError("The table has no rows. Check the file and any filter applied to it.")
    unsorted = Cells(frame, np.arange(len(frame)), subject, time)
    for name in filter(None, (subject, time, episode)):
        unsorted.refuse(
            name, frame[name].isna().to_numpy(), "it may not be missing. Fill it or remove the row."
        )
    times = unsorted.times()
    ids = frame[subject] if subject else pd.Series(np.arange(len(frame)))
    if isinstance(ids.dtype, pd.CategoricalDtype):
        ids = ids.astype(ids.cat.categories.dtype)
    subject_of, subject_ids = _in_order(ids)
    within = _in_order(frame[episode])[0] if episode else np.zeros(len(frame), dtype=int)
    order = np.lexsort((times, within, subject_of))
    cells, subject_of, times = Cells(frame, order, subject, time), subject_of[order], times[order]
    first = np.append(True, (np.diff(subject_of) != 0) | (np.diff(within[order]) != 0))
    repeated = np.append(False, np.diff(times) == 0) & ~first
    if time:
        problem = "this time is repeated. Keep one row per time, or name an episode column."
        cells.refuse(time, repeated, problem)
    elif subject:
        problem = (
            "it has several rows. With one decision each, keep one row per subject, or else name `time`."
        )
        cells.refuse(subject, repeated, problem)
    return cells, pd.Index(subject_ids, name="subject"), subject_of, first, times


def _in_order(ids: "pd.Series[Any]") -> tuple[Ints, "pd.Index[Any]"]:
    """Positions and sorted ids. Digits sort as numbers, so that padding with zeros changes no fold."""
    codes, found = pd.factorize(ids, sort=True)
    if not all(isinstance(name, str) and name.isdecimal() for name in found):
        return codes, found
    order = sorted(range(len(found)), key=lambda i: int(found[i]))
    return np.argsort(order)[codes], found[order]


def find_gaps(times: Floats, last: Flags, max_gap: float | None) -> Flags:
    """Flag the rows whose successor comes more than one step later."""
    if max_gap is not None and not max_gap > 0:
        raise InputError(f"max_gap is {max_gap}. Give a positive time, or leave it out.")
    spacing = np.append(np.diff(times), 0.0)
    if max_gap is None and not last.all():
        values, counts = np.unique(spacing[~last], return_counts=True)
        common = values[counts >= 0.2 * counts.sum()]
        max_gap = 1.5 * float(np.min([np.median(spacing[~last]), *common]))
    return ~last & (spacing > (max_gap or 0.0))


def count_steps(times: Floats, first: Flags, gap: Flags) -> Ints:
    """Each row's step in its episode. A gap is as many steps as fit into it, and at least two."""
    spacing, lengths = np.append(np.diff(times), 0.0), np.ones(len(times), dtype=np.intp)
    if gap.any():
        single = ~gap & ~np.append(first[1:], True)
        usual = np.median(spacing[single]) if single.any() else spacing[gap].min()
        lengths[gap] = np.maximum(np.round(spacing[gap] / usual), 2)
    before = np.cumsum(lengths) - lengths
    return np.asarray(before - before[first][np.cumsum(first) - 1])


def leave_out(reasons: dict[str, Flags], ends: Flags) -> tuple[Ints, dict[str, int]]:
    """Per row, the first reason why it is no transition, or -1; and the count of each reason."""
    why = np.select(list(reasons.values()), [REASONS.index(reason) for reason in reasons], -1)
    keep = why < 0
    counts = {REASONS[i]: int(count) for i, count in enumerate(np.bincount(why[~keep])) if count}
    if not keep.any():
        raise InputError(
            f"No row makes a transition ({counts}). Each needs an action, a reward and a next state: "
            "check the subject and time columns, or name next_state."
        )
    if ends.any() and not (ends & keep).any():
        raise InputError(
            "Every terminal row lacks its action or reward, so no end would be counted. "
            "Flag the last row that has an action, the step that led to the end."
        )
    if lost := "; ".join(f"{count:,} {reason}" for reason, count in counts.items() if reason != NO_NEXT_ROW):
        warnings.warn(f"Rows left out of the transitions: {lost}. See `left_out`.", stacklevel=4)
    return why, counts


def pair_states(
    columns: Iterable[tuple[str, Any, Any]], groups: Sequence[Ints], blank: Flags, first: Flags
) -> tuple[list[list[pd.DataFrame]], pd.DataFrame]:
    """For each group of rows its states and next states, missing where ``blank``; and the initial states.

    Each column is its name, its values, and its next values, or None where those are the next row's.
    """
    pairs: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {}) for _ in groups]
    initial = {}
    for name, values, following in columns:
        later = values if following is None else following
        if isinstance(values, pd.Categorical) or isinstance(later, pd.Categorical):
            values, later = pd.Categorical(values), pd.Categorical(later)
            levels = values.categories.union(later.categories, sort=False)
            values, later = values.set_categories(levels), later.set_categories(levels)
        initial[name] = values[first]
        for rows, (now, then) in zip(groups, pairs, strict=True):
            now[name] = values[rows]
            then[name] = later[np.minimum(rows + 1, len(blank) - 1) if following is None else rows]
            then[name][blank[rows]] = np.nan
    states = [
        [_in_one_block(own, len(rows)) for own in pair] for rows, pair in zip(groups, pairs, strict=True)
    ]
    return states, _in_one_block(initial, int(first.sum()))


def _in_one_block(columns: dict[str, Any], n_rows: int) -> pd.DataFrame:
    """pandas selects rows from it far faster. The ``columns`` are emptied, to save memory."""
    frame = pd.DataFrame(columns, index=pd.RangeIndex(n_rows))
    columns.clear()
    return frame


def terminal_rewards(cells: Cells, terminal_reward: float | str, ends: Flags) -> Floats:
    if isinstance(terminal_reward, str):
        values = cells.numbers(terminal_reward)
        cells.refuse(terminal_reward, ends & np.isnan(values), "a terminal row needs its terminal reward.")
        return np.where(ends, values, 0.0)
    if not np.isfinite(terminal_reward):
        raise InputError(f"terminal_reward is {terminal_reward}. Give a finite number or a column's name.")
    return np.where(ends, float(terminal_reward), 0.0)


def latest_rows(present: Flags, first: Flags) -> Ints:
    """Per row, the latest row of its episode, up to itself, that is ``present``; -1 if there is none."""
    rows = np.arange(len(first))
    latest = np.maximum.accumulate(np.where(present, rows, -1))
    return np.where(latest >= rows[first][np.cumsum(first) - 1], latest, -1)


def earliest_rows(flags: Flags, first: Flags) -> Ints:
    """Per episode, its first flagged row; -1 if there is none."""
    rows = np.minimum.reduceat(np.where(flags, np.arange(len(first)), len(first)), np.flatnonzero(first))
    return np.where(rows < len(first), rows, -1)


def last_given(cells: Cells, name: str, first: Flags, problem: str) -> Ints:
    """Per episode, the last row that has a value. One that has none is refused."""
    last = np.append(first[1:], True)
    latest = latest_rows(cells.raw(name).notna().to_numpy(), first)
    cells.refuse(name, last & (latest < 0), problem)
    return np.asarray(latest[last])


def final_values(values: Floats, first: Flags) -> tuple[Floats, Flags, bool]:
    """Each episode's last value, the rows that disagree with theirs, and whether those are mere slips."""
    episode = np.cumsum(first) - 1
    given = latest_rows(~np.isnan(values), first)[np.append(first[1:], True)]
    finals = np.where(given < 0, np.nan, values[given])
    differs = ~np.isnan(values) & (values != finals[episode])
    # A rare event that is flagged step by step differs in few episodes, but in all of those that have it.
    repeated = finals[np.bincount(episode, ~np.isnan(values)) > 1]
    telling = len(repeated) - np.unique(repeated, return_counts=True)[1].max(initial=0)
    return finals, differs, bool(len(np.unique(episode[differs])) <= MOST_SLIPS * telling)


def episode_outcomes(cells: Cells, name: str, first: Flags) -> tuple[Floats, tuple[str, ...]]:
    """One value per episode, from the last of its rows that has one, or NaN; and a note on any slips."""
    outcomes, differs, are_slips = final_values(cells.numbers(name), first)
    if np.isnan(outcomes).all():
        raise InputError(f"The outcome, {name!r}, is missing for every episode. Check the column.")
    if not differs.any():
        return outcomes, ()
    if not are_slips:
        cells.refuse(
            name,
            differs,
            "an outcome is one value per episode, and another row has a different one. Leave it empty on all "
            "rows but the last. If it flags an event, name it as both reward and terminal; if each step has "
            "its own value, as the reward.",
        )
    count = len(np.unique(np.cumsum(first)[differs]))
    warnings.warn(
        f"The rows of {count:,} episode(s) disagree on the outcome, and the last value was taken. "
        f"{cells.point_to(name, differs)}. Check it.",
        stacklevel=4,
    )
    return outcomes, ("Where the rows of an episode disagree on the outcome, the last value was taken.",)
