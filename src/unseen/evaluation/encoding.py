"""States as numbers: standardised columns, indicators, and a few selected non-linear terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.transitions import Transitions

FEW_VALUES = 6
MOST_CELLS = 200
REACH = 1.5


@dataclass(frozen=True)
class Column:
    """A column's vocabulary: its levels, commonest first and None for missing, or none if continuous."""

    name: str
    levels: tuple[Any, ...] | None
    has_missing: bool

    @classmethod
    def describe(cls, name: str, *parts: "pd.Series[Any]") -> "Column | None":
        """None for a constant column. A numeric column with very few values is taken as discrete."""
        has_missing = any(part.hasnans for part in parts)
        numeric = not isinstance(parts[0].dtype, pd.CategoricalDtype)
        if numeric and len(np.unique(parts[0].to_numpy()[:200])) > FEW_VALUES + 1:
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
        return np.array([position.get(level, -1) for level in (*found.tolist(), None)]).take(codes)


def cell_keys(columns: Sequence[Column], values: Sequence["pd.Series[Any]"]) -> Ints:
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
        first = np.clip(design[self.i], -6, 6)
        if self.kind == "product":
            return np.asarray(first * np.clip(design[self.j], -6, 6))
        if self.kind == "bump":
            return np.asarray(2 * np.exp(-0.7 * (first - self.j) ** 2))
        return np.asarray(first * first * first / 3 if self.kind == "cube" else np.abs(first - self.j))


@dataclass(frozen=True)
class StateForm:
    """Which features a state has. It holds no fitted number."""

    continuous: tuple[Column, ...]
    discrete: tuple[Column, ...]
    cells: tuple[int, ...]
    """When the state is a small table, its cells: each then has a parameter of its own."""
    terms: tuple[Term, ...] = ()

    @classmethod
    def describe(cls, log: Transitions) -> "StateForm":
        live = ~log.terminal
        columns = [
            column
            for name in log.state.columns
            if (column := Column.describe(name, log.state[name], log.next_state[name][live]))
        ]
        discrete = tuple(column for column in columns if column.levels)
        cells: tuple[int, ...] = ()
        if (
            discrete
            and len(discrete) == len(columns)
            and sum(np.log2(len(c.levels or ()) + 1) for c in discrete) < 60
        ):
            keys = [cell_keys(discrete, [s[c.name] for c in discrete]) for s in (log.state, log.next_state)]
            found = commonest_first(np.concatenate([keys[0], keys[1][live]]))[0]
            if len(discrete) == 1 or len(found) <= min(MOST_CELLS, len(log) / 20):
                cells = tuple(found.tolist())
        return cls(tuple(column for column in columns if not column.levels), discrete, cells)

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
class Encoder:
    """A `StateForm` with the means and scales of the training rows, which also fill missing values."""

    form: StateForm
    centre: Floats
    scale: Floats
    limits: Floats
    """Per column, the standardised training range, widened by `REACH`. No model extrapolates beyond it."""

    @classmethod
    def fit(cls, form: StateForm, states: pd.DataFrame) -> "Encoder":
        centre, scale = np.zeros(len(form.continuous)), np.ones(len(form.continuous))
        limits = np.zeros((len(centre), 2))
        for i, column in enumerate(form.continuous):
            values = states[column.name].to_numpy()
            centre[i], scale[i] = centre_and_scale(values)
            ends = [extreme.reduce(values, initial=centre[i]) for extreme in (np.fmin, np.fmax)]
            limits[i] = (ends - centre[i]) / scale[i] + (-REACH, REACH)
        return cls(form, centre, scale, limits)

    def cells(self, states: pd.DataFrame) -> Ints:
        columns = self.form.discrete
        return cell_codes(cell_keys(columns, [states[column.name] for column in columns]), self.form.cells)

    def design(self, states: pd.DataFrame, spare: int = 0, dtype: type = np.float64) -> Floats:
        """Rows: intercept, continuous columns, indicators, terms, then ``spare`` rows left to the caller."""
        form = self.form
        design: Floats = np.empty((form.size + spare, len(states)), dtype=dtype)
        design[0] = 1
        if form.cells:
            design[1 : form.size] = self.cells(states) == np.arange(1, form.size)[:, None]
            return design
        at = 1 + len(form.continuous)
        for i, column in enumerate(form.continuous):
            values = states[column.name].to_numpy(dtype=float) - self.centre[i]
            values *= 1 / self.scale[i]
            missing = np.isnan(values)
            values[missing] = 0
            values.clip(*self.limits[i], out=design[1 + i])
            if column.has_missing:
                design[at], at = missing, at + 1
        for column in form.discrete:
            count = len(column.levels or ()) - 1
            design[at : at + count] = column.codes(states[column.name]) == np.arange(1, count + 1)[:, None]
            at += count
        for i, term in enumerate(form.terms):
            design[at + i] = term(design)
        return design

    def novel(self, design: Floats, training: Floats) -> Flags:
        """Flag states with a level that no training row has, or a value far outside the training range."""
        flags = np.zeros(design.shape[1], dtype=bool)
        for i in range(1, self.form.n_linear):
            margin = 0.99 * REACH if i <= len(self.form.continuous) else 0.0
            flags |= (design[i] > training[i].max() + margin) | (design[i] < training[i].min() - margin)
        return flags


def centre_and_scale(values: Floats) -> tuple[float, float]:
    """Mean and standard deviation of the values present; a scale of one where there is no spread."""
    present = values[~missing] if (missing := np.isnan(values)).any() else values
    if not len(present):
        return 0.0, 1.0
    deviations = present - (centre := float(present.mean()))
    spread = float(np.sqrt(deviations @ deviations / len(present)))
    return centre, spread if spread > 1e-12 * abs(centre) else 1.0
