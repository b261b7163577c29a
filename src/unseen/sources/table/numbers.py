"""Numbers, with either decimal mark. ``1,234`` is read only when the file shows what its comma means."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from unseen.sources.table.column import MISSING_AMONG_NUMBERS, Cells, Column

_SPACES = " \u00a0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}
INFINITE = r"(?i)[-+−]?(inf|infinity|∞)"
SENTINELS = (-9999, -999, -99, 999, 9999)
"""Codes for a missing value that would pass for numbers."""


def _pattern(decimal: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{_OTHER[decimal]}{_SPACES}][0-9]{{3}})+"
    return rf"[-+−]?(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"


def looks_numeric(column: Column) -> Cells:
    return column.matches(_pattern(".")) | column.matches(_pattern(",")) | column.matches(INFINITE)


def _marks_shown(column: Column) -> dict[str, int]:
    """The decimal marks that some cell can be read with alone, and how many such cells there are."""
    point, comma = (column.matches(_pattern(mark)) for mark in ".,")
    counts = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: count for mark, count in counts.items() if count}


@dataclass(frozen=True)
class NumberReader:
    stated: str | None
    """The user's decimal mark."""
    usual: str | None
    """The mark that the file's other columns show, if they agree."""
    delimiter: str | None
    codes: tuple[float, ...] | None
    """Numbers that mean "missing". When the user has named none, a likely one is refused."""

    @classmethod
    def for_file(
        cls,
        columns: Iterable[Column],
        delimiter: str | None,
        stated: str | None,
        missing: tuple[str, ...] | None,
    ) -> Self:
        marks = {mark for column in columns if column.is_text for mark in _marks_shown(column)}
        codes = None
        if missing is not None:
            codes = tuple(pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna())
        return cls(stated, marks.pop() if len(marks) == 1 and delimiter else None, delimiter, codes)

    def read(self, column: Column) -> Cells:
        """Floats, with NaN for what is missing."""
        column = column.without(MISSING_AMONG_NUMBERS)
        if column.cells.dtype.kind in "mM":
            column.refuse(column.cells.notna(), "a number is needed. Convert dates to numbers, such as days.")
        if isinstance(column.cells.dtype, pd.CategoricalDtype):
            column = replace(column, cells=column.cells.astype("string"))
        values = self._parse(column) if column.is_text else column.cells.astype(float)
        column.refuse(np.isinf(values), "it is infinite. Correct the cell, or leave it empty.")
        if self.codes is not None:
            return values.mask(values.isin(self.codes))
        others = values[~values.isin(SENTINELS)]
        if (span := others.max() - others.min()) > 0:
            column.refuse(
                ~values.between(others.min() - 3 * span, others.max() + 3 * span) & values.notna(),
                "it looks like a code for a missing value. If it is, list it in `table.missing`; "
                "if it is a real value, set `table.missing: []`.",
            )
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
        if self.usual:
            return self.usual
        # Only cells such as 1,234 and 1.234 are left. Semicolons go with decimal commas, and only they do.
        mark = "," if self.delimiter == ";" else "."
        column.refuse(
            column.cells.str.contains(_OTHER[mark], regex=False).fillna(False),
            "the mark may be a decimal one or may separate thousands. Set `table.decimal` to '.' or ','.",
        )
        return mark
