"""The time column: numbers, numbered visits, or dates. pandas reads dates, but may not guess their order."""

import calendar
import re
import warnings
from dataclasses import replace

import pandas as pd

from unseen.sources.table.column import Cells, Column
from unseen.sources.table.numbers import NumberReader, looks_numeric
from unseen.transitions.columns import COMPACT_DAY, MIXED_ZONES, TIME_ZONE

ORDERS = {"day_first": ("day", "month"), "month_first": ("month", "day"), "year_first": ("year", "month")}
"""The first two parts of a date in each order."""
_IN_NUMBERS = (
    r"(?is)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(?P<date>(?P<first>[0-9]+)[-/. ]+(?P<second>[0-9]+)[-/. ]+[0-9]+)(?P<clock>.*)"
)
_MONTHS = {*calendar.month_name, *calendar.month_abbr, "Sept"}
_COMPACT_DATE = f"{COMPACT_DAY}?"  # the day may be left out
_NO_DATE = (
    "it is neither a number nor a date. Write times as numbers, or like 2024-01-31 or 2024-01-31 14:30."
)
LAST_SHORT_YEAR = 2068
"""As in POSIX, 68 is 2068 and 69 is 1969. pandas would move the turn with today's date."""


def read_times(column: Column, numbers: NumberReader, date_order: str | None) -> Cells:
    cells = column.cells
    if cells.dtype.kind in "mM":
        return cells
    if column.labels or cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and cells.min() < 190_000):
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
    is_short = (parts["first"].str.len() <= 2).fillna(False).astype(bool)  # 01/02/03, whose order is open
    # Nobody puts a two-digit year first between slashes or dots unless they say so.
    may_lead = date_order == "year_first" or parts["date"].str.fullmatch(r"\d\d-\d\d?-\d\d?").all()
    days = {order: _days(parts, order) for order in ORDERS}
    if not may_lead:
        days["year_first"] = days["year_first"].mask(is_short)
    column.refuse(parts["date"].notna() & pd.DataFrame(days).isna().all(axis=1), _NO_DATE)
    text = column.cells
    if is_short.all():
        day = _in_one_order(column, {date_order: days[date_order]} if date_order else days)
        text = day.dt.strftime("%Y-%m-%d") + parts["clock"]
    moments = _parse(text)
    column.refuse(moments.isna(), _NO_DATE)
    # A spreadsheet set to another country converts the dates that it can, swapping day and month.
    column.refuse(
        is_short != is_short[0],
        "dates are written in two ways, and a spreadsheet may have swapped day and month in some. "
        "Export them again, all like 2024-01-31.",
    )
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


def _days(parts: pd.DataFrame, order: str) -> Cells:
    """Missing where a date does not have this order. pandas would quietly take another."""
    days = _parse(parts["date"], dayfirst=order == "day_first", yearfirst=order == "year_first")
    first, second = (getattr(days.dt, part) % 100 for part in ORDERS[order])
    written = parts[["first", "second"]].astype(float)
    fits = (first == written["first"] % 100) & (second == written["second"])
    return days.where(fits & ((written["first"] < 100) | (order == "year_first")))


def _parse(text: Cells, *, dayfirst: bool = False, yearfirst: bool = False) -> Cells:
    """Moments in UTC. Missing where pandas would make up the day or the year, or take GMT+3 for GMT-3."""
    codes, distinct = pd.factorize(text, use_na_sentinel=False)
    text = pd.Series(distinct, dtype="string").fillna("")
    text = text.where(text.str.match(r"[^:]{4,}\d") & ~text.str.contains(r"(?i)(?:utc|gmt) ?[-+]"))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a date has another order
        moments = pd.to_datetime(
            text, format="mixed", dayfirst=dayfirst, yearfirst=yearfirst, utc=True, errors="coerce"
        )
    too_late = (moments.dt.year > LAST_SHORT_YEAR) & ~text.str.match(r"[^:]*\d{4}", na=False)
    moments = moments.mask(too_late, moments[too_late] - pd.DateOffset(years=100))
    return moments.where(moments.dt.year >= 1000).take(codes).reset_index(drop=True)
