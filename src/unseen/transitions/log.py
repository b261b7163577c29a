"""The table of transitions, and the rows that make none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.transitions.assemble import assemble
from unseen.transitions.columns import as_names, as_one_flag
from unseen.transitions.eligibility import Enrolment
from unseen.transitions.episodes import position_in
from unseen.transitions.propensity import Propensity
from unseen.transitions.roles import Roles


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
    validation_chance: Floats | None = None
    validation_requested: Flags | None = None
    is_time_zero: Flags | None = None

    def __len__(self) -> int:
        return len(self.subject)

    def take_rows(self, at: Ints) -> "IncompleteRows":
        return IncompleteRows(**_take_rows(self, at, "reason"))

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
    notes: tuple[str, ...] = ()
    """What was decided in making the steps. They hold no count and no cell, so they may be shared."""
    tally: dict[str, int] = field(default_factory=dict)
    """The exact counts behind those notes."""
    weight: Floats | None = None
    """Per episode, its weight in the population. A negative one counts in the estimate, and in no fit."""
    cluster: Ints | None = None
    """Per subject, the number of its cluster. Intervals take clusters, or else subjects, as independent."""
    lagged: tuple[str, ...] = ()
    """State columns that hold another's earlier values."""
    validation_chance: Floats | None = None
    """Per row, its known chance of being validated. It may be NaN where the row was not."""
    validation_requested: Flags | None = None
    """Per row, whether its chart was asked for, read or not. The chance above is then that of being asked."""
    is_time_zero: Flags | None = None
    """Per row, whether follow-up starts there. The log is cut when a question is asked of it."""
    enrolment: Enrolment | None = None
    """The rules behind those flags. Subjects who never meet them are not in the log."""

    def __post_init__(self) -> None:
        if len(self.step) != len(self):  # a file from before steps were stored
            object.__setattr__(self, "step", position_in(self.episode))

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

    @property
    def derived(self) -> tuple[str, ...]:
        """The state columns whose next value is no new measurement."""
        return tuple(dict.fromkeys((*self.record_derived, *self.lagged)))

    def select_rows(self, rows: Flags) -> "Transitions":
        """The flagged transitions, with every subject and initial state. Keep episodes' beginnings whole."""
        return self.take_rows(np.flatnonzero(rows))

    def take_rows(self, at: Ints) -> "Transitions":
        """The same, by their positions."""
        return replace(self, **_take_rows(self, at, "unbroken"))

    def select_subjects(self, keep: Flags) -> "Transitions":
        """The log of the subjects flagged in ``keep``, which follows ``subject_ids``."""
        episodes = keep[self.initial_subject]
        subject_position, episode_position = np.cumsum(keep) - 1, np.cumsum(episodes) - 1

        def theirs(rows: Transitions | IncompleteRows, extra: str) -> dict[str, Any]:
            taken = _take_rows(rows, np.flatnonzero(keep[rows.subject]), extra)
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
            weight=None if self.weight is None else self.weight[episodes],
            cluster=None if self.cluster is None else self.cluster[keep],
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
        terminal: str | Sequence[str] | None = None,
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
        period: float | None = None,
        follow_up_end: str | None = None,
        status: str | None = None,
        event: Any = None,
        competing: Any = None,
        lags: Mapping[str, int] | None = None,
        validation_chance: float | str | None = None,
        validation_requested: str | None = None,
        weight: str | None = None,
        cluster: str | Sequence[str] | None = None,
        eligibility: Mapping[str, str] | None = None,
        time_zero: str = "first",
        censored: Any = None,
        time_origin: str | None = None,
        longest_follow_up: float | None = None,
    ) -> "Transitions":
        """Build a log from one row per subject and time, in any order.

        Args:
            frame: A pandas or polars DataFrame, or an Arrow table. An index's named levels count as columns.
            time: Numbers, durations, or dates, which may be ISO text and may be in several time zones.
                None for one decision per subject; ``subject`` may then be None too.
            state: Categorical and text columns are discrete. Values may be missing. None at all gives a
                crude analysis.
            action: The recorded action, or a list of continuous columns (for `fit_types`).
            reward: What followed the row's action. May be None with an outcome, and for `fit_types`.
            next_state: Columns in the order of ``state``; by default the episode's next row.
            episode: Tells apart the episodes of one subject.
            terminal: Flags the row whose step truly ends the episode. The end of observation is not one.
                Of several columns, such as an event and a competing one, any ends it.
            terminal_reward: The reward per step for ever after a true end: a number or a column.
            proxies: Traces of the action that are in neither state nor reward. May be missing.
            validated_action: The true action where it was checked; missing elsewhere.
            actions: The actions in order, the "no treatment" one first. By default, sorted.
            record_derived: State columns computed from the recorded action, such as the previous dose.
            measured: Columns that flag what was freshly measured in the action's window.
            max_gap: The longest time between rows that is still one step, in the time column's units
                (days for dates). By default one and a half times the usual spacing. With a period, the
                longest gap between (start, stop] spells that still counts as follow-up; by default none.
            second_record: Another system's record of the same action, in the same labels. It may be wrong
                too, but not for the same reasons, and it may be missing.
            propensity: The known chance of the true action, as in a trial. A number or a column is the
                chance of the second of two actions; a list has a number or a column for each action.
                With ``previous_action``, numbers hold for the first step only, and a column may be empty
                after it.
            outcome: One value per episode, on every row or on the last, and missing if it was lost.
            previous_action: Add the state column ``previous_action``, the record of the step before.
            period: Put the visits on a grid of periods of this length, in the time's units (days for dates),
                from each episode's first visit. A period has the state and the action of its start.
            follow_up_end: With a period, when follow-up ended: on the time's clock, or, beside dates or with
                no time, as its length. ``terminal`` may then be on every row.
            status: In place of ``terminal``, a code for how follow-up ended. With neither a reward nor an
                outcome, the reward is 1 in the period of the event and 0 before, so that values are risks.
            event: The status of the event, or a list of them. By default 1, among 0 and 1.
            competing: Those that end an episode without the event.
            censored: Those that only end its observation. Of more than two statuses, each needs its meaning.
            time_origin: Where subjects start at different times, whether a risk counts from each one's
                "entry", or from the "common" origin, among those who were followed from there.
            longest_follow_up: Vouches for ends up to this long after the first visit, and refuses later ones.
            lags: Add earlier values to the state, after any ``period``: ``{"sbp": 2}`` adds ``sbp_lag1`` and
                ``sbp_lag2``.
            validation_chance: The known chance of being validated: a number or a column. By default it is
                estimated from all else that the log holds.
            validation_requested: Flags the rows whose chart was asked for, where some could not be read.
                ``validation_chance`` is then that of being asked for.
            weight: A sampling weight, one per subject.
            cluster: The site or household of each subject, for intervals. Several columns name one together.
            eligibility: Rules by name, such as ``{"new user": "count(treated, 4) == 0"}``. They read what
                was known before a step's action, in any column.
            time_zero: Follow-up starts at the "first" step that meets them, or at "every" one.
        """
        frame, terminal = as_one_flag(frame, as_names(terminal))
        roles = Roles(
            subject=subject,
            time=time,
            state=as_names(state),
            action=action,
            reward=reward,
            next_state=as_names(next_state),
            episode=episode,
            terminal=terminal,
            terminal_reward=terminal_reward,
            proxies=as_names(proxies),
            validated_action=validated_action,
            actions=actions,
            record_derived=as_names(record_derived),
            measured=as_names(measured),
            max_gap=max_gap,
            second_record=second_record,
            propensity=propensity,
            outcome=outcome,
            previous_action=previous_action,
            period=period,
            follow_up_end=follow_up_end,
            status=status,
            event=_as_codes(event),
            competing=_as_codes(competing),
            censored=_as_codes(censored),
            time_origin=time_origin,
            longest_follow_up=longest_follow_up,
            lags={} if lags is None else lags,
            validation_chance=validation_chance,
            validation_requested=validation_requested,
            weight=weight,
            cluster=as_names(cluster),
            eligibility={} if eligibility is None else eligibility,
            time_zero=time_zero,
        )
        fields, incomplete = assemble(frame, roles)
        log = cls(**fields, incomplete=IncompleteRows(**incomplete))
        if log.enrolment is None:
            return log
        entering = np.concatenate([own["subject"][own["is_time_zero"]] for own in (fields, incomplete)])
        return log.select_subjects(np.bincount(entering, minlength=log.n_subjects) > 0)


_PER_ROW = (
    *("subject", "episode", "step", "state", "next_state", "action", "reward", "terminal"),
    *("terminal_reward", "proxies", "validated_action", "measured", "second_record", "propensity"),
    *("validation_chance", "validation_requested", "is_time_zero"),
)


def _as_codes(codes: Any) -> list[Any]:
    return [] if codes is None else list(codes) if pd.api.types.is_list_like(codes) else [codes]


def _take_rows(source: Transitions | IncompleteRows, at: Ints, extra: str) -> dict[str, Any]:
    """Those rows of the per-row fields that both classes have, and of the ``extra`` one."""
    taken: dict[str, Any] = {}
    for name in (*_PER_ROW, extra):
        value = getattr(source, name)
        if isinstance(value, pd.DataFrame):
            taken[name] = value.take(at)
            taken[name].index = pd.RangeIndex(len(at))
        else:
            taken[name] = None if value is None else value[at]
    return taken
