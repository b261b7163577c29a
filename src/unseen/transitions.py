"""The table of transitions that every source ends in and every method starts from."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.columns import MAX_STATE_COLUMNS, Cells, as_frame, require
from unseen.errors import InputError, suggest

NO_NEXT_ROW = "last row of an episode, used only as a next state"
GAP = "followed by a gap in time"
NO_ACTION = "missing action"
NO_REWARD = "missing reward"
REASONS = (NO_NEXT_ROW, GAP, NO_ACTION, NO_REWARD)


@dataclass(frozen=True, eq=False, repr=False)
class IncompleteRows:
    """The rows of the frame that make no transition, with all that they do hold.

    The fields are those of `Transitions`. What a row lacks is missing: -1 for a discrete action, else NaN.
    """

    reason: Ints
    """Per row, a position in `REASONS`: the first that applies."""
    subject: Ints
    episode: Ints
    step: Ints
    state: pd.DataFrame
    next_state: pd.DataFrame
    action: "Ints | Floats"
    reward: Floats | None
    terminal: Flags
    terminal_reward: Floats
    proxies: pd.DataFrame
    validated_action: Ints
    measured: pd.DataFrame
    second_record: Ints | None = None
    propensity: Floats | None = None

    def __len__(self) -> int:
        return len(self.subject)

    def equals(self, other: "IncompleteRows") -> bool:
        """As for frames: missing values in the same places are equal."""
        pairs = ((getattr(self, name), getattr(other, name)) for name in (*_PER_ROW, "reason"))
        return all(pd.DataFrame(mine).equals(pd.DataFrame(theirs)) for mine, theirs in pairs)


@dataclass(frozen=True, eq=False, repr=False)
class Transitions:
    """Logged steps (S, Ã, R, S′), sorted by subject, episode and time. Build one with `from_frame`.

    A subject or an episode may have no transition: a single row still gives an initial state.
    """

    subject_ids: "pd.Index[Any]"
    """The ids as the user gave them, sorted."""
    subject: Ints
    """Per row, a position in ``subject_ids``."""
    episode: Ints
    """Per row, a position in ``initial_state``."""
    unbroken: Flags
    """Per row, whether no step of its episode was left out before it."""
    state: pd.DataFrame
    """Float or categorical columns; values may be missing."""
    next_state: pd.DataFrame
    """The same columns; all missing after a terminal step."""
    action: "Ints | Floats"
    """The record Ã: positions in ``action_labels``, or a (rows, columns) array of continuous actions."""
    action_labels: tuple[Any, ...]
    """The discrete actions in order; empty for continuous ones."""
    actions_ordered: bool
    """False when the labels are text in merely alphabetical order, so that positions mean nothing."""
    reward: Floats | None
    terminal: Flags
    terminal_reward: Floats
    """The reward per step for ever after a terminal step; zero on other rows."""
    proxies: pd.DataFrame
    validated_action: Ints
    """The true action's position where it was checked, and -1 elsewhere."""
    initial_state: pd.DataFrame
    initial_subject: Ints
    """Per episode, a position in ``subject_ids``."""
    measured: pd.DataFrame
    """Flags for what was freshly measured in the action's window."""
    record_derived: tuple[str, ...] = ()
    """State columns computed from the record. They say nothing new about the true action."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Rows that are not transitions, counted by reason."""
    step: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """Per row, the steps since its episode began, counting incomplete rows and those that a gap skips."""
    incomplete: IncompleteRows | None = None
    """None in a stored log that did not keep them, whose ``step`` is exact only where ``unbroken``."""
    second_record: Ints | None = None
    """Another system's record of the action, as positions, and -1 where it has none."""
    propensity: Floats | None = None
    """(rows, actions): the known chance of each true action, as in a trial."""

    def __post_init__(self) -> None:
        if len(self.step) != len(self):  # a file from before steps were stored
            object.__setattr__(
                self, "step", np.arange(len(self)) - np.searchsorted(self.episode, self.episode)
            )

    def __len__(self) -> int:
        return len(self.subject)

    def __repr__(self) -> str:
        return f"Transitions({len(self):,} steps, {self.n_subjects:,} subjects, state={list(self.state)})"

    @property
    def n_subjects(self) -> int:
        return len(self.subject_ids)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    def select_rows(self, rows: Flags) -> "Transitions":
        """The flagged transitions, with every subject and initial state. Keep episodes' beginnings whole."""
        return replace(self, **_take_rows(self, rows, "unbroken"))

    def select_subjects(self, keep: Flags) -> "Transitions":
        """The log of the subjects flagged in ``keep``, which follows ``subject_ids``."""
        episodes = keep[self.initial_subject]
        subject_position, episode_position = np.cumsum(keep) - 1, np.cumsum(episodes) - 1

        def theirs(rows: Transitions | IncompleteRows, extra: str) -> dict[str, Any]:
            taken = _take_rows(rows, keep[rows.subject], extra)
            taken["subject"] = subject_position[taken["subject"]]
            taken["episode"] = episode_position[taken["episode"]]
            return taken

        incomplete = self.incomplete
        return replace(
            self,
            **theirs(self, "unbroken"),
            incomplete=None if incomplete is None else IncompleteRows(**theirs(incomplete, "reason")),
            subject_ids=self.subject_ids[keep],
            initial_state=self.initial_state[episodes].reset_index(drop=True),
            initial_subject=subject_position[self.initial_subject[episodes]],
        )

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        subject: str,
        time: str,
        state: Sequence[str],
        action: str | Sequence[str],
        reward: str | None,
        next_state: Sequence[str] | None = None,
        episode: str | None = None,
        terminal: str | None = None,
        terminal_reward: float | str = 0.0,
        proxies: Sequence[str] | None = None,
        validated_action: str | None = None,
        *,
        actions: Sequence[Any] | None = None,
        record_derived: Sequence[str] | None = None,
        measured: Sequence[str] | None = None,
        max_gap: float | None = None,
        second_record: str | None = None,
    ) -> "Transitions":
        """Build a log from one row per subject and time, in any order.

        Args:
            frame: A pandas or polars DataFrame, or an Arrow table. An index's named levels count as columns.
            time: Numbers, durations, or dates, which may be ISO text and may be in several time zones.
            state: Categorical and text columns are discrete. Values may be missing.
            action: The recorded action, or a list of continuous columns (for `fit_types`).
            reward: The reward that followed the row's action. May be None for `fit_types`.
            next_state: Columns in the order of ``state``; by default the episode's next row.
            episode: Tells apart the episodes of one subject.
            terminal: Flags the row whose step truly ends the episode. The end of observation is not one.
            terminal_reward: The reward per step for ever after a true end: a number or a column.
            proxies: Traces of the action that are in neither state nor reward. May be missing.
            validated_action: The true action where it was checked; missing elsewhere.
            actions: The actions in order, the "no treatment" one first. By default, sorted.
            record_derived: State columns computed from the recorded action, such as the previous dose.
            measured: Columns that flag what was freshly measured in the action's window.
            max_gap: The longest time between rows that is still one step, in the time column's units
                (days for dates). By default one and a half times the usual spacing.
        """
        state, following, proxies = _names(state), _names(next_state), _names(proxies)
        measured, derived = _names(measured), _names(record_derived)
        optional = [reward, episode, terminal, validated_action, terminal_reward, second_record]
        named = [subject, time, *state, *_names(action), *following, *proxies, *measured]
        named += [name for name in optional if isinstance(name, str)]
        frame = as_frame(frame, named)
        require(frame, named)
        _check_roles(state, following, proxies, derived, action, reward)

        cells, subject_ids, subject_of, first, times = _sort(frame, subject, time, episode)
        episode_of, last = np.cumsum(first) - 1, np.append(first[1:], True)
        ends = cells.flags(terminal) if terminal else np.zeros(len(first), dtype=bool)
        if terminal:
            problem = "the episode goes on after it. Flag only its last step, or name an episode column."
            cells.refuse(terminal, ends & ~last, problem)
        gap = _gaps(times, last, max_gap)

        labels: tuple[Any, ...] = ()
        recorded: Ints | Floats
        if isinstance(action, str):
            labels, ordered = cells.actions(action, actions)
            recorded = cells.action_codes(action, labels)
            no_action = recorded < 0
        else:
            recorded, ordered = np.column_stack([cells.numbers(name) for name in action]), True
            no_action = np.asarray(np.isnan(recorded).any(axis=1))
        rewards = cells.numbers(reward) if reward else None
        reasons = {} if following else {NO_NEXT_ROW: last & ~ends, GAP: gap}
        reasons[NO_ACTION] = no_action
        if rewards is not None:
            reasons[NO_REWARD] = np.isnan(rewards)
        reason, left_out = _leave_out(reasons, ends)
        keep = reason < 0

        breaks = ~keep | gap
        breaks_before: Ints = np.cumsum(breaks) - breaks
        unbroken: Flags = breaks_before == breaks_before[first][episode_of]
        blank = ends if following else ends | last | gap
        steps, end_rewards = _steps(times, first, gap), _terminal_rewards(cells, terminal_reward, ends)
        checked = cells.action_codes(validated_action, labels) if validated_action else np.full(len(keep), -1)
        second = cells.action_codes(second_record, labels) if second_record else None
        kept, others = np.flatnonzero(keep), np.flatnonzero(~keep)
        states, initial = _states(cells, state, following, (kept, others), blank, first)

        def per_row(rows: Ints, now: pd.DataFrame, then: pd.DataFrame) -> dict[str, Any]:
            index = pd.RangeIndex(len(rows))
            return {
                "subject": subject_of[rows],
                "episode": episode_of[rows],
                "step": steps[rows],
                "state": now,
                "next_state": then,
                "action": recorded[rows],
                "reward": None if rewards is None else rewards[rows],
                "terminal": ends[rows],
                "terminal_reward": end_rewards[rows],
                "proxies": pd.DataFrame({name: cells.state(name)[rows] for name in proxies}, index=index),
                "validated_action": checked[rows],
                "second_record": None if second is None else second[rows],
                "measured": pd.DataFrame({name: cells.numbers(name)[rows] for name in measured}, index=index),
            }

        return cls(
            **per_row(kept, *states[0]),
            unbroken=unbroken[keep],
            incomplete=IncompleteRows(reason[~keep], **per_row(others, *states[1])),
            left_out=left_out,
            subject_ids=subject_ids,
            action_labels=labels,
            actions_ordered=ordered,
            initial_state=initial,
            initial_subject=subject_of[first],
            record_derived=tuple(derived),
        )


_PER_ROW = (
    *("subject", "episode", "step", "state", "next_state", "action", "reward", "terminal"),
    *("terminal_reward", "proxies", "validated_action", "measured", "second_record", "propensity"),
)


def _take_rows(source: Transitions | IncompleteRows, rows: Flags, extra: str) -> dict[str, Any]:
    """The flagged rows of the per-row fields that both classes have, and of the ``extra`` one."""
    at = np.flatnonzero(rows)
    taken: dict[str, Any] = {}
    for name in (*_PER_ROW, extra):
        value = getattr(source, name)
        if isinstance(value, pd.DataFrame):
            taken[name] = value.take(at)
            taken[name].index = pd.RangeIndex(len(at))
        else:
            taken[name] = None if value is None else value[at]
    return taken


def _names(columns: str | Sequence[str] | None) -> list[str]:
    return [] if columns is None else [columns] if isinstance(columns, str) else list(columns)


def _check_roles(
    state: list[str],
    following: list[str],
    proxies: list[str],
    derived: list[str],
    action: str | Sequence[str],
    reward: str | None,
) -> None:
    if not 1 <= len(state) <= MAX_STATE_COLUMNS or len(set(state)) < len(state):
        raise InputError(f"The state must name between 1 and {MAX_STATE_COLUMNS:,} columns, each once.")
    if following and len(following) != len(state):
        raise InputError("next_state must name one column for each state column, in the same order.")
    for name in _names(action):
        if name in state or name in proxies or name == reward:
            raise InputError(f"Column {name!r} is the action, so it cannot be state, proxy or reward too.")
    for name in proxies:
        if name in state or name in following or name == reward:
            raise InputError(
                f"Proxy {name!r} is also in the state or the reward. A proxy must be in neither."
            )
    for name in derived:
        if name not in state:
            raise InputError(
                f"record_derived names {name!r}, which is not in the state. {suggest(name, state)}"
            )


def _sort(
    frame: pd.DataFrame, subject: str, time: str, episode: str | None
) -> tuple[Cells, "pd.Index[Any]", Ints, Flags, Floats]:
    """The cells in order, the ids, and per row its subject, whether it opens an episode, and its time."""
    if frame.empty:
        raise InputError("The table has no rows. Check the file and any filter applied to it.")
    unsorted = Cells(frame, np.arange(len(frame)), subject, time)
    for name in (subject, time, *_names(episode)):
        unsorted.refuse(
            name, frame[name].isna().to_numpy(), "it may not be missing. Fill it or remove the row."
        )
    times = unsorted.times()
    ids = frame[subject]
    if isinstance(ids.dtype, pd.CategoricalDtype):
        ids = ids.astype(ids.cat.categories.dtype)
    subject_of, subject_ids = _in_order(ids)
    within = _in_order(frame[episode])[0] if episode else np.zeros(len(frame), dtype=int)
    order = np.lexsort((times, within, subject_of))
    cells, subject_of, times = Cells(frame, order, subject, time), subject_of[order], times[order]
    first = np.append(True, (np.diff(subject_of) != 0) | (np.diff(within[order]) != 0))
    repeated = np.append(False, np.diff(times) == 0) & ~first
    cells.refuse(time, repeated, "this time is repeated. Keep one row per time, or name an episode column.")
    return cells, pd.Index(subject_ids, name="subject"), subject_of, first, times


def _in_order(ids: "pd.Series[Any]") -> tuple[Ints, "pd.Index[Any]"]:
    """Positions and sorted ids. Digits sort as numbers, so that padding with zeros changes no fold."""
    codes, found = pd.factorize(ids, sort=True)
    if not all(isinstance(name, str) and name.isdecimal() for name in found):
        return codes, found
    order = sorted(range(len(found)), key=lambda i: int(found[i]))
    return np.argsort(order)[codes], found[order]


def _gaps(times: Floats, last: Flags, max_gap: float | None) -> Flags:
    """Flag the rows whose successor comes more than one step later."""
    if max_gap is not None and not max_gap > 0:
        raise InputError(f"max_gap is {max_gap}. Give a positive time, or leave it out.")
    spacing = np.append(np.diff(times), 0.0)
    if max_gap is None and not last.all():
        values, counts = np.unique(spacing[~last], return_counts=True)
        common = values[counts >= 0.2 * counts.sum()]
        max_gap = 1.5 * float(np.min([np.median(spacing[~last]), *common]))
    return ~last & (spacing > (max_gap or 0.0))


def _steps(times: Floats, first: Flags, gap: Flags) -> Ints:
    """Each row's step in its episode. A gap is as many steps as fit into it, and at least two."""
    spacing, lengths = np.append(np.diff(times), 0.0), np.ones(len(times), dtype=np.intp)
    if gap.any():
        single = ~gap & ~np.append(first[1:], True)
        usual = np.median(spacing[single]) if single.any() else spacing[gap].min()
        lengths[gap] = np.maximum(np.round(spacing[gap] / usual), 2)
    before = np.cumsum(lengths) - lengths
    return np.asarray(before - before[first][np.cumsum(first) - 1])


def _leave_out(reasons: dict[str, Flags], ends: Flags) -> tuple[Ints, dict[str, int]]:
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
        warnings.warn(f"Rows left out of the transitions: {lost}. See `left_out`.", stacklevel=3)
    return why, counts


def _states(
    cells: Cells, state: list[str], following: list[str], groups: Sequence[Ints], blank: Flags, first: Flags
) -> tuple[list[list[pd.DataFrame]], pd.DataFrame]:
    """For each group of rows its states and next states, missing where ``blank``; and the initial states."""
    pairs: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {}) for _ in groups]
    initial = {}
    for i, name in enumerate(state):
        values = cells.state(name)
        later = cells.state(following[i]) if following else values
        if isinstance(values, pd.Categorical) or isinstance(later, pd.Categorical):
            values, later = pd.Categorical(values), pd.Categorical(later)
            levels = values.categories.union(later.categories, sort=False)
            values, later = values.set_categories(levels), later.set_categories(levels)
        initial[name] = values[first]
        for rows, (now, then) in zip(groups, pairs, strict=True):
            now[name] = values[rows]
            then[name] = later[rows if following else np.minimum(rows + 1, len(blank) - 1)]
            then[name][blank[rows]] = np.nan
    frames = [[pd.DataFrame(columns, copy=False) for columns in pair] for pair in pairs]
    return frames, pd.DataFrame(initial, copy=False)


def _terminal_rewards(cells: Cells, terminal_reward: float | str, ends: Flags) -> Floats:
    if isinstance(terminal_reward, str):
        values = cells.numbers(terminal_reward)
        cells.refuse(terminal_reward, ends & np.isnan(values), "a terminal row needs its terminal reward.")
        return np.where(ends, values, 0.0)
    if not np.isfinite(terminal_reward):
        raise InputError(f"terminal_reward is {terminal_reward}. Give a finite number or a column's name.")
    return np.where(ends, float(terminal_reward), 0.0)
