"""The time column: numbers, numbered visits, or dates. Day against month is never guessed."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd

from unseen.sources.table.column import Cells, Column
from unseen.sources.table.numbers import NumberReader, looks_numeric

ORDERS = {"day_first": "dmy", "month_first": "mdy", "year_first": "ymd"}
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:length]: i for i, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, None)}
_CLOCK = re.compile(
    r"(?:T|,? +(?:at )?)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?"
    r" *(?:([ap])\.?m\.?)? *(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", re.IGNORECASE)
_COMPACT_DATE = r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?"


def read_times(column: Column, numbers: NumberReader, date_order: str | None) -> Cells:
    cells = column.cells
    if cells.dtype.kind in "mM":
        return cells
    if not column.is_text:
        if cells.dtype.kind == "f" or (cells.dtype.kind in "iu" and cells.min() < 190_000):
            return replace(numbers, codes=()).read(column)
        column = replace(column, cells=(cells := cells.astype("string")))
    if column.matches(_COMPACT_DATE).all():
        dashed = cells.str[:4] + "-" + cells.str[4:6] + "-" + cells.str[6:].replace("", "01")
        return _dates(replace(column, cells=dashed), None)
    # "Visit 1", "Visit 2"... differ only in their number.
    label = re.match(r"[^\W\d]+[ .#]*", cells.iloc[0])
    if label and label[0].strip(" .").lower() not in _MONTHS and cells.str.startswith(label[0]).all():
        numbered = replace(column, cells=cells.str[len(label[0]) :])
        column = numbered if looks_numeric(numbered).all() else column
    if looks_numeric(column).mean() > 0.5:
        return replace(numbers, codes=()).read(column)
    return _dates(column, date_order)


def _dates(column: Column, date_order: str | None) -> Cells:
    codes, texts = pd.factorize(column.cells)
    readings = [_readings(text, date_order == "year_first") for text in texts]

    def where(flags: list[bool]) -> Cells:
        return pd.Series(flags).iloc[codes]

    column.refuse(
        where([not found for found in readings]),
        "it is neither a number nor a date. Write times as numbers, or like 2024-01-31 or 2024-01-31 14:30.",
    )
    # A spreadsheet set to another country converts the dates that it can, swapping day and month.
    column.refuse(
        where([("" in found) != ("" in readings[0]) for found in readings]),
        "dates are written in two ways, and a spreadsheet may have swapped day and month in some. "
        "Export them again, all like 2024-01-31.",
    )
    wanted = [ORDERS[date_order]] if date_order else list(ORDERS.values())
    fits = {
        order: [order in found for found in readings] for order in ([""] if "" in readings[0] else wanted)
    }
    likeliest = max(fits, key=lambda order: sum(fits[order]))
    column.refuse(
        ~where(fits[likeliest]),
        "it does not have the order of day and month that the other dates or `table.date_order` have. "
        "Write all dates like 2024-01-31.",
    )
    possible = [order for order, flags in fits.items() if all(flags)]
    names = " or ".join(name for name, order in ORDERS.items() if order in possible)
    column.refuse(
        where([len({found[order] for order in possible}) > 1 for found in readings]),
        f"no date in the column tells day from month. Set `table.date_order` to {names}.",
    )
    moments = [found[likeliest] for found in readings]
    column.refuse(
        where([(moment.tzinfo is None) != (moments[0].tzinfo is None) for moment in moments]),
        "some times have a time zone and others have none. Give it for all or for none.",
    )
    return pd.Series(pd.to_datetime(moments, utc=True).tz_localize(None)[codes])


def _readings(text: str, year_first: bool) -> dict[str, datetime]:
    """The moments that the text can mean, by the order of its parts. An unmistakable one has the order ""."""
    clock = _CLOCK.search(text)
    date = _WEEKDAY.sub("", text[: clock.start()] if clock else text).lower()
    parts = re.split(r"[-/.,\s]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", date).strip(" ."))
    if sas := re.fullmatch(r"(\d\d?)([a-z]{3})(\d\d|\d{4})", date):
        parts = list(sas.groups())
    named = [position for position, part in enumerate(parts) if part in _MONTHS]
    long = [position for position, part in enumerate(parts) if len(part) == 4 and part.isdecimal()]
    if len(parts) == 2 and len(long) == 1:
        orders, parts = {"": "ymd" if long == [0] else "myd"}, [*parts, "1"]
    elif len(parts) != 3:
        return {}
    elif long == [0]:
        orders = {"": "ymd"}
    elif named:
        orders = {"": "mdy" if named == [0] else "dmy"}
    else:
        # Nobody puts a two-digit year first between slashes or dots unless they say so.
        year_first = not long and (year_first or "-" in date)
        orders = {order: order for order in ORDERS.values() if order != "ymd" or year_first}
    found = {}
    for key, order in orders.items():
        if (moment := _moment(dict(zip(order, parts, strict=True)), clock)) is not None:
            found[key] = moment
    return found


def _moment(parts: dict[str, str], clock: re.Match[str] | None) -> datetime | None:
    try:
        year, month, day = int(parts["y"]), _MONTHS.get(parts["m"]) or int(parts["m"]), int(parts["d"])
        if len(parts["y"]) not in (2, 4):
            return None
        moment = datetime(year + (0 if len(parts["y"]) == 4 else 2000 if year < 69 else 1900), month, day)
        if clock is None:
            return moment
        hour, minute, seconds, half, zone = clock.groups()
        if int(hour) > (12 if half else 24) or int(minute) > 59:
            return None
        hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
        moment += timedelta(
            hours=hours, minutes=int(minute), seconds=float((seconds or "0").replace(",", "."))
        )
        return moment.replace(tzinfo=_zone(zone)) if zone else moment
    except (ValueError, OverflowError):
        return None


def _zone(text: str) -> timezone:
    if text[0] not in "+-":
        return UTC
    offset = timedelta(hours=int(text[1:3]), minutes=int(text[3:].lstrip(":") or 0))
    return timezone(-offset if text[0] == "-" else offset)
