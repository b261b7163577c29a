"""The table of transitions that every source ends in and every method starts from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.columns import Cells, as_frame, as_names, require
from unseen.episodes import (
    GAP,
    NO_ACTION,
    NO_NEXT_ROW,
    NO_REWARD,
    REASONS,
    count_steps,
    episode_outcomes,
    find_gaps,
    leave_out,
    pair_states,
    sort_rows,
    terminal_rewards,
)
from unseen.errors import InputError
from unseen.previous_action import PREVIOUS_ACTION, previous_actions
from unseen.propensity import Propensity, propensity_columns, read_propensity
from unseen.roles import check_roles, check_timing, refuse_other_parts

__all__ = ["GAP", "NO_ACTION", "NO_NEXT_ROW", "NO_REWARD", "REASONS", "IncompleteRows", "Transitions"]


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
    """(rows, actions): the known chance of each true action, as in a trial. NaN where it is not known."""
    outcome: Floats | None = None
    """Per episode, a value that is measured at or after its end; NaN if it was lost."""
    horizon: int | None = None
    """For a log with an outcome or with one decision each, the decisions of its longest episode."""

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
            outcome=None if self.outcome is None else self.outcome[episodes],
        )

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        subject: str | None,
        time: str | None,
        state: Sequence[str],
        action: str | Sequence[str],
        reward: str | None = None,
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
        propensity: Propensity | None = None,
        outcome: str | None = None,
        previous_action: bool = False,
    ) -> "Transitions":
        """Build a log from one row per subject and time, in any order.

        Args:
            frame: A pandas or polars DataFrame, or an Arrow table. An index's named levels count as columns.
            time: Numbers, durations, or dates, which may be ISO text and may be in several time zones.
                None for one decision per subject; ``subject`` may then be None too.
            state: Categorical and text columns are discrete. Values may be missing.
            action: The recorded action, or a list of continuous columns (for `fit_types`).
            reward: What followed the row's action. May be None with an outcome, and for `fit_types`.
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
            second_record: Another system's record of the same action, in the same labels. It may be wrong
                too, but not for the same reasons, and it may be missing.
            propensity: The known chance of the true action, as in a trial. A number or a column is the
                chance of the second of two actions; a list has a number or a column for each action.
                With ``previous_action``, numbers hold for the first step only.
            outcome: One value per episode, on every row or on the last, and missing if it was lost.
            previous_action: Add the state column ``previous_action``, the record of the step before.
        """
        state, following, proxies = as_names(state), as_names(next_state), as_names(proxies)
        measured, derived = as_names(measured), as_names(record_derived)
        optional = [reward, episode, terminal, validated_action, terminal_reward, second_record, outcome]
        named = [*as_names(subject), *as_names(time), *state, *as_names(action)]
        named += [*following, *proxies, *measured]
        named += propensity_columns(propensity)
        named += [name for name in optional if isinstance(name, str)]
        frame = as_frame(frame, named)
        require(frame, named)
        check_roles(state, following, proxies, derived, action, reward)
        check_timing(subject, time, terminal, following, previous_action and PREVIOUS_ACTION in state)
        later = {
            "the action": as_names(action),
            "the validated action": as_names(validated_action),
            "the reward": as_names(reward),
            "a proxy": proxies,
            "in the next state": [name for name in following if name not in state],
        }
        refuse_other_parts(as_names(second_record), "the second record", later | {"in the state": state})
        later["the second record"] = as_names(second_record)
        refuse_other_parts(propensity_columns(propensity), "the propensity", later)
        earlier = {part: names for part, names in later.items() if part != "in the next state"}
        refuse_other_parts(as_names(outcome), "the outcome", earlier | {"in the state": state})

        cells, subject_ids, subject_of, first, times = sort_rows(frame, subject, time, episode)
        episode_of, last = np.cumsum(first) - 1, np.append(first[1:], True)
        ends = cells.flags(terminal) if terminal else np.zeros(len(first), dtype=bool)
        if terminal:
            problem = "the episode goes on after it. Flag only its last step, or name an episode column."
            cells.refuse(terminal, ends & ~last, problem)
        if time is None or (outcome and last.all()):  # one decision each
            ends = last
        gap = find_gaps(times, last, max_gap)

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
        reason, left_out = leave_out(reasons, ends)
        keep = reason < 0

        breaks = ~keep | gap
        breaks_before: Ints = np.cumsum(breaks) - breaks
        unbroken: Flags = breaks_before == breaks_before[first][episode_of]
        blank = ends if following else ends | last | gap
        steps, end_rewards = count_steps(times, first, gap), terminal_rewards(cells, terminal_reward, ends)
        checked = cells.action_codes(validated_action, labels) if validated_action else np.full(len(keep), -1)
        second = _second_record(cells, second_record, labels, keep) if second_record else None
        chances = None if propensity is None else read_propensity(cells, propensity, labels, ordered, keep)
        columns: Iterable[tuple[str, Any, Any]] = (
            (name, cells.state(name), cells.state(then) if then else None)
            for name, then in zip_longest(state, following)
        )
        if previous_action:
            before = previous_actions(np.asarray(recorded, dtype=np.intp), labels, first, gap)
            columns, derived = chain(columns, [(PREVIOUS_ACTION, *before)]), [*derived, PREVIOUS_ACTION]
            if chances is not None and not propensity_columns(propensity):
                chances[~first] = np.nan
        kept, others = np.flatnonzero(keep), np.flatnonzero(~keep)
        states, initial = pair_states(columns, (kept, others), blank, first)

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
                "propensity": None if chances is None else chances[rows],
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
            outcome=episode_outcomes(cells, outcome, first) if outcome else None,
            horizon=int(steps[~no_action].max()) + 1 if outcome or time is None else None,
        )


_PER_ROW = (
    *("subject", "episode", "step", "state", "next_state", "action", "reward", "terminal"),
    *("terminal_reward", "proxies", "validated_action", "measured", "second_record", "propensity"),
)


def _second_record(cells: Cells, name: str, labels: tuple[Any, ...], keep: Flags) -> Ints:
    if not labels:
        raise InputError("A second record needs one column of discrete actions. Cut the dose into levels.")
    second = cells.action_codes(name, labels)
    if not (second[keep] >= 0).any():
        raise InputError(
            f"The second record, {name!r}, is missing on every row that makes a transition. "
            "Check the column, or leave it out."
        )
    return second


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
