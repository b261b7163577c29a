"""Propose which column plays which part, from the columns' names and contents. The user has the last word."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unseen.action_labels import MAX_ACTIONS, action_labels
from unseen.errors import InputError, suggest
from unseen.sources.table.column import Cells
from unseen.sources.table.foresight import find_foresight, is_row_number
from unseen.sources.table.header import plain, words_of
from unseen.sources.table.labels import read_actions, read_flags, read_state
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.read import naming, read_columns
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.times import read_times

# Words of a column's name that suggest its part, the likeliest first.
HINTS = {
    "subject": "subject patient participant person subjid usubjid pid mrn user customer id",
    "episode": "episode stay admission encounter",
    "time": "time visit step t week day month date datetime timestamp period wave hour year",
    "action": "action treated treatment trt treat tx drug intervention arm dose therapy medication a",
    "reward": "reward outcome score response utility benefit cost loss r y",
}
MANY_LEVELS = 50


@dataclass(frozen=True)
class Proposal:
    roles: dict[str, str]
    """Of subject, time, action and reward, those that were found; and an episode if the times need one."""
    guessed: tuple[str, ...]
    """The roles that rest on a column's contents alone."""
    state: tuple[str, ...]
    next_state: tuple[str, ...]
    unused: dict[str, str]
    """The other columns, each with the reason."""
    actions: tuple[Any, ...]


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
    roles, guessed = _assign(cells, numeric)
    others = [name for name in cells if name not in roles.values()]
    unused = {name: reason for name in others if (reason := _why_not_state(name, states.get(name)))}
    frame = pd.DataFrame(cells | states)
    if "time" in roles and not cells[roles["time"]].hasnans:
        with suppress(InputError):  # `unseen check` says what is wrong with it
            frame[roles["time"]] = read_times(sheet.columns[roles["time"]], numbers, None)
    episode = [roles[role] for role in ("subject", "episode") if role in roles]
    unused |= find_foresight(frame, others, episode, roles.get("time"), roles.get("reward"))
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
    return Proposal(roles, guessed, tuple(state), tuple(following), unused, actions)


def _assign(cells: dict[str, Cells], numeric: set[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    roles: dict[str, str] = {}
    guessed = []
    levels = {name: column.nunique() for name, column in cells.items()}

    def is_key(*names: str | None) -> bool:
        return not pd.DataFrame({name: cells[name] for name in names if name}).duplicated().any()

    def choose(role: str, fits: Callable[[str], bool], otherwise: list[str]) -> None:
        free = [name for name in cells if name not in roles.values() and levels[name] > 1]
        hints = HINTS[role].split()
        named = [name for hint in hints for name in free if words_of(name) == [hint]]
        named += [name for hint in hints if len(hint) > 1 for name in free if hint in words_of(name)]
        if found := next(filter(fits, [*named, *(name for name in otherwise if name in free)]), None):
            roles[role] = found
            guessed.extend([role] * (found not in named))

    names = [name for name in cells if not is_row_number(pd.to_numeric(cells[name], errors="coerce"))]
    choose("subject", lambda name: not cells[name].hasnans and not is_key(name), names)
    choose("time", lambda name: is_key(roles.get("subject"), name), [])
    if "time" not in roles:
        choose("episode", lambda name: not cells[name].hasnans, [])
        choose("time", lambda name: is_key(roles.get("subject"), roles.get("episode"), name), names)
    if "time" not in roles:  # a repeated time is for the reader to point out
        choose("time", lambda name: True, [])
    varying = [name for name in names if "subject" in roles and _varies(cells[name], cells[roles["subject"]])]
    choose("action", lambda name: levels[name] <= MAX_ACTIONS, sorted(varying, key=levels.__getitem__))
    choose("reward", numeric.__contains__, list(cells)[::-1])
    return roles, tuple(guessed)


def _varies(cells: Cells, subjects: Cells) -> bool:
    return bool(cells.groupby(subjects).nunique().max() > 1)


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
