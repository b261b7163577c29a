"""Propose which column plays which part, from the columns' names and contents. The user has the last word."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unseen.errors import InputError, naming, suggest
from unseen.sources.table.column import Cells
from unseen.sources.table.draft import Draft, hinted
from unseen.sources.table.foresight import find_foresight
from unseen.sources.table.header import plain, words_of
from unseen.sources.table.labels import read_actions, read_flags, read_state
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.read import read_columns
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.times import read_times
from unseen.transitions.action_labels import action_labels

MANY_LEVELS = 50


@dataclass(frozen=True)
class Proposal:
    roles: dict[str, Any]
    """The keys of `columns` that were found, but for the state. Each names a column or is a setting."""
    guessed: tuple[str, ...]
    """The roles that rest on a column's contents alone."""
    state: tuple[str, ...]
    next_state: tuple[str, ...]
    unused: dict[str, str]
    """The other columns, each with the reason."""
    actions: tuple[Any, ...]
    one_row_each: bool
    course: str | None
    """How treatment runs, if it is given once."""
    horizon: int | None
    """For a study of the time to an event."""


def propose(path: Path, taken: Sequence[str] = ()) -> Proposal:
    """``taken`` are the columns to which the user has already given a part."""
    with naming(path):
        sheet = read_columns(path, (), TableSettings())
        for name in taken:
            if plain(name) not in map(plain, sheet.columns):
                raise InputError(f"There is no column {name!r}. {suggest(name, sheet.columns)}")
    free = {name: column for name, column in sheet.columns.items() if plain(name) not in map(plain, taken)}
    sheet = replace(sheet, columns=free)
    cells = {name: column.cells for name, column in sheet.columns.items()}
    numbers = NumberReader.for_file(sheet.columns.values(), sheet.decimal, TableSettings(missing=()))
    states: dict[str, Cells] = {}
    numeric = set()
    for name, column in sheet.columns.items():
        with suppress(InputError):
            states[name] = read_state(column, numbers, categorical=False)
        with suppress(InputError):
            read_flags(column, numbers)
            numeric.add(name)
    frame = pd.DataFrame(cells | states)
    for name, column in sheet.columns.items():
        if (name not in states or hinted("time", [name])) and not cells[name].hasnans:
            with suppress(InputError):  # `unseen check` says what is wrong with it
                frame[name] = read_times(column, numbers, None)
    draft = Draft(frame, numeric)
    draft.assign()
    roles, others = draft.roles, draft.free()
    if (time := roles.get("time")) and not cells[time].hasnans:
        with suppress(InputError):
            frame[time] = read_times(sheet.columns[time], numbers, None)
    unused = {name: reason for name in others if (reason := _why_not_state(name, states.get(name)))}
    episode = [roles[role] for role in ("subject", "episode") if role in roles]
    unused |= find_foresight(frame, others, episode, time, roles.get("reward") or roles.get("outcome"))
    unused |= draft.repeats
    state = [name for name in cells if name not in (*roles.values(), *unused)]
    later = {
        plain(re.sub("next", "", name, flags=re.IGNORECASE)): name
        for name in unused
        if "next" in words_of(name)
    }
    following = [later[plain(name)] for name in state] if all(plain(name) in later for name in state) else []
    actions: tuple[Any, ...] = ()
    if "action" in roles:
        with suppress(InputError):
            (recorded,), order = read_actions([sheet.columns[roles["action"]]], numbers, None)
            actions = action_labels(recorded, order)[0]
    unused = {name: reason for name, reason in unused.items() if name not in following}
    return Proposal(
        roles | draft.settings,
        tuple(draft.guessed),
        tuple(state),
        tuple(following),
        unused,
        actions,
        draft.one_row_each,
        draft.course,
        draft.horizon,
    )


def _why_not_state(name: str, cells: "Cells | None") -> str | None:
    words = set(words_of(name))
    if cells is None:
        return "dates, or a mixture of numbers and text"
    if cells.nunique() < 2:
        return "the same in every row"
    if words & {"id", "unnamed"} or words == {"index"}:
        return "an identifier"
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.nunique() > MANY_LEVELS:
        return f"text with over {MANY_LEVELS} levels"
    return None
