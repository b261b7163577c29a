"""Columns in any units, continuous or discrete and with gaps, as numbers of order one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, suggest

MAX_LEVELS = 32
"""A discrete column keeps its commonest levels, and pools the rest into one."""
MAX_GRADES = 10
"""Numbers with at most this many values are grades. No bell curve describes a score that mostly stays put."""
MIN_ROWS_PER_GRADE = 10
"""A measurement in a tiny log has few values too."""
LINEAR_RANGE = 4.0
"""Beyond this many standard deviations the scale turns logarithmic, so one typing error cannot rule a fit."""


def _label(level: Any) -> Any:
    """A level as something that JSON can hold: an interval or a date becomes its text."""
    plain = level.item() if isinstance(level, np.number | np.bool_) else level
    return plain if isinstance(plain, str | int | float) else str(plain)


def graded_columns(frame: pd.DataFrame) -> tuple[str, ...]:
    """The numeric columns with a few values, more than two, that recur."""
    numeric = frame.select_dtypes("number")
    n_values = numeric.nunique()
    is_graded = n_values.between(3, MAX_GRADES) & (numeric.count() >= MIN_ROWS_PER_GRADE * n_values)
    return tuple(numeric.columns[is_graded])


@dataclass(frozen=True, eq=False)
class Columns:
    """What was learned about some columns. Their *values* are standard scores, level positions or NaN."""

    names: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]
    """Per column; empty for a continuous one. A last level of None pools the rare ones."""
    centre: Floats
    scale: Floats
    gappy: Flags
    """Whether the column had missing values, and so has a flag among the features."""
    graded: tuple[str, ...] = ()
    """Numeric columns that are read as discrete. A new value counts as the nearest grade."""

    @classmethod
    def learn(cls, frame: pd.DataFrame, gappy: Flags | None = None, graded: tuple[str, ...] = ()) -> Self:
        """Categorical and ``graded`` columns are discrete, and so are numeric ones with only two values."""
        levels, centre, scale = [], np.zeros(frame.shape[1]), np.ones(frame.shape[1])
        for j, (name, column) in enumerate(frame.items()):
            known = column.dropna()
            if isinstance(column.dtype, pd.CategoricalDtype) or known.nunique() == 2 or name in graded:
                counts = known.value_counts()
                common = [_label(level) for level in counts.index[counts > 0]] or [None]
                levels.append(tuple(common if len(common) <= MAX_LEVELS else [*common[:MAX_LEVELS], None]))
                continue
            levels.append(())
            if known.nunique() > 1:
                trimmed = known.clip(known.quantile(0.01, "higher"), known.quantile(0.99, "lower"))
                centre[j], scale[j] = trimmed.mean(), (trimmed if trimmed.nunique() > 1 else known).std()
            else:
                scale[j] = np.inf  # nothing was learned about it, so new values must change nothing
        flags = frame.isna().any().to_numpy(dtype=bool) if gappy is None else gappy
        flags = flags & frame.notna().any().to_numpy()
        return cls(tuple(frame.columns), tuple(levels), centre, scale, flags, graded)

    @cached_property
    def n_levels(self) -> Ints:
        return np.array([len(levels) for levels in self.levels], dtype=np.int64)

    @property
    def n_features(self) -> int:
        return int(np.where(self.n_levels > 0, self.n_levels - 1, 1).sum())

    def values(self, frame: pd.DataFrame) -> Floats:
        """The values of this object's columns in ``frame``, which may hold others too."""
        cells = np.empty((len(frame), len(self.names)))
        for j, name in enumerate(self.names):
            if name not in frame:
                raise InputError(
                    f"The types were fitted with column {name!r}, which this log lacks. "
                    f"{suggest(name, frame)}"
                )
            column = frame[name]
            if self.levels[j]:
                codes, found = pd.factorize(column)
                cells[:, j] = np.array([*(self._position(j, level) for level in found), np.nan])[codes]
            elif isinstance(column.dtype, pd.CategoricalDtype):
                raise InputError(f"Column {name!r} was numeric when the types were fitted. Make it so here.")
            else:
                cells[:, j] = column.to_numpy(dtype=float)
        return self._standardise(cells)

    def row(self, cells: Sequence[Any]) -> Floats:
        """The values of one row, given in the order of ``names``. Far cheaper than a frame."""
        if len(cells) != len(self.names):
            raise InputError(f"Expected one value for each of {list(self.names)}, and got {len(cells)}.")
        try:
            numbers = [self._position(j, cell) if self.levels[j] else cell for j, cell in enumerate(cells)]
            row = np.array([numbers], dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"The values for {list(self.names)} must be numbers where they were so before."
            ) from None
        if np.isinf(row).any():
            raise InputError(f"A value for {list(self.names)} is infinite. Give NaN for a missing one.")
        return self._standardise(row)

    def features(self, values: Floats) -> Floats:
        """Scores with zero for a gap, then an indicator for each level but the commonest."""
        scores = np.nan_to_num(values[:, self.n_levels == 0])
        columns, positions = self._indicators
        return np.hstack([scores, values[:, columns] == positions])

    @cached_property
    def _indicators(self) -> tuple[Ints, Ints]:
        pairs = [(j, level) for j, count in enumerate(self.n_levels) for level in range(1, count)]
        columns, positions = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return columns, positions

    def _position(self, j: int, level: Any) -> float:
        if pd.isna(level):
            return np.nan
        if self.names[j] in self.graded and isinstance(_label(level), int | float) and np.isfinite(level):
            return int(np.abs(np.array(self.levels[j]) - level).argmin())
        for candidate in (_label(level), None):
            if candidate in self.levels[j]:
                return self.levels[j].index(candidate)
        message = (
            f"Column {self.names[j]!r} has a level that the types were not fitted on. It counts as missing."
        )
        warnings.warn(message, stacklevel=2)
        return np.nan

    def _standardise(self, cells: Floats) -> Floats:
        scores = (cells - self.centre) / self.scale
        inside = scores.clip(-LINEAR_RANGE, LINEAR_RANGE)
        squashed = inside + np.sign(scores) * np.log1p(np.abs(scores - inside))
        return np.where(self.n_levels == 0, squashed, cells)
