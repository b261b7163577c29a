"""A wide state as features that can be kept one by one, and what they are asked to predict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import FEW_VALUES, TERM_LIMIT, ColumnLevels, Component, numbers_of
from unseen.evaluation.logs import recorded, rewards
from unseen.evaluation.numerics import NO_SPREAD, centre_and_scale, one_hot

Column: TypeAlias = ColumnLevels | Component

WHOLE, SQUARE = -1, -2
"""In place of a level: a feature that is kept with the rest of its column, and a column's square."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Standardised features. A column of many levels may be kept in part, and any other only whole."""

    columns: Sequence[Column]
    column: Ints
    """Per feature, a position in ``columns``."""
    level: Ints
    """Per feature, a position in its column's levels, or `WHOLE` or `SQUARE`."""
    now: Floats
    """With zero where a value is missing."""
    following: Floats
    """The same features of the next state, and NaN where there is none."""

    @classmethod
    def of(cls, log: FollowedLog, columns: Sequence[Column]) -> "Candidates":
        owners, levels, now, following = [], [], [], []
        plain = [column for column in columns if isinstance(column, ColumnLevels) and not column.levels]
        both = zip(numbers_of(plain, log.state), numbers_of(plain, log.next_state), strict=True)
        numbers = dict(zip((column.name for column in plain), both, strict=True))
        for position, column in enumerate(columns):
            for level, before, after in _features(log, column, numbers.get(column.name)):
                centre, scale = centre_and_scale(before)
                owners.append(position)
                levels.append(level)
                now.append(np.nan_to_num((before - centre) / scale))
                following.append(np.where(log.terminal, np.nan, (after - centre) / scale))
        now_and_next = (np.array(rows).reshape(-1, len(log)) for rows in (now, following))
        return cls(columns, np.array(owners, dtype=int), np.array(levels, dtype=int), *now_and_next)

    def news(self, features: Flags | slice) -> Floats:
        """What each feature's own present value leaves of its next one; zero where that is missing."""
        following = self.following[features]
        present = ~np.isnan(following)
        counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
        sides = (np.where(present, side, 0.0) for side in (self.now[features], following))
        before, after = ((side - side.sum(axis=1, keepdims=True) / counts) * present for side in sides)
        slopes = (before * after).sum(axis=1) / ((before**2).sum(axis=1) + NO_SPREAD)
        return np.asarray(after - slopes[:, None] * before)

    @property
    def is_linear(self) -> Flags:
        return np.asarray(self.level != SQUARE)

    def kept_with(self, feature: int) -> Flags:
        flags: Flags = (self.column == self.column[feature]) & (self.level == WHOLE)
        flags[feature] = True
        return flags


def has_many_levels(column: Column) -> bool:
    return isinstance(column, ColumnLevels) and len(column.levels or ()) > FEW_VALUES + column.has_missing


def _features(
    log: FollowedLog, column: Column, numbers: tuple[Floats, Floats] | None
) -> Iterator[tuple[int, Floats, Floats]]:
    states = (log.state, log.next_state)
    if isinstance(column, ColumnLevels) and column.levels:
        before, after = (column.codes(frame[column.name]) for frame in states)
        if has_many_levels(column):  # a level with one row can predict no other row
            levels = [(level, level) for level in np.flatnonzero(np.bincount(before) > 1).tolist()]
        else:
            levels = [(WHOLE, level) for level in range(1, len(column.levels))]
        yield from ((label, 1.0 * (before == level), 1.0 * (after == level)) for label, level in levels)
        return
    now, following = numbers or (column.numbers(frame) for frame in states)
    yield WHOLE, now, following
    if column.has_missing:
        yield WHOLE, 1.0 * np.isnan(now), 1.0 * np.isnan(following)
    centre, scale = centre_and_scale(now)
    now, following = (np.clip((x - centre) / scale, -TERM_LIMIT, TERM_LIMIT) for x in (now, following))
    yield SQUARE, now**2, following**2


def record_targets(log: FollowedLog) -> Floats:
    return _standardised(one_hot(recorded(log), log.n_actions)[1:])


def outcome_targets(log: FollowedLog) -> Floats:
    """The reward, whether the episode ended, and what the end was worth."""
    return _standardised(np.array([rewards(log), log.terminal, log.terminal_reward], dtype=float))


def trace_targets(log: FollowedLog) -> Floats:
    """The proxies and the second record, with NaN where they are missing."""
    traces: list[Floats] = [np.empty((0, len(log)))]
    if log.second_record is not None:
        traces.append(_indicators(log.second_record, log.n_actions))
    for _, proxy in log.proxies.items():
        if isinstance(proxy.dtype, pd.CategoricalDtype):
            traces.append(_indicators(proxy.cat.codes.to_numpy(), min(len(proxy.cat.categories), FEW_VALUES)))
        else:
            traces.append(proxy.to_numpy(dtype=float)[None])
    return _standardised(np.vstack(traces))


def _indicators(codes: Ints, count: int) -> Floats:
    return np.where(codes < 0, np.nan, one_hot(codes, count)[1:])


def _standardised(targets: Floats) -> Floats:
    for row in targets:
        centre, scale = centre_and_scale(row)
        row[:] = (row - centre) / scale
    return targets


def leading_components(states: pd.DataFrame, columns: Sequence[ColumnLevels], most: int) -> list[Component]:
    """Of these numeric columns, largest first."""
    values = numbers_of(columns, states)
    centres, scales = np.array([centre_and_scale(row) for row in values]).reshape(-1, 2).T
    directions = _above_noise(np.nan_to_num((values - centres[:, None]) / scales[:, None]))[0]
    return [
        Component(f"component {i + 1}", tuple(columns), centres, direction / scales)
        for i, direction in enumerate(directions[:most])
    ]


def flattened(features: Floats) -> Floats:
    """Standardised features, with each leading component shrunk to the size of noise, to drown no other."""
    directions, excess = _above_noise(features)
    return np.asarray(features - (directions.T * (1 - 1 / np.sqrt(excess))) @ (directions @ features))


def _above_noise(features: Floats) -> tuple[Floats, Floats]:
    """Directions, and their variance over the largest that independent features give (Marchenko–Pastur)."""
    count, n_rows = features.shape
    if count <= n_rows:
        squares, directions = np.linalg.eigh(features @ features.T)
    else:
        squares, scores = np.linalg.eigh(features.T @ features)
        directions = features @ scores
    excess = squares / (np.sqrt(count) + np.sqrt(n_rows)) ** 2
    leading = np.flatnonzero(excess > 1)[::-1]
    return (directions[:, leading] / np.linalg.norm(directions[:, leading], axis=0)).T, excess[leading]
