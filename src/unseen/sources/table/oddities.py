"""Cells that can be read, and that a person would look at twice. They name subjects, so they stay local."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.sources.table.read import TableLog
from unseen.sources.table.settings import ColumnSettings
from unseen.transitions.action_labels import without_marks

MOST_APART = 0.05
"""The share of a column's cells that may be slips. More are a part of it."""
LEAST_CELLS = 20


def find_oddities(table: TableLog, roles: ColumnSettings) -> Iterator[str]:
    measured = (*roles.state, roles.reward, roles.outcome, *roles.proxies, roles.follow_up_end, roles.weight)
    for name in dict.fromkeys(filter(None, measured)):
        if table.frame[name].dtype.kind in "iuf":
            yield from _far_outside(name, table.frame[name].to_numpy(dtype=float), table)
    for name in table.frame.columns:
        if table.frame[name].dtype.kind == "O":
            yield from _stray_marks(name, table.frame[name], table)


def _far_outside(name: str, values: Floats, table: TableLog) -> Iterator[str]:
    present = np.sort(values[~np.isnan(values)])
    if len(present) < LEAST_CELLS:
        return
    # A long upper tail is usual, so a high value must stand further off than a low one.
    lowest, highest = -_bulk_up_to(-present[::-1], 0.5), _bulk_up_to(present, 1.0)
    if len(far := np.flatnonzero((values < lowest) | (values > highest))):
        more = f" (and {len(far) - 1:,} more)" * (len(far) > 1)
        yield (
            f"Column {name!r} holds {values[far[0]]:g} in row {table.rows[far[0]]}{more}, far outside its "
            f"other values, {lowest:g} to {highest:g}."
        )


def _bulk_up_to(ordered: Floats, factor: float) -> float:
    """The last value before an empty stretch of ``factor`` times the bulk's width, if few lie beyond it."""
    few = max(int(MOST_APART * len(ordered)), 1)
    tail, start = ordered[-few - 1 :], ordered[few]
    steps = np.diff(np.unique(ordered[few:-few]))
    if not len(steps):
        return float(ordered[-1])
    is_apart = np.diff(tail) > np.maximum(factor * (tail[:-1] - start), 2 * np.median(steps))
    return float(tail[is_apart.argmax()] if is_apart.any() else ordered[-1])


def _stray_marks(name: str, cells: "pd.Series[str]", table: TableLog) -> Iterator[str]:
    commonest: dict[str, str] = {}
    for label, count in cells.value_counts().items():
        usual = commonest.setdefault(without_marks(str(label)), str(label)) if count else label
        if usual != str(label) and usual != label:
            row = table.rows[int((cells == label).to_numpy().argmax())]
            yield f"Column {name!r} holds {label!r} in row {row}, and {usual!r} elsewhere. They count as two."
