"""Numbers, with either decimal mark. ``1,234`` is read only when the file shows what its comma means."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unseen.sources.table.column import MISSING_AMONG_NUMBERS, Cells, Column
from unseen.sources.table.missing_codes import MissingCodes
from unseen.sources.table.settings import TableSettings

_SPACES = " \u00a0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}
INFINITE = r"(?i)[-+−]?(inf|infinity|∞)"


def _pattern(decimal: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{_OTHER[decimal]}{_SPACES}][0-9]{{3}})+"
    return rf"[-+−]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"


def looks_numeric(column: Column) -> Cells:
    return column.matches(_pattern(".")) | column.matches(_pattern(",")) | column.matches(INFINITE)


def _marks_shown(column: Column) -> dict[str, int]:
    """The decimal marks that some cell can be read with alone, and how many such cells there are."""
    point, comma = (column.typed().matches(_pattern(mark)) for mark in ".,")
    counts = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: count for mark, count in counts.items() if count}


@dataclass(frozen=True)
class NumberReader:
    stated: str | None
    """The user's decimal mark."""
    shown: frozenset[str]
    """The decimal marks that the file's columns show."""
    usual: str | None
    """The decimal mark of such files."""
    codes: MissingCodes

    @classmethod
    def for_file(cls, columns: Iterable[Column], usual: str | None, table: TableSettings) -> Self:
        shown = frozenset(mark for column in columns if column.is_text for mark in _marks_shown(column))
        return cls(table.decimal, shown, usual, MissingCodes.from_settings(table))

    def read(self, column: Column) -> Cells:
        """Floats, with NaN for what is missing, codes included."""
        return self.codes.remove(self.as_written(column), column)

    def as_written(self, column: Column) -> Cells:
        """Floats, of which none is taken for a code."""
        if isinstance(column.cells.dtype, pd.CategoricalDtype):
            column = column.spelt()
        column = column.without(MISSING_AMONG_NUMBERS)
        if column.cells.dtype.kind in "mM":
            column.refuse(column.cells.notna(), "a number is needed. Convert dates to numbers, such as days.")
        values = self._parse(column.typed()) if column.is_text else column.cells.astype(float)
        if column.numbers is not None:
            values = values.fillna(column.numbers).where(column.cells.notna())
        column.refuse(np.isinf(values), "it is infinite. Correct the cell, or leave it empty.")
        return values

    def _parse(self, column: Column) -> Cells:
        column.refuse(column.matches(INFINITE), "it is infinite. Correct the cell, or leave it empty.")
        column.refuse(
            column.cells.notna() & ~looks_numeric(column),
            "a plain number is needed. Correct the cell, or list its text in `table.missing`.",
        )
        mark = self._mark(column)
        column.refuse(
            column.cells.notna() & ~column.matches(_pattern(mark)),
            f"the decimal mark is {mark!r} elsewhere. Use one mark throughout, or check `table.decimal`.",
        )
        digits = column.cells.str.replace(f"[{_OTHER[mark]}{_SPACES}]", "", regex=True)
        digits = digits.str.replace(",", ".").str.replace("−", "-")
        return pd.Series(digits.to_numpy(dtype=object, na_value=np.nan).astype(float))

    def _mark(self, column: Column) -> str:
        if self.stated:
            return self.stated
        if shown := _marks_shown(column):
            return max(shown, key=shown.__getitem__)
        if len(self.shown) == 1:
            return min(self.shown)
        # Only cells such as 1,234 and 1.234 are left. The usual mark is trusted, unless the other columns
        # disagree among themselves, or a cell such as 925 suggests that 1.234 is the larger number.
        is_doubtful = self.usual is None or self.shown or column.matches("[1-9][0-9][0-9]").any()
        column.refuse(
            column.matches(".*[.,].*" if is_doubtful else f".*[{_OTHER[self.usual or '.']}].*"),
            "the mark may be a decimal one or may separate thousands. Set `table.decimal` to '.' or ','.",
        )
        return self.usual or "."
