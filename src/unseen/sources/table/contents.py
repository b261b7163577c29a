"""What a table's cells show before anyone has said what they mean: the columns that could play each part."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from unseen.errors import InputError, naming
from unseen.sources.table.column import Cells, Column
from unseen.sources.table.header import locate
from unseen.sources.table.labels import read_actions, read_flags, read_state, read_status
from unseen.sources.table.numbers import NumberReader
from unseen.sources.table.read import read_columns
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.times import read_times
from unseen.transitions.action_labels import action_labels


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

        def is_id(cells: Cells) -> bool:
            has_fractions = cells.dtype.kind == "f" and (cells % 1).any()
            return not (has_fractions or cells.hasnans or cells.dtype.kind == "M") and cells.nunique() > 2

        return [name for name in self.frame.columns if is_id(self.frame[name])]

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
