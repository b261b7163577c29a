"""The time column: numbers, numbered visits, or dates. pandas reads dates, but may not guess their order."""

import calendar
import re
import warnings
from dataclasses import replace

import pandas as pd

from unseen.columns import MIXED_ZONES, TIME_ZONE
from unseen.sources.table.column import Cells, Column
from unseen.sources.table.numbers import NumberReader, looks_numeric

ORDERS = {"day_first": ("day", "month"), "month_first": ("month", "day"), "year_first": ("year", "month")}
"""The first two parts of a date in each order."""
_IN_NUMBERS = r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?((\d+)[-/. ]+(\d+)[-/. ]+\d+)"
_MONTHS = {*calendar.month_name, *calendar.month_abbr, "Sept"}
_COMPACT_DATE = r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?"
_NO_DATE = (
    "it is neither a number nor a date. Write times as numbers, or like 2024-01-31 or 2024-01-31 14:30."
)
LAST_SHORT_YEAR = 2068
"""As in POSIX, 68 is 2068 and 69 is 1969. pandas would move the turn with today's date."""


def read_times(column: Column, numbers: NumberReader, date_order: str | None) -> Cells:
    cells = column.cells
    if cells.dtype.kind in "mM":
        return cells
    if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and cells.min() < 190_000):
        return numbers.as_written(column)
    cells = (column := column.spelt()).cells
    if column.matches(_COMPACT_DATE).all():
        dashed = cells.str[:4] + "-" + cells.str[4:6] + "-" + cells.str[6:].replace("", "01")
        return _dates(replace(column, cells=dashed), None)
    # "Visit 1", "Visit 2"... differ only in their number.
    label = re.match(r"[^\W\d]+[ .#]*", cells.iloc[0])
    if label and label[0].strip(" .").title() not in _MONTHS and cells.str.startswith(label[0]).all():
        numbered = replace(column, cells=cells.str[len(label[0]) :])
        column = numbered if looks_numeric(numbered).all() else column
    if looks_numeric(column).mean() > 0.5:
        return numbers.as_written(column)
    return _dates(column, date_order)


def _dates(column: Column, date_order: str | None) -> Cells:
    parts = column.cells.str.extract(_IN_NUMBERS)
    is_short = (parts[1].str.len() <= 2).fillna(False).astype(bool)  # such as 01/02/03, whose order is open
    # Nobody puts a two-digit year first between slashes or dots unless they say so.
    may_lead = date_order == "year_first" or column.matches(r"\D*\d\d-\d\d?-\d\d?(\D.*)?").all()
    orders = [order for order in ORDERS if order != "year_first" or may_lead] if is_short.any() else []
    readings = {order: _read(column, parts, order) for order in orders}
    moments = _read(column, parts, None).mask(is_short)
    column.refuse(pd.DataFrame(readings | {"": moments}).isna().all(axis=1), _NO_DATE)
    # A spreadsheet set to another country converts the dates that it can, swapping day and month.
    column.refuse(
        is_short != is_short[0],
        "dates are written in two ways, and a spreadsheet may have swapped day and month in some. "
        "Export them again, all like 2024-01-31.",
    )
    if readings:
        moments = _in_one_order(column, {date_order: readings[date_order]} if date_order else readings)
    zoned = column.matches(TIME_ZONE)
    column.refuse(zoned != zoned[0], MIXED_ZONES)
    return moments.dt.tz_localize(None)


def _in_one_order(column: Column, readings: dict[str, Cells]) -> Cells:
    likeliest = max(readings.values(), key=lambda moments: moments.count())
    column.refuse(
        likeliest.isna(),
        "it does not have the order of day and month that the other dates or `table.date_order` have. "
        "Write all dates like 2024-01-31.",
    )
    possible = pd.DataFrame(readings).dropna(axis=1)
    choices = " or ".join(possible.columns)
    column.refuse(
        possible.ne(likeliest, axis=0).any(axis=1),
        f"no date in the column tells day from month. Set `table.date_order` to {choices}.",
    )
    return likeliest


def _read(column: Column, parts: pd.DataFrame, order: str | None) -> Cells:
    """The moments in UTC. Missing where pandas took another order, or would make up the day or the year."""
    moments, days = _parse(column.cells, order), _parse(parts[0], order)
    first, second = (getattr(days.dt, part) % 100 for part in ORDERS[order or "year_first"])
    in_order = (first == parts[1].astype(float) % 100) & (second == parts[2].astype(float))
    is_whole = column.matches(r"[^:]{4,}\d.*") & (moments.dt.year >= 1000)
    is_posix_zone = column.matches(r"(?i).*(utc|gmt) ?[-+].*")  # pandas takes GMT+3 to be behind GMT
    moments = moments.where(is_whole & ~is_posix_zone & (in_order | parts[0].isna()))
    too_late = (moments.dt.year > LAST_SHORT_YEAR) & ~column.matches(r"[^:]*\d{4}.*")
    return moments.mask(too_late, moments[too_late] - pd.DateOffset(years=100))


def _parse(text: Cells, order: str | None) -> Cells:
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a date has another order
        moments = pd.to_datetime(
            distinct,
            format="mixed",
            dayfirst=order == "day_first",
            yearfirst=order == "year_first",
            utc=True,
            errors="coerce",
        )
    return pd.Series(moments[codes])
