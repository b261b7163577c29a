"""Numbers such as -999 that stand for a missing value. One that the user has not listed is refused."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.sources.table.column import MISSING, NOT_KNOWN, Cells, Column
from unseen.sources.table.settings import TableSettings

_LONG_CODES = (999, 9999, 99_999, 999_999, 9_999_999, 99_999_999, 999.9, 999.99, 9999.9, 9999.99)
COMMON = (-99, *_LONG_CODES, *(-code for code in _LONG_CODES))
RARER = (-1, -7, -8, -9, -77, -88, -98, -99.9, -777, -888, 99, 99.9, 777, 888, 997, 998, 7777, 8888, 9998)
"""These are more often real, and must stand further apart."""
CODES = COMMON + RARER
COMMON_FACTOR, RARER_FACTOR = 1.5, 3
"""A code stands apart if it is this many times as far from zero as the furthest value on its side."""
LEAST_STEP = 7
"""A negative code stands apart this far below a column that is never negative. -1 beside 0 and 1 is real."""
NEIGHBOURS, PILE = 10, 5
"""A common code also stands out if it is `PILE` times as frequent as each of its nearest values."""


@dataclass(frozen=True)
class MissingCodes:
    listed: tuple[float, ...]
    doubted: tuple[float, ...]
    real: tuple[float, ...]

    @classmethod
    def from_settings(cls, table: TableSettings) -> Self:
        """``missing: []`` says that the file has no codes at all."""
        listed = pd.to_numeric(pd.Series(table.missing or (), dtype=object), errors="coerce").dropna()
        doubted = () if table.missing == () else tuple(set(CODES) - set(table.real))
        return cls(tuple(listed), doubted, table.real)

    def remove(self, values: Cells, column: Column) -> Cells:
        """``values``, which are the column's, with the listed codes made missing."""
        values = values.mask(values.isin(self.listed))
        found, counts = np.unique(values.dropna(), return_counts=True)
        doubted = np.isin(found, self.doubted)
        for code, count in zip(found[doubted], counts[doubted], strict=True):
            # One code must not hide another. A 99 below this one, though, may well be a measurement.
            others = ~doubted | ((np.abs(found) < abs(code)) & (found > 0))
            if _stands_out(code, count, found[others], counts[others]):
                column.refuse(
                    values == code,
                    "it looks like a code for a missing value. If it is, list it in `table.missing`; "
                    "if it is a real value, list it in `table.real`.",
                )
        for code in set(_labelled_apart(found, counts, column)) - set(self.real):
            column.refuse(
                values == code,
                f"its code {code:g} has the label {column.labels[code]!r}, and may be no measurement. If it "
                "is missing, list the code in `table.missing`; if it is a real value, in `table.real`.",
            )
        return values


def _labelled_apart(found: Floats, counts: Ints, column: Column) -> Iterator[float]:
    """The labelled codes that are no part of the column's scale, as 9 is not in 1 to 5."""
    is_labelled = np.isin(found, list(column.labels))
    if not is_labelled.any() or len(found) < 2:
        return
    if is_labelled.all() and len(found) == 2 and not np.array_equal(found, [0, 1]):
        yield from found  # their mean is no risk
    steps = np.diff(found)
    run = np.append(0, np.cumsum(steps > 1.5 * np.sort(steps)[(len(steps) - 1) // 2]))
    scale = np.bincount(run, counts).argmax() if is_labelled.all() else run[~is_labelled]
    is_alone = ~np.isin(run, scale) | ((found < 0) & (found[~is_labelled] >= 0).all() & ~is_labelled.all())
    for code, alone in zip(found[is_labelled], is_alone[is_labelled], strict=True):
        if (alone and code != 0) or column.labels[code].lower() in NOT_KNOWN | MISSING:
            yield code


def _stands_out(code: float, count: int, others: Floats, counts: Floats) -> bool:
    """``others`` are the column's other values, distinct and sorted, and ``counts`` their rows."""
    if len(others) < 2:
        return False
    if code < 0 <= others[0]:
        return bool(others[0] - code >= LEAST_STEP)
    furthest = others[-1] if code > 0 else -others[0]
    if code not in COMMON:
        return bool(abs(code) >= max(RARER_FACTOR * furthest, np.ptp(others)))
    nearest = np.argsort(np.abs(others - code))[:NEIGHBOURS]
    piled = len(others) >= NEIGHBOURS and count >= PILE * counts[nearest].max()
    return bool(piled or abs(code) >= COMMON_FACTOR * furthest)
