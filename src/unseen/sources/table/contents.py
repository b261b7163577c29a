"""What a table's cells show before anyone has said what they mean: the columns that could play each part."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from unseen.errors import InputError, naming
from unseen.sources.table.column import Cells, Column
from unseen.sources.table.course import course_of, holds_previous_action
from unseen.sources.table.foresight import LEAST_EPISODES, find_foresight, is_row_number, tells_length
from unseen.sources.table.header import locate, plain, words_of
from unseen.sources.table.labels import FEW_LEVELS, read_actions, read_flags, read_state, read_status
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.read import read_columns
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.times import read_times
from unseen.transitions.action_labels import MAX_ACTIONS, action_labels
from unseen.transitions.columns import in_days
from unseen.transitions.episodes import final_values

MANY_LEVELS = 50
MOSTLY = 0.9
"""The share of rows that must fit. The reader points out the others."""


@dataclass(frozen=True, eq=False)
class Contents:
    columns: dict[str, Column]
    frame: pd.DataFrame
    """Numbers, dates or labels, as far as each column can be read so."""
    unreadable: frozenset[str]
    """As state."""
    numbers: NumberReader

    @classmethod
    def read(cls, path: Path, table: TableSettings) -> Self:
        with naming(path):
            sheet = read_columns(path, (), table)
        lenient = table.model_copy(update={"missing": table.missing or ()})
        numbers = NumberReader.for_file(sheet.columns.values(), sheet.decimal, lenient)
        frame, unreadable = {}, set()
        for name, column in sheet.columns.items():
            try:
                frame[name] = read_state(column, numbers, name in table.categorical)
            except InputError:
                frame[name] = column.cells
                unreadable.add(name)
            if frame[name].dtype.kind == "O" and column.cells.notna().any():
                times = _as_times(column, numbers, table.date_order)
                if times is not None and times.dtype.kind == "M":
                    frame[name] = times
                    unreadable.add(name)
        return cls(sheet.columns, pd.DataFrame(frame), frozenset(unreadable), numbers)

    def spelling(self, name: str) -> str:
        """The header's, of a name that the user gave."""
        return list(self.columns)[locate(list(self.columns), [name])[name]]

    def levels(self, name: str) -> int:
        return int(self.frame[name].nunique())

    def is_key(self, *names: str) -> bool:
        return not self.frame[list(names)].duplicated().any()

    def are_alike(self, name: str, other: str) -> bool:
        """One is the other under other names, as TRTP and TRTPN are."""
        pairs = self.frame[[name, other]].drop_duplicates()
        return bool(pairs[name].is_unique and pairs[other].is_unique)

    def ids(self) -> list[str]:
        """Whole numbers or text, in every row."""
        whole = (
            name for name, cells in self.frame.items() if cells.dtype.kind != "f" or not (cells % 1).any()
        )
        full = (str(name) for name in whole if not self.frame[name].hasnans)
        return [name for name in full if self.frame[name].dtype.kind != "M" and self.levels(name) > 2]

    def times(self, name: str) -> "Cells | None":
        cells = self.frame[name]
        return cells if cells.dtype.kind in "iufmM" else _as_times(self.columns[name], self.numbers, None)

    def flags(self, name: str) -> "Cells | None":
        """The column as a reward is read."""
        with suppress(InputError):
            return read_flags(self.columns[name], self.numbers)
        return None

    def status(self, name: str) -> Cells:
        return read_status(self.columns[name], self.numbers)

    def statuses(self, name: str) -> list[Any]:
        found = self.status(name).dropna().unique().tolist()
        return sorted(int(code) if isinstance(code, float) and code.is_integer() else code for code in found)

    def actions(self, name: str, listed: Sequence[Any] | None) -> tuple[Any, ...]:
        (recorded,), order = read_actions([self.columns[name]], self.numbers, listed)
        return action_labels(recorded, order)[0]


def _as_times(column: Column, numbers: NumberReader, date_order: str | None) -> "Cells | None":
    """If the order of day and month is open, either will do here. The reader then asks."""
    present = column.cells.notna()
    for order in (date_order, "day_first") if present.any() else ():
        with suppress(InputError):
            return read_times(column.take(present), numbers, order).set_axis(present.index[present])
    return None


@dataclass(frozen=True, eq=False)
class Episodes:
    """The same table, once its subject and time are known."""

    contents: Contents
    keys: list[str]
    time: str | None
    """None with one row per subject."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """In order, under their first index."""
        frame = self.contents.frame
        if self.time is None:
            return frame
        return frame.assign(**{self.time: self.contents.times(self.time)}).sort_values(
            [*self.keys, self.time]
        )

    @cached_property
    def episode(self) -> Cells:
        is_first = ~self.rows[self.keys].duplicated() if self.time else pd.Series(True, self.rows.index)
        return is_first.cumsum()

    @cached_property
    def is_last(self) -> Cells:
        return ~self.episode.duplicated(keep="last")

    @cached_property
    def waits(self) -> Cells:
        """The time until the episode's next row."""
        clock = self.rows[str(self.time)]
        return _days(clock.groupby(self.episode).shift(-1) - clock)

    def is_fixed(self, name: str) -> bool:
        """One value per episode, but for slips."""
        codes = pd.factorize(self.rows[name])[0]
        return final_values(np.where(codes < 0, np.nan, codes), ~self.episode.duplicated().to_numpy())[2]

    def flag_of_an_end(self, name: str) -> "Cells | None":
        """The column, if it is 0 until an episode's last row, or until a row from which it stays 1."""
        if self.contents.levels(name) > 2 or (flags := self.contents.flags(name)) is None:
            return None
        flags = flags[self.rows.index]
        if not {1} <= set(flags.dropna()) <= {0, 1} or (flags.groupby(self.episode).diff() < 0).any():
            return None
        is_marked = flags.nunique() == 1 and not (flags.notna() & ~self.is_last).any()
        return flags if self.time and (is_marked or not self.is_fixed(name)) else None

    def stop(self, names: Sequence[str]) -> str | None:
        """The stop of (start, stop] spells: after the row's time, and mostly the next row's."""
        for name in names if self.time and not self.is_last.all() else ():
            if (lengths := self._since_its_row(name)) is not None and (lengths > 0).mean() >= MOSTLY:
                gaps = (self.waits - lengths).dropna()
                if max(np.isclose(gaps, 0, atol=1e-6).mean(), (gaps == 1).mean() * (lengths > 1).any()) > 0.5:
                    return name
        return None

    def ends(self, names: Sequence[str]) -> Iterator[str]:
        """The columns that could say when follow-up ended."""
        for name in names:
            cells = self.rows[name]
            if cells.dtype.kind not in "iufM" or cells.nunique() < 3 or is_row_number(cells):
                continue
            if self.time is None:
                if not cells.hasnans and (cells.dtype.kind == "M" or cells.min() >= 0):
                    yield name
            elif self.is_fixed(name) and (lengths := self.lengths(name)) is not None:
                seen = self.waits.groupby(self.episode).sum()
                if (lengths >= seen).mean() >= MOSTLY:
                    yield name

    def lengths(self, end: str) -> "Cells | None":
        """Of each episode's follow-up. None if the column is not on the time's clock."""
        if self.time is None:
            return _days(self.rows[end]) if self.rows[end].dtype.kind in "iuf" else None
        if self.rows[self.time].dtype.kind == "M" and self.rows[end].dtype.kind in "iuf":
            return self.rows[end].groupby(self.episode).max()
        if (spans := self._since_its_row(end)) is None:
            return None
        elapsed = self.waits.fillna(0).groupby(self.episode).cumsum() - self.waits.fillna(0)
        return (elapsed + spans).groupby(self.episode).max()

    def _since_its_row(self, name: str) -> "Cells | None":
        kinds = {self.rows[own].dtype.kind for own in (name, str(self.time))}
        if kinds != {"M"} and not kinds <= set("iuf"):
            return None
        return _days(self.rows[name] - self.rows[str(self.time)])

    def course(self, action: str) -> str | None:
        return course_of(self.rows[action], self.episode)

    def not_state(self, names: Sequence[str], roles: dict[str, Any]) -> dict[str, str]:
        """Those of ``names`` that cannot be state, each with the reason."""
        found = {name: reason for name in names if (reason := self._unfit(name))}
        reward, end = roles.get("reward") or roles.get("outcome"), roles.get("follow_up_end")
        found |= find_foresight(self.rows, names, self.keys, self.time, reward)
        lengths, action = self.lengths(end) if end else None, roles.get("action")
        ending = self.rows[roles["status"]] if "status" in roles else None
        if ending is not None and "event" in roles:
            ending = self.contents.status(roles["status"]).isin(roles["event"])[ending.index]
        for name in (name for name in names if name not in found):
            if lengths is not None and tells_length(self.rows[name][self.is_last], lengths):
                found[name] = "it tells how long follow-up lasts"
            elif ending is not None and self._tells(name, ending):
                found[name] = "it tells how follow-up ended"
            elif action and self._tells(name, self.rows[action]):
                found[name] = "it tells the action (if it also decided it, the actions cannot be compared)"
            elif action and roles.get("previous_action") and self._repeats(name, action):
                found[name] = "it is the previous action, which `previous_action` adds"
        return {name: found[name] for name in names if name in found}

    def _unfit(self, name: str) -> str | None:
        cells, words = self.rows[name], set(words_of(name))
        if name in self.contents.unreadable:
            return "dates, or a mixture of numbers and text"
        if cells.nunique() < 2:
            return "it has no two different values"
        if words & {"id", "unnamed", "subjid", "usubjid"} or words == {"index"}:
            return "an identifier"
        if isinstance(cells.dtype, pd.CategoricalDtype) and cells.nunique() > MANY_LEVELS:
            return f"text with over {MANY_LEVELS} levels"
        return None

    def _tells(self, name: str, other: Cells) -> bool:
        if self.contents.levels(name) > min(MAX_ACTIONS, len(self.rows) / LEAST_EPISODES):
            return False
        return bool(other.groupby(self.rows[name], observed=True, dropna=False).nunique().max() == 1)

    def _repeats(self, name: str, action: str) -> bool:
        """What went before an episode's first row is worth keeping."""
        tells_more = self.rows[name][~self.episode.duplicated()].nunique() > 1
        is_few = self.contents.levels(name) <= FEW_LEVELS
        return (
            is_few
            and not tells_more
            and holds_previous_action(self.rows[name], self.rows[action], self.episode)
        )


def next_states(state: Sequence[str], others: Sequence[str]) -> list[str]:
    """``next_sbp`` or ``sbp_next`` for ``sbp``, if every state column has one."""
    later = {plain(re.sub("(?i)next", "", name)): name for name in others if "next" in words_of(name)}
    return [later[plain(name)] for name in state] if all(plain(name) in later for name in state) else []


def _days(spans: Cells) -> Cells:
    return pd.Series(in_days(spans), spans.index)
