"""Turn the columns of a user's frame into checked arrays, or say which cell is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, suggest
from unseen.transitions.action_labels import action_labels, find_typo

MAX_STATE_COLUMNS = 2_000
MAX_LEVELS = 1_000
COMPACT_DAY = r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
"""Such as 20240131."""
TIME_ZONE = r"(?i).*\d[:T]\d\d.*(z|utc|gmt|[-+]\d\d(:?\d\d)?)"
"""A date whose time of day ends in a zone."""
MIXED_ZONES = "some times have a time zone and others have none. Give it for all or for none."


def as_frame(table: Any, names: Sequence[str] = ()) -> pd.DataFrame:
    """A pandas, polars or Arrow table as a frame, with any of ``names`` moved from its index to a column."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The table is a {type(table).__name__}. Give a pandas or polars DataFrame or an Arrow table; "
            "call collect() on a lazy frame, and read a file first."
        )
    if table.columns.nlevels > 1:
        raise InputError(
            f"The columns have {table.columns.nlevels} levels of names (a MultiIndex). Give each one name, "
            "as with frame.columns = ['_'.join(filter(None, parts)) for parts in frame.columns]."
        )
    levels = [name for name in table.index.names if name in names and name not in table.columns]
    return table.reset_index(levels) if levels else table


def as_names(columns: str | Sequence[str] | None) -> list[str]:
    return [] if columns is None else [columns] if isinstance(columns, str) else list(columns)


def as_one_flag(table: Any, names: Sequence[str]) -> tuple[Any, str | None]:
    """The table with a column that is 1 where any of the ``names`` is, and that column's name."""
    if len(names) < 2:
        return table, next(iter(names), None)
    require(frame := as_frame(table, names), names)
    cells, either = Cells(frame, np.arange(len(frame)), None, None), " or ".join(names)
    for name in names:
        cells.flags(name, may_be_empty=np.ones(len(frame), dtype=bool))
    return frame.assign(**{either: np.fmax.reduce([cells.numbers(name) for name in names])}), either


def require(frame: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse a frame that lacks one of the columns, or has it twice."""
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in names:
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r}. {suggest(name, frame.columns)}")
        if name in repeated:
            raise InputError(f"There are two columns named {name!r}. Rename one of them.")


def days_since_first(clock: "pd.Series[Any]") -> Floats:
    """Dates or durations as numbers."""
    return in_days(clock - clock.min())


def in_days(spans: "pd.Series[Any]") -> Floats:
    """Durations as days. Numbers stay as they are."""
    unit: Any = pd.Timedelta(days=1) if spans.dtype.kind == "m" else 1
    return np.asarray((spans / unit).to_numpy(dtype=float, na_value=np.nan))


def is_discrete(column: "pd.Series[Any]") -> bool:
    """Categorical and text columns are discrete."""
    return not dtypes.is_numeric_dtype(column.dtype)


@dataclass(frozen=True)
class Cells:
    """A frame's rows in episode and time order, with errors that name the subject and the time."""

    frame: pd.DataFrame
    order: Ints
    subject: str | None
    time: str | None
    own_orders: Mapping[str, Ints] = field(default_factory=dict)
    """For columns that are read from other rows than ``order``. At -1 they are missing."""

    def raw(self, name: str) -> "pd.Series[Any]":
        if name in self.own_orders:
            column = self.frame[name].reset_index(drop=True)
            return column.reindex(self.own_orders[name]).reset_index(drop=True)
        return self.frame[name].take(self.order).reset_index(drop=True)

    def refuse(self, name: str, bad: Flags, problem: str) -> None:
        """Raise for the first row where ``bad`` holds, if there is one."""
        if bad.any():
            raise InputError(f"{self.point_to(name, bad)}: {problem}")

    def point_to(self, name: str, bad: Flags) -> str:
        """What the first of the ``bad`` cells holds, and where it is."""
        rows = self.own_orders.get(name, self.order)[bad]
        row, n_rows = int(rows[0]), len(np.unique(rows))
        cell, subject, time = (
            None if own is None or pd.isna(value := self.frame[own].iloc[row]) else value
            for own in (name, self.subject, self.time)
        )
        content = "is empty" if cell is None else f"holds '{cell}'"
        where = f"in row {row + 1}" if subject is None else f"for subject '{subject}'"
        where += "" if time is None else f" at time {time}"
        count = f" ({n_rows} such rows)" if n_rows > 1 else ""
        return f"Column {name!r} {content} {where}{count}"

    def numbers(self, name: str) -> Floats:
        """The column as floats, with NaN where it is missing."""
        column = self.raw(name)
        if dtypes.is_datetime64_any_dtype(column.dtype) or dtypes.is_timedelta64_dtype(column.dtype):
            raise InputError(
                f"Column {name!r} holds dates or durations. Convert it to a number, such as days."
            )
        if is_discrete(column):
            parsed = pd.to_numeric(column.astype(object), errors="coerce")
            text = (parsed.isna() & column.notna()).to_numpy()
            self.refuse(name, text, "a number is needed. Correct the cell, or leave it empty.")
            column = parsed
        values = column.to_numpy(dtype=float, na_value=np.nan)
        self.refuse(name, np.isinf(values), "it is infinite. Correct the cell, or leave it empty.")
        return values

    def times(self) -> Floats:
        """The time column as numbers. Dates and durations become days since the earliest."""
        if self.time is None:
            return np.zeros(len(self.order))
        clock = self.clock(self.time)
        return days_since_first(clock) if clock.dtype.kind in "mM" else clock.to_numpy()

    def clock(self, name: str) -> "pd.Series[Any]":
        """A column of times with none missing, as dates, durations or floats."""
        clock = self.raw(name)
        if clock.dtype.kind in "mM":
            return clock
        if not is_discrete(clock):
            return pd.Series(self.numbers(name))
        # As text, dates and times of any class and any zone go through one parser.
        text = clock.astype(object).map(str).str.strip()
        if pd.to_numeric(text, errors="coerce").count() and not text.str.fullmatch(COMPACT_DAY).all():
            return pd.Series(self.numbers(name))
        moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        problem = "it is neither a number nor a date like 2024-01-31. Convert it, as with pd.to_datetime."
        self.refuse(name, (moments.isna() | ~text.str.match(r"\d{4}")).to_numpy(), problem)
        zoned = text.str.fullmatch(TIME_ZONE).to_numpy(dtype=bool)
        self.refuse(name, zoned != zoned[0], MIXED_ZONES)
        return moments

    def flags(self, name: str, may_be_empty: Flags) -> Flags:
        values = self.numbers(name)
        bad = ~np.isin(values, (0, 1)) & ~(may_be_empty & np.isnan(values))
        self.refuse(name, bad, "it must be true or false (1 or 0) in every row.")
        return np.asarray(values == 1)

    def state(self, name: str) -> "Floats | pd.Categorical":
        """Floats for a numeric column, a categorical for anything else."""
        column = self.raw(name)
        if not is_discrete(column) or column.dtype.kind in "mM":
            return self.numbers(name)
        if column.dtype == object:
            kind = dtypes.infer_dtype(column, skipna=True)
            if kind in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
                return self.numbers(name)
            if kind != "string":
                column = column.astype(str).where(column.notna())
        values = pd.Categorical(column).remove_unused_categories()
        if len(values.categories) > MAX_LEVELS:
            raise InputError(
                f"State column {name!r} is text with {len(values.categories):,} levels; the limit is "
                f"{MAX_LEVELS:,}. If it holds numbers, convert it; if not, group its levels or leave it out."
            )
        return values

    def actions(self, name: str, given: Sequence[Any] | None) -> tuple[tuple[Any, ...], bool]:
        """The actions and whether they have an order. Unless they are listed, a mistyped one is refused."""
        labels, ordered = action_labels(self.frame[name], given)
        if given is None and (typo := find_typo(self.frame[name])):
            problem = f"it looks like {typo[1]!r} mistyped. Correct it, or list all the `actions`."
            self.refuse(name, self.raw(name).isin(typo[:1]).to_numpy(), problem)
        return labels, ordered

    def action_codes(self, name: str, labels: tuple[Any, ...]) -> Ints:
        """Positions in ``labels``, with -1 where the action is missing."""
        codes, found = pd.factorize(self.raw(name))
        position = {label: i for i, label in enumerate(labels)}
        lookup = np.array([*(position.get(label, -2) for label in found), -1])
        self.refuse(name, lookup[codes] == -2, f"the actions are {list(labels)}. Correct it, or list it.")
        return np.asarray(lookup[codes])
