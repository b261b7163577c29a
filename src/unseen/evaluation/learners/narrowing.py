"""A state that is wide for its rows, narrowed to the columns and levels that matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import (
    WHOLE,
    Candidates,
    Column,
    has_many_levels,
    leading_components,
)
from unseen.evaluation.learners.encoding import ROWS_PER_CELL, ColumnLevels, Component, StateFeatures
from unseen.evaluation.learners.screening import BY_CHANCE, Screening
from unseen.evaluation.logs import subsample
from unseen.evaluation.mixture.views import NEXT

NEVER_WIDE = 20
"""So few features were chosen by hand, and a log too short for them is too short to choose among them."""
ROWS_PER_KEPT_FEATURE = 10
"""The usual least for a regression. Even features that matter are not kept beyond it."""
MOST_RESPONDERS = 8
"""Columns kept only because they show the action. The clearest few say nearly all that the rest would."""
MOST_NUMBERS, LEAST_ROWS, MOST_ROWS = 10_000_000, 5_000, 200_000
"""The search holds several copies of features × rows numbers, so a large log lends it random subjects."""
NAMES_SHOWN = 5
"""Of the columns that were set aside, in the sentence about them."""


@dataclass(frozen=True)
class SetAside:
    columns: tuple[str, ...]
    pooled: dict[str, int]
    """For each column that is read in part, how many of its levels count as one."""
    n_components: int
    """Principal components that stand in for the numeric columns."""
    p_value: float
    """Against all this, taken together, driving the outcomes while it drives or follows the action."""

    @property
    def may_bias(self) -> bool:
        return self.p_value < BY_CHANCE

    @property
    def sentence(self) -> str:
        names = ", ".join(f"'{name}'" for name in self.columns[:NAMES_SHOWN])
        if (more := len(self.columns) - NAMES_SHOWN) > 0:
            names += f" and {more:,} more"
        steps = [f"leave out {len(self.columns):,} column(s) ({names})"] if self.columns else []
        steps += [f"treat {count:,} levels of '{name}' as one" for name, count in self.pooled.items()]
        if self.n_components:
            steps.append(f"read {self.n_components} principal component(s) of the numeric columns")
        finding = (
            "Together, what was set aside is tied to both the action and the outcome, so the values may be "
            "biased. Summarise it in a few columns, or collect more rows."
            if self.may_bias
            else "What was set aside shows no tie to both the action and the outcome."
        )
        return (
            f"The state is wide for its rows, so the models {' and '.join(steps)}. "
            f"Policies still read every column. {finding}"
        )


class Narrowed(NamedTuple):
    state: StateFeatures
    unread: frozenset[str]
    """Names that the outcome view must leave out."""
    set_aside: SetAside | None


def narrow(log: FollowedLog, state: StateFeatures) -> Narrowed:
    """A design is wide beyond √rows features, where the error of fitting them all rivals a standard error."""
    room = max(NEVER_WIDE, int(np.sqrt(len(log))))
    if state.n_linear <= room or (state.cells and len(state.cells) * ROWS_PER_CELL <= len(log)):
        return Narrowed(state, frozenset(), None)
    columns = [column for column in (*state.continuous, *state.discrete) if isinstance(column, ColumnLevels)]
    part = subsample(log, int(np.clip(MOST_NUMBERS // state.n_linear, LEAST_ROWS, MOST_ROWS)))[0]
    screening = _screen(part, columns, room, max(room, len(log) // ROWS_PER_KEPT_FEATURE))
    candidates = screening.candidates
    kept = list(_kept_columns(candidates, screening.kept))
    read = {column.name: column for column in kept if isinstance(column, ColumnLevels)}
    unread = frozenset(NEXT + column.name for column in columns) - _most_telling(screening, room)
    if list(read.values()) == columns:
        return Narrowed(state, unread, None)
    set_aside = SetAside(
        tuple(column.name for column in columns if column.name not in read),
        {
            column.name: _width(column) - _width(read[column.name]) + 1
            for column in columns
            if column.name in read and read[column.name].pools_others
        },
        len(kept) - len(read),
        screening.p_of_no_bias(_rest(screening)),
    )
    # No table of cells: only a design can also hold a policy that reads what was set aside.
    discrete = tuple(column for column in read.values() if column.levels)
    continuous = tuple(column for column in kept if isinstance(column, Component) or not column.levels)
    return Narrowed(StateFeatures(continuous, discrete, ()), unread, set_aside)


def _screen(log: FollowedLog, columns: list[ColumnLevels], room: int, most: int) -> Screening:
    """``room`` is for features that may matter, and ``most`` for those that are seen to."""
    safe = _narrowest(columns, room)
    numeric = [c.name for c, stays in zip(columns, safe, strict=True) if not stays and _is_numeric(log, c)]
    components = leading_components(log.state[numeric], room) if numeric else []
    candidates = Candidates.of(log, [*columns, *components])
    screening = Screening(log, candidates)
    screening.keep(np.isin(candidates.column, np.flatnonzero(safe)) & candidates.is_linear)
    screening.keep_direct_predictors(most)
    fresh = [i for i, column in enumerate(columns) if column.name not in log.record_derived]
    screening.keep_responders(np.isin(candidates.column, fresh), MOST_RESPONDERS)
    screening.keep_earlier_causes(min(most, int(screening.kept.sum()) + room))
    # Ties too weak to show singly: each column of many levels is one group, and all other columns another.
    groups = np.where(candidates.level == WHOLE, WHOLE, candidates.column)
    for group in np.unique(groups[_rest(screening)]):
        members = _rest(screening) & (groups == group)
        fits = ((screening.kept | members) & candidates.is_linear).sum() <= most
        if fits and screening.p_of_no_use(members) < BY_CHANCE:
            screening.keep(members)
    return screening


def _width(column: ColumnLevels) -> int:
    return len(column.levels) - 1 if column.levels else 1 + column.has_missing


def _is_numeric(log: FollowedLog, column: ColumnLevels) -> bool:
    return log.state[column.name].dtype != "category"


def _narrowest(columns: list[ColumnLevels], room: int) -> Flags:
    """The columns up to the greatest width at which all of them fit. They are not why the state is wide."""
    widths = np.array([_width(column) for column in columns])
    fitting = [width for width in np.unique(widths) if widths[widths <= width].sum() < room]
    return np.asarray(widths <= max(fitting, default=0))


def _rest(screening: Screening) -> Flags:
    """The features of the user's columns that are not kept."""
    candidates = screening.candidates
    own = np.array([isinstance(column, ColumnLevels) for column in candidates.columns])
    return np.asarray(~screening.kept & candidates.is_linear & own[candidates.column])


def _kept_columns(candidates: Candidates, kept: Flags) -> Iterator[Column]:
    for position in np.unique(candidates.column[kept]):
        column, chosen = (
            candidates.columns[position],
            candidates.level[kept & (candidates.column == position)],
        )
        if isinstance(column, ColumnLevels) and column.levels and has_many_levels(column):
            others = np.setdiff1d(np.arange(len(column.levels)), chosen)
            if len(others) > 1:
                levels = tuple(column.levels[level] for level in (others[0], *chosen))
                column = replace(column, levels=levels, pools_others=True)
        yield column


def _most_telling(screening: Screening, count: int) -> set[str]:
    """The next values of up to ``count`` kept columns: those that show the action best."""
    candidates = screening.candidates
    ranked = np.argsort(-screening.responses(), kind="stable")
    columns = [
        candidates.columns[i] for i in dict.fromkeys(candidates.column[ranked[screening.kept[ranked]]])
    ]
    return set([NEXT + column.name for column in columns if isinstance(column, ColumnLevels)][:count])
