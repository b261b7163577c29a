"""A table's study in words, for the report. It knows the columns' names, and nothing of their meaning."""

from collections.abc import Sequence

from unseen.description import StudyDescription
from unseen.sources.table.settings import ColumnSettings
from unseen.transitions import Transitions


def describe(
    log: Transitions,
    columns: ColumnSettings,
    notes: Sequence[str],
    higher_is_better: bool,
    exact: bool = False,
) -> StudyDescription:
    gap = "1.5 times the usual spacing" if columns.max_gap is None else f"{columns.max_gap:g}"
    steps = (
        f"A step is a row, and its next state is in {_listed(columns.next_state)}."
        if columns.next_state
        else f"A step runs from one row to the next in the order of {columns.time}. Rows that are more than "
        f"{gap} apart make no step."
    )
    ends = "No episode is known to end: each stops being observed, and its future is modelled."
    if columns.terminal:
        after = columns.terminal_reward
        after = f"the value in {after}" if isinstance(after, str) else f"{after:g}"
        ends = (
            f"An episode ends where {columns.terminal} is true. Every later step is then worth "
            f"{after}. Other episodes only stop being observed."
        )
    action = f"One of {_listed(log.action_labels)}."
    if columns.propensity is not None:
        given = columns.propensity if isinstance(columns.propensity, tuple) else (columns.propensity,)
        whose = "each" if len(given) > 1 else log.action_labels[1]
        action += f" The chance of {whose} is known by design: {_listed(given)}."
    direction = "Higher" if higher_is_better else "Lower"
    return StudyDescription(
        title="",
        question="",
        treatment=f"“{columns.action}”",
        outcome_is_column=True,
        outcome=columns.reward,
        lower_is_better=not higher_is_better,
        protocol={
            "Eligibility": f"Every subject in the table, told apart by {columns.subject}.",
            "Time zero": f"The first row of each {columns.episode or 'subject'}.",
            "Steps": steps,
            "State": f"{_listed(columns.state)}, taken to precede the action and to hold all confounders.",
            "Action": action,
            "Outcome": f"{columns.reward}, after each action. {direction} is better.",
            "How episodes end": ends,
            "Record": f"The action is taken from {columns.action}." if exact else _doubted(log, columns),
        },
        notes=tuple(notes),
    )


def _doubted(log: Transitions, columns: ColumnSettings) -> str:
    record = f"The action is taken from {columns.action}, which may be wrong."
    if columns.validated_action:
        record += (
            f" It was checked for {(log.validated_action >= 0).sum():,} steps, in {columns.validated_action}."
        )
    if log.second_record is not None:
        record += f" {columns.second_record} is a second record of {(log.second_record >= 0).sum():,} steps."
    if columns.proxies:
        record += f" Its other traces are {_listed(columns.proxies)}."
    return record


def _listed(names: Sequence[object], most: int = 30) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
