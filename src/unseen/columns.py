"""Turn the columns of a user's frame into checked arrays, or say which cell is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types as dtypes

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, suggest

MAX_STATE_COLUMNS = 2_000
MAX_LEVELS = 1_000
MAX_ACTIONS = 50
NO_TREATMENT = frozenset({"none", "placebo", "control", "untreated", "no treatment", "sham", "-"})
_NO_AND_YES = ({"no": 0, "yes": 1}, {"n": 0, "y": 1}, {"false": 0, "true": 1}, {"0": 0, "1": 1})


def require(frame: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse a frame that lacks one of the columns, or has it twice."""
    repeated = set(frame.columns[frame.columns.duplicated()])
    for name in names:
        if name not in frame.columns:
            raise InputError(f"There is no column {name!r}. {suggest(name, frame.columns)}")
        if name in repeated:
            raise InputError(f"There are two columns named {name!r}. Rename one of them.")


def is_discrete(column: "pd.Series[Any]") -> bool:
    """Categorical and text columns are discrete."""
    return not dtypes.is_numeric_dtype(column.dtype)


@dataclass(frozen=True)
class Cells:
    """A frame's rows in episode and time order, with errors that name the subject and the time."""

    frame: pd.DataFrame
    order: Ints
    subject: str
    time: str

    def raw(self, name: str) -> "pd.Series[Any]":
        return self.frame[name].take(self.order).reset_index(drop=True)

    def refuse(self, name: str, bad: Flags, problem: str) -> None:
        """Raise for the first row where ``bad`` holds, if there is one."""
        if bad.any():
            row = int(self.order[bad.argmax()])
            value, subject, time = (self.frame[c].iloc[row] for c in (name, self.subject, self.time))
            count = f" ({bad.sum()} such rows)" if bad.sum() > 1 else ""
            raise InputError(
                f"Column {name!r} holds '{value}' for subject '{subject}' at time {time}{count}: {problem}"
            )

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

    def flags(self, name: str) -> Flags:
        values = self.numbers(name)
        self.refuse(name, ~np.isin(values, (0, 1)), "it must be true or false (1 or 0) in every row.")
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

    def action_codes(self, name: str, labels: tuple[Any, ...]) -> Ints:
        """Positions in ``labels``, with -1 where the action is missing."""
        codes, found = pd.factorize(self.raw(name))
        position = {label: i for i, label in enumerate(labels)}
        lookup = np.array([*(position.get(label, -2) for label in found), -1])
        self.refuse(name, lookup[codes] == -2, f"the actions are {list(labels)}. Correct it, or list it.")
        return np.asarray(lookup[codes])


def action_labels(column: "pd.Series[Any]", given: Sequence[Any] | None) -> tuple[tuple[Any, ...], bool]:
    """The actions in order, and whether that order means something (alphabetical order does not).

    A name for no treatment comes first, which settles the order of two actions.
    """
    if given is not None:
        if len(set(given)) != len(given):
            raise InputError(f"The list of actions, {list(given)}, names one twice. Name each once.")
        return tuple(np.asarray(given, dtype=object).tolist()), True
    found = [label.item() if isinstance(label, np.generic) else label for label in column.dropna().unique()]
    numeric = all(isinstance(label, int | float) for label in found)
    if len(found) > MAX_ACTIONS or (numeric and not np.isfinite(found).all()):
        raise InputError(
            f"Action column {column.name!r} has {len(found):,} distinct values; they must be finite, and at "
            f"most {MAX_ACTIONS}. Cut it into levels, or, to find types, pass continuous actions as a list."
        )
    if numeric:
        return tuple(int(label) if label == int(label) else label for label in sorted(found)), True
    for words in _NO_AND_YES:
        if {str(label).lower() for label in found} == set(words) and len(found) == 2:
            return tuple(sorted(found, key=lambda label: words[str(label).lower()])), True
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [label for label in column.cat.categories if label in found]
        if column.cat.ordered or levels != sorted(levels, key=str):
            return tuple(levels), True
    untreated = [label for label in found if str(label).lower() in NO_TREATMENT]
    labels = sorted(found, key=lambda label: (label not in untreated, str(label)))
    return tuple(labels), len(found) == 2 and len(untreated) == 1
