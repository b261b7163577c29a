"""From a user's file to transitions."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.errors import InputError, naming, suggest
from unseen.sources.table.column import MISSING, Cells, Column
from unseen.sources.table.course import forgotten_course
from unseen.sources.table.files import open_sheet
from unseen.sources.table.foresight import find_foresight
from unseen.sources.table.header import locate
from unseen.sources.table.labels import (
    listed_label,
    read_actions,
    read_flags,
    read_ids,
    read_state,
    read_status,
)
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.sources.table.sheet import Sheet
from unseen.sources.table.times import read_times
from unseen.transitions import Transitions
from unseen.transitions.columns import MAX_STATE_COLUMNS


@dataclass(frozen=True, eq=False)
class TableLog:
    log: Transitions
    frame: pd.DataFrame
    """What it was made from."""
    rows: Ints
    """The number that each of those rows has in the file."""
    notes: tuple[str, ...]
    """How the file was read, and what in it was passed over. They hold no subject's data."""
    doubts: tuple[str, ...] = ()
    """A sentence for each state column that may give the future away."""
    cautions: tuple[str, ...] = ()
    """Other signs that the columns' parts are wrong."""
    warned: tuple[str, ...] = ()
    """What `Transitions.from_frame` warned of. These may name a subject, and are not for the report."""


def read_columns(path: Path, wanted: Sequence[str], table: TableSettings) -> Sheet:
    """The file's columns, in which the spellings of a missing value have become missing."""
    sheet = open_sheet(path, list(dict.fromkeys([*wanted, *table.where])) if wanted else (), table)
    missing = MISSING | {spelling.strip().lower() for spelling in table.missing or ()}
    columns, notes = {name: column.without(missing) for name, column in sheet.columns.items()}, sheet.notes
    for name, values in table.where.items():
        own = list(columns.values())[locate(list(columns), [name])[name]]
        cells = own.spelt().cells
        found = cells.dropna().unique().tolist()
        chosen = cells.isin([listed_label(value, found, name, "table.where") for value in values])
        columns = {name: column.take(chosen) for name, column in columns.items()}
        notes = [*notes, f"Only the rows whose {name} is {' or '.join(values)} were read."]
    return Sheet({name: columns[name] for name in wanted or columns}, sheet.decimal, notes)


def read_log(path: Path, columns: ColumnSettings, table: TableSettings | None = None) -> TableLog:
    """Read a table's file. What is wrong or ambiguous raises an `InputError`."""
    table = table or TableSettings()
    with naming(path):
        if len(columns.state) > MAX_STATE_COLUMNS:
            raise InputError(
                f"The state has {len(columns.state):,} columns; the limit is {MAX_STATE_COLUMNS:,}."
            )
        for name in table.categorical:
            if name not in (state := columns.state + columns.next_state):
                raise InputError(
                    f"`table.categorical` has {name!r}, not in the state. {suggest(name, state)}"
                )
        sheet = read_columns(Path(path), columns.names, table)
        frame, actions = _convert(sheet, columns, table)
        _refuse_repeats(frame, sheet, columns)
        arguments: dict[str, Any] = columns.model_dump() | {"actions": actions}
        arguments |= _status_codes(frame, sheet, columns)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", "Rows left out")  # the report and `unseen check` count them
            log = Transitions.from_frame(frame, **arguments)
    discrete = [name for name in columns.state if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    notes = [f"These state columns were read as labels: {', '.join(discrete)}."] if discrete else []
    episode = [name for name in (columns.subject, columns.episode) if name]
    with_a_part = columns.model_copy(update={"eligibility": {}}).names
    known = [*columns.state, *(name for name in columns.eligibility_columns if name not in with_a_part)]
    reasons = find_foresight(frame, known, episode, columns.time, columns.reward or columns.outcome)
    doubts = (
        f"{'State' if name in columns.state else 'Eligibility'} column {name!r} may give the future away: "
        f"{reason}."
        for name, reason in reasons.items()
    )
    caution = forgotten_course(log.state, pd.Series(log.action), pd.Series(log.episode), log.record_derived)
    warned = tuple(str(warning.message) for warning in caught if warning.category is UserWarning)
    rows, notes = sheet.columns[columns.action].rows, [*sheet.notes, *notes, *log.notes]
    return TableLog(log, frame, rows, tuple(notes), tuple(doubts), (caution,) if caution else (), warned)


def _status_codes(frame: pd.DataFrame, sheet: Sheet, roles: ColumnSettings) -> dict[str, list[Any]]:
    """``event``, ``competing`` and ``censored`` as the file spells them."""
    if not roles.status:
        return {}
    found, column = frame[roles.status].dropna().unique().tolist(), sheet.columns[roles.status]
    return {
        key: [listed_label(column.label_of(code), found, roles.status, f"columns.{key}") for code in codes]
        for key, codes in roles.model_dump(include={"event", "competing", "censored"}).items()
    }


def _convert(
    sheet: Sheet, roles: ColumnSettings, table: TableSettings
) -> tuple[pd.DataFrame, list[object] | None]:
    cells = sheet.columns
    ids = [name for name in (roles.subject, roles.episode) if name]
    acted = [name for name in (roles.action, roles.validated_action, roles.second_record) if name]
    flags = [name for name in (*roles.terminal, *roles.measured, roles.validation_requested) if name]
    for name in filter(None, (*ids, roles.time)):
        cells[name].refuse(cells[name].cells.isna(), "every row needs one. Fill it in, or remove the row.")
    sites = [name for name in roles.cluster if name not in (*roles.state, *roles.eligibility_columns)]
    measured = [column for name, column in cells.items() if name not in (*ids, *sites, *table.categorical)]
    numbers = NumberReader.for_file(measured, sheet.decimal, table)

    frame: dict[str, Cells] = {name: read_ids(cells[name]) for name in ids}
    frame |= {name: _where_present(cells[name], read_ids) for name in sites}
    frame |= _read_clocks(cells, roles, numbers, table.date_order)
    actions, order = read_actions([cells[name] for name in acted], numbers, roles.actions)
    frame |= dict(zip(acted, actions, strict=True))
    for name, column in cells.items():
        if name in frame:
            continue
        if name in (roles.reward, roles.outcome, roles.terminal_reward, *flags):
            frame[name] = read_flags(column, numbers)
        elif name == roles.status:
            frame[name] = read_status(column, numbers)
        elif name in (*roles.propensity_columns, roles.validation_chance, roles.weight):
            frame[name] = numbers.read(column)
        else:
            twins = {
                a for pair in zip(roles.state, roles.next_state, strict=False) if name in pair for a in pair
            }
            frame[name] = read_state(column, numbers, bool({name, *twins} & {*table.categorical}))
    for name in roles.terminal:
        frame[name] = _empty_means_no(frame, cells[name], roles)
    needed = (*roles.state, roles.action, roles.reward, roles.outcome, roles.second_record, roles.status)
    for name in filter(None, needed):
        if frame[name].isna().all():
            raise InputError(
                f"Column {name!r} has no values. If they are formulas, open and save the workbook."
            )
    return pd.DataFrame(frame), order


def _read_clocks(
    cells: dict[str, Column], roles: ColumnSettings, numbers: NumberReader, date_order: str | None
) -> dict[str, Cells]:
    """The time, and the end of follow-up, which may be empty on some of an episode's rows."""
    clocks = {roles.time: read_times(cells[roles.time], numbers, date_order)} if roles.time else {}
    if (name := roles.follow_up_end) and name not in clocks:
        if not cells[name].cells.notna().any():
            raise InputError(f"Column {name!r} has no values. Name the one that says when follow-up ended.")
        ends = _where_present(cells[name], lambda own: read_times(own, numbers, date_order))
        clocks[name] = numbers.codes.remove(ends, cells[name]) if ends.dtype.kind == "f" else ends
    return clocks


def _where_present(column: Column, read: Callable[[Column], Cells]) -> Cells:
    present = column.cells.notna()
    return read(column.take(present)).set_axis(present.index[present]).reindex(present.index)


def _empty_means_no(frame: dict[str, Cells], column: Column, roles: ColumnSettings) -> Cells:
    """People mark only the rows that end. Beside a written "no", though, an empty cell is unknown.

    That may be so of a step with no reward, which was not seen out, and of any but one visit of a follow-up.
    """
    flags = frame[column.name]
    if not (flags == 0).any():
        return flags.fillna(0) if roles.period is None else _not_ended_before(flags, frame, roles)
    if roles.period is None and len(roles.terminal) == 1:
        seen_out = frame[roles.reward].notna() if roles.reward else True
        column.refuse(flags.isna() & seen_out, "it is not known whether the episode ended. Write 1 or 0.")
    return flags


def _not_ended_before(marks: Cells, frame: dict[str, Cells], roles: ColumnSettings) -> Cells:
    """Zero on the rows before an episode's first mark, and in the episodes that have none."""
    keys = [frame[name] for name in (roles.subject, roles.episode) if name]
    if not roles.time:
        return marks.fillna(0)
    marked_at = frame[roles.time].where(marks.notna()).groupby(keys).transform("min")
    return marks.mask(~(frame[roles.time] >= marked_at), 0.0)


def _refuse_repeats(frame: pd.DataFrame, sheet: Sheet, roles: ColumnSettings) -> None:
    if not roles.subject:
        return
    keys = frame[list(dict.fromkeys(name for name in (roles.subject, roles.episode, roles.time) if name))]
    if (repeated := keys.duplicated().to_numpy()).any():
        column, again = sheet.columns[roles.time or roles.subject], keys.iloc[int(repeated.argmax())]
        earlier = column.rows[np.argmax((keys == again).all(axis=1).to_numpy())]
        subject = frame[roles.subject][repeated].iloc[0]
        column.refuse(
            repeated,
            f"this time is repeated: subject '{subject}' has it in row {earlier} too. "
            "Keep one row per subject and time, or name an `episode` column."
            if roles.time
            else f"this subject has row {earlier} too. Keep one row each, or name the `time` column.",
        )
