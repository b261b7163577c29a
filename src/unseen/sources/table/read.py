"""From a user's file to transitions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.columns import MAX_STATE_COLUMNS
from unseen.errors import InputError, suggest
from unseen.sources.table.column import MISSING, Cells, Column
from unseen.sources.table.files import open_sheet
from unseen.sources.table.foresight import find_foresight
from unseen.sources.table.labels import read_actions, read_flags, read_ids, read_state
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.sources.table.sheet import Sheet
from unseen.sources.table.times import read_times
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class TableLog:
    log: Transitions
    notes: tuple[str, ...]
    """How the file was read, and what in it was passed over. They hold no subject's data."""
    doubts: tuple[str, ...] = ()
    """A sentence for each state column that may give the future away."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Begin any message with the file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_columns(path: Path, wanted: Sequence[str], table: TableSettings) -> Sheet:
    """The file's columns, in which the spellings of a missing value have become missing."""
    sheet = open_sheet(path, wanted, table)
    missing = MISSING | {spelling.strip().lower() for spelling in table.missing or ()}
    return replace(sheet, columns={name: column.without(missing) for name, column in sheet.columns.items()})


def read_log(path: Path, columns: ColumnSettings, table: TableSettings | None = None) -> TableLog:
    """Read a CSV, TSV, Parquet or xlsx file. What is wrong or ambiguous raises an `InputError`."""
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
        _refuse_repeats(frame, sheet.columns[columns.time], columns)
        arguments: dict[str, Any] = columns.model_dump() | {"actions": actions}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Rows left out")  # the report and `unseen check` count them
            log = Transitions.from_frame(frame, **arguments)
    discrete = [name for name in columns.state if isinstance(frame[name].dtype, pd.CategoricalDtype)]
    notes = [f"These state columns were read as labels: {', '.join(discrete)}."] if discrete else []
    episode = [name for name in (columns.subject, columns.episode) if name]
    reasons = find_foresight(frame, columns.state, episode, columns.time, columns.reward)
    doubts = (
        f"State column {name!r} may give the future away: {reason}." for name, reason in reasons.items()
    )
    return TableLog(log, (*sheet.notes, *notes), tuple(doubts))


def _convert(
    sheet: Sheet, roles: ColumnSettings, table: TableSettings
) -> tuple[pd.DataFrame, list[object] | None]:
    cells = sheet.columns
    ids = [name for name in (roles.subject, roles.episode) if name]
    acted = [name for name in (roles.action, roles.validated_action, roles.second_record) if name]
    flags = [name for name in (roles.terminal, *roles.measured) if name]
    for name in (*ids, roles.time):
        cells[name].refuse(cells[name].cells.isna(), "every row needs one. Fill it in, or remove the row.")
    measured = [column for name, column in cells.items() if name not in (*ids, *table.categorical)]
    numbers = NumberReader.for_file(measured, sheet.decimal, table)

    frame: dict[str, Cells] = {name: read_ids(cells[name]) for name in ids}
    frame[roles.time] = read_times(cells[roles.time], numbers, table.date_order)
    actions, order = read_actions([cells[name] for name in acted], numbers, roles.actions)
    frame |= dict(zip(acted, actions, strict=True))
    for name, column in cells.items():
        if name in frame:
            continue
        if name in (roles.reward, roles.terminal_reward, *flags):
            frame[name] = read_flags(column, numbers)
        elif name in roles.propensity_columns:
            frame[name] = numbers.read(column)
        else:
            twins = {
                a for pair in zip(roles.state, roles.next_state, strict=False) if name in pair for a in pair
            }
            frame[name] = read_state(column, numbers, bool({name, *twins} & {*table.categorical}))
    if roles.terminal:
        frame[roles.terminal] = _empty_means_no(frame[roles.terminal], cells[roles.terminal])
    for name in (*roles.state, roles.action, roles.reward, *filter(None, [roles.second_record])):
        if frame[name].isna().all():
            raise InputError(
                f"Column {name!r} has no values. If they are formulas, open and save the workbook."
            )
    return pd.DataFrame(frame), order


def _empty_means_no(flags: Cells, column: Column) -> Cells:
    """People mark only the rows that end. Beside a written "no", though, an empty cell is unknown."""
    if (flags == 0).any():
        column.refuse(flags.isna(), "it is not known whether the episode ended. Write 1 or 0.")
    return flags.fillna(0)


def _refuse_repeats(frame: pd.DataFrame, time: Column, roles: ColumnSettings) -> None:
    keys = frame[list(dict.fromkeys(name for name in (roles.subject, roles.episode, roles.time) if name))]
    if (repeated := keys.duplicated().to_numpy()).any():
        again = keys.iloc[int(repeated.argmax())]
        earlier = time.rows[np.argmax((keys == again).all(axis=1).to_numpy())]
        subject = frame[roles.subject][repeated].iloc[0]
        time.refuse(
            repeated,
            f"this time is repeated: subject '{subject}' has it in row {earlier} too. "
            "Keep one row per subject and time, or name an `episode` column.",
        )
