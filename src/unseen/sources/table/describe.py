"""A table's study in words, for the report. It knows the columns' names, and nothing of their meaning."""

from collections.abc import Sequence

import numpy as np

from unseen.description import StudyDescription
from unseen.disclosure import SHARED, Units
from unseen.sources.table.settings import ColumnSettings
from unseen.transitions import Transitions
from unseen.transitions.endings import episodes_with


def describe(
    log: Transitions,
    columns: ColumnSettings,
    notes: Sequence[str],
    higher_is_better: bool,
    exact: bool = False,
) -> StudyDescription:
    who = f", told apart by {columns.subject}" if columns.subject else ", one to a row"
    design = [f"Sampling weights are in the column {columns.weight}."] * bool(columns.weight)
    design += [f"Clusters are told apart by {_listed(columns.cluster)}."] * bool(columns.cluster)
    direction = "Higher" if higher_is_better else "Lower"
    return StudyDescription(
        title="",
        question="",
        treatment=f"“{columns.action}”",
        outcome_is_column=True,
        outcome=columns.measure,
        lower_is_better=not higher_is_better,
        protocol={
            "Eligibility": f"{'Subjects' if columns.eligibility else 'Every subject'} in the table{who}.",
            "Time zero": f"The earliest {columns.time}. Subjects who enter later are left out."
            if columns.time_origin == "common"
            else f"The {'first ' * bool(columns.time)}row of each {columns.episode or 'subject'}.",
            "Steps": _steps(columns),
            "Action": _action(log, columns),
            "Outcome": f"{_outcome(columns)}. {direction} is better.",
            "How episodes end": _ends(log, columns),
            "Record": f"The action is taken from the column {columns.action}."
            if exact
            else _doubted(log, columns),
        }
        | ({"Sampling": " ".join(design)} if design else {}),
        notes=tuple(notes),
    )


def _steps(columns: ColumnSettings) -> str:
    if columns.period is not None:
        if not columns.time:
            return f"Periods of {columns.period:g} in {columns.follow_up_end}, all with the row's own state."
        return (
            f"Periods of {columns.period:g} in {columns.time} (days, if it holds dates), from the first row. "
            "Each has the state and the action that were last recorded at or before its start."
        )
    if not columns.time:
        return "One decision each."
    if columns.next_state:
        return f"A step is a row, and its next state is in {_listed(columns.next_state)}."
    gap = "1.5 times the usual spacing" if columns.max_gap is None else f"{columns.max_gap:g}"
    return (
        f"A step runs from one row to the next in the order of {columns.time}. Rows that are more than "
        f"{gap} apart make no step."
    )


def _action(log: Transitions, columns: ColumnSettings) -> str:
    named = [
        label
        for code, label in enumerate(log.action_labels)
        if SHARED.names(label, len(np.unique(log.subject[log.action == code])), str(columns.actions or ""))
    ]
    rare = len(named) < log.n_actions
    action = f"One of {_listed(named)}{', or one too rare to be named' * rare}." if named else "Each is rare."
    if columns.propensity is None:
        return action
    given = columns.propensity if isinstance(columns.propensity, tuple) else (columns.propensity,)
    whose = "each" if len(given) > 1 else named[1] if not rare else "the second"
    when = " at the first step" * (columns.previous_action and not columns.propensity_columns)
    return f"{action} The chance of {whose}{when} is known by design: {_listed(given)}."


def _outcome(columns: ColumnSettings) -> str:
    if columns.counts_events:
        return f"The event, {columns.measure}, counted in the period in which follow-up ended"
    parts = []
    if columns.reward and columns.period is not None:
        how = "averaged over each period's time or, if it only marks an end, counted in the period of the end"
        if columns.reward in columns.terminal:
            how = "counted in the period in which follow-up ended"
        parts.append(f"{columns.reward}, {how}")
    elif columns.reward:
        parts.append(f"The column {columns.reward}, after {'each' if columns.time else 'the'} action")
    if columns.outcome:
        parts.append(f"{columns.outcome}, measured once, after the last action")
    return "; plus ".join(parts)


def _ends(log: Transitions, columns: ColumnSettings) -> str:
    after = columns.terminal_reward
    after = f"the value in {after}" if isinstance(after, str) else f"{after:g}"
    worth = f" Every later step is then worth {after}." * (columns.terminal_reward != 0)
    flagged = f"{' or '.join(columns.terminal)} is true"
    lost = " One whose outcome is missing is censored." if columns.outcome else ""
    if columns.follow_up_end:
        ends = "No episode is known to end there."
        if columns.terminal or columns.status:
            event = flagged if columns.terminal else f"{columns.status} is the event"
            competing = f" or a competing one ({_competing(log, columns)})" if columns.competing else ""
            ends = f"An episode ends there if {event}{competing}.{worth}"
        others = lost or " Other episodes are censored." * bool(columns.terminal or columns.status)
        return f"Follow-up lasts until {columns.follow_up_end}. {ends}{others}"
    if not columns.time:
        return f"Each ends after its one decision.{lost}"
    if columns.terminal:
        return f"An episode ends where {flagged}.{worth} Other episodes are censored.{lost}"
    if columns.outcome:
        return f"Usual care follows an episode's last row, until the outcome is measured.{lost}"
    return "No episode is known to end: each stops being observed, and its future is modelled."


def _competing(log: Transitions, columns: ColumnSettings) -> str:
    episodes = Units(np.bincount(log.initial_subject))
    counts = {code: episodes_with(code, log.tally) for code in columns.competing if isinstance(code, str)}
    rare = [code for code, count in counts.items() if not SHARED.names(code, episodes.group(count).subjects)]
    return _listed([code for code in columns.competing if code not in rare] + ["a rare status"] * bool(rare))


def _doubted(log: Transitions, columns: ColumnSettings) -> str:
    record = f"The action is taken from the column {columns.action}, which may be wrong."
    if columns.validated_action:
        record += f" Where it was checked, the true action is in {columns.validated_action}."
    if log.second_record is not None:
        record += f" {columns.second_record} is a second record of it."
    if columns.proxies:
        record += f" Its other traces are {_listed(columns.proxies)}."
    if columns.period is not None:
        record += (
            " A wrong entry is carried forward with its visit, so errors in successive periods are alike."
        )
    return record


def _listed(names: Sequence[object], most: int = 30) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
