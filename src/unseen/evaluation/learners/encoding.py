"""States as numbers: standardised columns, indicators, and a few selected non-linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.scaling import Scale
from unseen.evaluation.numerics import centre_and_scale

FEW_VALUES = 6
"""A number with at most this many values is a grade, such as one organ's score, and gets a level for each."""
GLANCE_ROWS = 200
"""Enough to see that most continuous columns have many values, without counting them all."""
MOST_CELLS, ROWS_PER_CELL = 200, 20
"""A discrete state is a table, with a parameter for each cell, while the cells are few and well filled."""
KEY_BITS = 60
"""A combination of levels must fit into one 64-bit integer."""
REACH = 1.5
"""How many standard deviations beyond the training range a model may extrapolate."""
AT_THE_LIMIT = 0.99
"""Of `REACH`: a value that was clipped stands at the limit, but for rounding."""
TERM_LIMIT = 6
"""In standard deviations. Powers and products stop growing there, so that an outlier cannot decide them."""
BUMP_SHARPNESS = 0.7
"""A bump falls to half at one standard deviation, where the next one has its peak."""
BUMP_HEIGHT, CUBE_DIVISOR = 2, 3
"""Bring these terms to about a standardised column's spread, so that one penalty suits all."""


@dataclass(frozen=True)
class ColumnLevels:
    """A column's vocabulary: its levels, commonest first and None for missing, or none if continuous."""

    name: str
    levels: tuple[Any, ...] | None
    has_missing: bool
    pools_others: bool = False
    """Whether the first level stands for all that are not listed."""
    scale: Scale = field(default_factory=Scale)
    """Of a continuous column."""

    @classmethod
    def describe(cls, name: str, *parts: "pd.Series[Any]") -> "ColumnLevels | None":
        """None for a constant column. A numeric column with very few values is taken as discrete."""
        has_missing = any(part.hasnans for part in parts)
        numeric = not isinstance(parts[0].dtype, pd.CategoricalDtype)
        if numeric and len(np.unique(parts[0].to_numpy()[:GLANCE_ROWS])) > FEW_VALUES + 1:
            return cls(name, None, has_missing)
        values = pd.concat(parts, ignore_index=True)
        counts = values.value_counts(sort=False)
        counts = counts[counts > 0].sort_index().sort_values(ascending=False, kind="stable")
        if numeric and len(counts) > FEW_VALUES:
            return cls(name, None, has_missing)
        levels = (*counts.index.tolist(), *([None] * has_missing))
        return cls(name, levels, has_missing) if len(levels) > 1 else None

    def codes(self, values: "pd.Series[Any]") -> Ints:
        """Positions in ``levels``; -1 for a level that the log never had."""
        position = {level: i for i, level in enumerate(self.levels or ())}
        if isinstance(array := values.array, pd.Categorical):
            codes, found = array.codes, array.categories
        else:
            codes, found = pd.factorize(values.to_numpy())  # type: ignore[assignment]
        other = 0 if self.pools_others else -1
        return np.array([position.get(level, other) for level in (*found.tolist(), None)]).take(codes)

    def numbers(self, states: pd.DataFrame) -> Floats:
        return self.scale(states[self.name].to_numpy(dtype=float))


@dataclass(frozen=True, eq=False)
class Component:
    """A principal component of many numeric columns. It enters a design as one continuous column."""

    name: str
    columns: tuple[ColumnLevels, ...]
    centres: Floats
    """The columns' means, which also fill missing values."""
    weights: Floats
    has_missing: bool = False

    def numbers(self, states: pd.DataFrame) -> Floats:
        deviations = numbers_of(self.columns, states).T - self.centres
        return np.asarray(np.where(np.isnan(deviations), 0.0, deviations) @ self.weights)


def numbers_of(columns: Sequence[ColumnLevels], states: pd.DataFrame) -> Floats:
    """`ColumnLevels.numbers` for many columns at once."""
    values = np.ascontiguousarray(states[[column.name for column in columns]].to_numpy(dtype=float).T)
    low, high = np.array([(own.scale.low, own.scale.high) for own in columns]).reshape(-1, 2).T[..., None]
    values = np.where((values < low) | (values > high), np.nan, values)
    for row, column in zip(values, columns, strict=True):
        if column.scale.knots:
            row[:] = column.scale(row)
    return values


def cell_keys(columns: Sequence[ColumnLevels], values: Sequence["pd.Series[Any]"]) -> Ints:
    """One whole number for each combination of levels."""
    keys = np.zeros(len(values[0]), dtype=np.int64)
    for column, series in zip(columns, values, strict=True):
        keys = keys * (len(column.levels or ()) + 1) + column.codes(series) + 1
    return keys


def commonest_first(keys: Ints) -> tuple[Ints, Ints]:
    found, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return found[order], counts[order]


def cell_codes(keys: Ints, cells: Sequence[int]) -> Ints:
    """Positions in ``cells``; -1 for any other key."""
    if not len(known := np.asarray(cells, dtype=np.int64)):
        return np.full(len(keys), -1)
    order = np.argsort(known)
    nearest = order.take(np.searchsorted(known[order], keys), mode="clip")
    return np.where(known[nearest] == keys, nearest, -1)


@dataclass(frozen=True)
class Term:
    """A non-linear feature of the linear design x: x[i]·x[j], x[i]³, or a kink or bump in x[i] at j."""

    kind: str
    i: int
    j: int

    def __call__(self, design: Floats) -> Floats:
        first = np.clip(design[self.i], -TERM_LIMIT, TERM_LIMIT)
        if self.kind == "product":
            return np.asarray(first * np.clip(design[self.j], -TERM_LIMIT, TERM_LIMIT))
        if self.kind == "bump":
            return np.asarray(BUMP_HEIGHT * np.exp(-BUMP_SHARPNESS * (first - self.j) ** 2))
        return np.asarray(
            first * first * first / CUBE_DIVISOR if self.kind == "cube" else np.abs(first - self.j)
        )


@dataclass(frozen=True)
class StateFeatures:
    """Which features a state has. `StateEncoder` turns them into numbers."""

    continuous: tuple[ColumnLevels | Component, ...]
    discrete: tuple[ColumnLevels, ...]
    cells: tuple[int, ...]
    """When the state is a small table, its cells: each then has a parameter of its own."""
    terms: tuple[Term, ...] = ()

    @classmethod
    def describe(cls, log: FollowedLog) -> "StateFeatures":
        live = ~log.terminal
        columns = [
            column
            for name in log.state.columns
            if (column := ColumnLevels.describe(name, log.state[name], log.next_state[name][live]))
        ]
        discrete = tuple(column for column in columns if column.levels)
        cells: tuple[int, ...] = ()
        bits = sum(np.log2(len(column.levels or ()) + 1) for column in discrete)
        if discrete and len(discrete) == len(columns) and bits < KEY_BITS:
            keys = [cell_keys(discrete, [s[c.name] for c in discrete]) for s in (log.state, log.next_state)]
            found = commonest_first(np.concatenate([keys[0], keys[1][live]]))[0]
            if len(discrete) == 1 or len(found) <= min(MOST_CELLS, len(log) / ROWS_PER_CELL):
                cells = tuple(found.tolist())
        return cls(tuple(column for column in columns if not column.levels), discrete, cells)

    @property
    def columns(self) -> list[ColumnLevels]:
        """Those of the log, without principal components."""
        return [column for column in (*self.continuous, *self.discrete) if isinstance(column, ColumnLevels)]

    def is_far(self, states: pd.DataFrame) -> Flags:
        """Per state, whether it has a value beyond its column's fences."""
        far = np.zeros(len(states), dtype=bool)
        for column in self.columns:
            if not column.levels:
                far |= column.scale.is_far(states[column.name].to_numpy(dtype=float))
        return far

    @property
    def n_linear(self) -> int:
        if self.cells:
            return len(self.cells)
        indicators = sum(len(column.levels or ()) - 1 for column in self.discrete)
        return 1 + sum(1 + column.has_missing for column in self.continuous) + indicators

    @property
    def size(self) -> int:
        return self.n_linear + len(self.terms)


@dataclass(frozen=True, eq=False)
class StateEncoder:
    """A `StateFeatures` with the means and scales of the training rows, which also fill missing values."""

    features: StateFeatures
    centre: Floats
    scale: Floats
    limits: Floats
    """Per column, the standardised training range, widened by `REACH`. No model extrapolates beyond it."""

    @classmethod
    def fit(cls, features: StateFeatures, states: pd.DataFrame) -> "StateEncoder":
        centre, scale = np.zeros(len(features.continuous)), np.ones(len(features.continuous))
        limits = np.zeros((len(centre), 2))
        for i, column in enumerate(features.continuous):
            values = column.numbers(states)
            centre[i], scale[i] = centre_and_scale(values)
            ends = [extreme.reduce(values, initial=centre[i]) for extreme in (np.fmin, np.fmax)]
            limits[i] = (ends - centre[i]) / scale[i] + (-REACH, REACH)
        return cls(features, centre, scale, limits)

    def cells(self, states: pd.DataFrame) -> Ints:
        columns = self.features.discrete
        return cell_codes(
            cell_keys(columns, [states[column.name] for column in columns]), self.features.cells
        )

    def design(self, states: pd.DataFrame, spare: int = 0, dtype: type = np.float64) -> Floats:
        """Rows: intercept, continuous columns, indicators, terms, then ``spare`` rows left to the caller."""
        features = self.features
        design: Floats = np.empty((features.size + spare, len(states)), dtype=dtype)
        design[0] = 1
        if features.cells:
            design[1 : features.size] = self.cells(states) == np.arange(1, features.size)[:, None]
            return design
        at = 1 + len(features.continuous)
        for i, column in enumerate(features.continuous):
            values = column.numbers(states) - self.centre[i]
            values *= 1 / self.scale[i]
            missing = np.isnan(values)
            values[missing] = 0
            values.clip(*self.limits[i], out=design[1 + i])
            if column.has_missing:
                design[at], at = missing, at + 1
        for column in features.discrete:
            count = len(column.levels or ()) - 1
            design[at : at + count] = column.codes(states[column.name]) == np.arange(1, count + 1)[:, None]
            at += count
        for i, term in enumerate(features.terms):
            design[at + i] = term(design)
        return design

    def seen_range(self, training: Floats, counted: Flags) -> tuple[Floats, Floats]:
        """Per linear feature of a training design, the limits beyond which a value is new to the models.

        That is a level which no training row has, or a value far outside the training range.
        """
        linear = training[1 : self.features.n_linear]
        margin = AT_THE_LIMIT * REACH * (np.arange(len(linear)) < len(self.features.continuous))
        low, high = (
            linear.min(axis=1, where=counted, initial=np.inf),
            linear.max(axis=1, where=counted, initial=-np.inf),
        )
        return low - margin, high + margin


@dataclass(frozen=True, eq=False)
class PlainEncoder:
    """What a user's learner is given: every column and level, standardised, and nothing else done to it."""

    encoder: StateEncoder
    centre: Floats
    scale: Floats

    @classmethod
    def fit(cls, described: StateFeatures, states: pd.DataFrame) -> "PlainEncoder":
        """``described`` comes from `StateFeatures.describe`."""
        encoder = StateEncoder.fit(replace(described, cells=()), states)
        encoder = replace(encoder, limits=np.broadcast_to([-np.inf, np.inf], encoder.limits.shape))
        centre, scale = np.array([(0.0, 1.0), *map(centre_and_scale, encoder.design(states)[1:])]).T
        return cls(encoder, centre[:, None], scale[:, None])

    def design(self, states: pd.DataFrame) -> Floats:
        """With the intercept first."""
        return (self.encoder.design(states) - self.centre) / self.scale
