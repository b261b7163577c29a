"""The two views of the hidden action that stand beside the record.

The *outcome* is the next state and how the step ended. The *trace* is the reward. When the log has proxies,
they are the trace, and the reward joins the outcome. Each view is one joint category and one Gaussian vector
given that category, so its own columns may depend on each other freely.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import ColumnLevels, cell_codes, cell_keys
from unseen.evaluation.learners.scaling import Scale
from unseen.evaluation.logs import rewards, uses_proxies
from unseen.evaluation.numerics import centre_and_scale, one_hot

NEXT, PROXY, REWARD, END = "next ", "proxy ", "reward", "end"

MOST_PROXY_LEVELS = 12
"""Of a categorical proxy. Rarer ones count as its commonest."""
RARE_REPEATS = 0.02
"""A column that repeats itself less often than this is not being carried forward."""
RESTING_SHARE = 0.25
"""A value that holds this much of a column is its resting level, such as a drug that stays at zero."""
SAME_MOVE = 1.001
"""Changes within this ratio of the smallest are the same one, but for rounding."""


def view_names(log: FollowedLog) -> tuple[list[str], list[str]]:
    """Everything that could be in the outcome and in the trace."""
    outcome = [END, *(NEXT + str(name) for name in log.state if name not in log.derived)]
    if uses_proxies(log):
        return [*outcome, REWARD], [PROXY + str(name) for name in log.proxies]
    return outcome, [REWARD]


def view_values(log: FollowedLog, name: str) -> "pd.Series[Any]":
    if name == END:
        return pd.Series(np.where(log.terminal & ~log.cut_short, log.terminal_reward, np.nan), copy=False)
    if name == REWARD:
        # In the outcome, the end category speaks for a terminal step. A final outcome is no step's reward.
        is_apart = log.closes & (uses_proxies(log) or log.outcome is not None) & ~log.closes.all()
        return pd.Series(np.where(is_apart | ~log.has_reward, np.nan, rewards(log)), copy=False)
    frame, prefix = (log.next_state, NEXT) if name.startswith(NEXT) else (log.proxies, PROXY)
    return frame[name.removeprefix(prefix)]


def view_columns(log: FollowedLog) -> Floats:
    """The further views of the action, as numbers: a second record, then the proxies."""
    return np.vstack([second_record_columns(log), proxy_columns(log)])


def second_record_columns(log: FollowedLog) -> Floats:
    """(actions − 1, rows), missing where the second record is. No rows if the log has none."""
    if log.second_record is None or (log.second_record < 0).all():
        return np.empty((0, len(log)))
    return np.where(log.second_record < 0, np.nan, one_hot(log.second_record, log.n_actions)[1:])


def proxy_columns(log: FollowedLog) -> Floats:
    """Standardised values, or indicators of levels, with missing ones left so."""
    columns = [np.empty((0, len(log)))]
    for name, values in log.proxies.items():
        if (column := ColumnLevels.describe(str(name), values.dropna())) is None:
            continue
        if column.levels is None:
            centre, scale = centre_and_scale(values.to_numpy())
            columns.append((values.to_numpy()[None] - centre) / scale)
        else:
            levels = one_hot(column.codes(values), min(len(column.levels), MOST_PROXY_LEVELS))[1:]
            columns.append(np.where(values.isna(), np.nan, levels))
    return np.vstack(columns)


def carried_forward(log: FollowedLog, name: str) -> tuple[Flags, float]:
    """Where a numeric column repeats its last value, and the share of repeats beyond what chance gives."""
    values = view_values(log, name).to_numpy()
    if name.startswith(NEXT):
        change = values - log.state[name.removeprefix(NEXT)].to_numpy()
    else:
        change = np.append(np.nan, np.where(np.diff(log.episode) == 0, np.diff(values), np.nan))
    repeated, compared = change == 0, int(np.isfinite(change).sum())
    if repeated.sum() < RARE_REPEATS * compared + 1:
        return repeated, 0.0
    if (resting := values == np.nanmedian(values)).mean() > RESTING_SHARE:
        repeated &= ~resting
    moves = np.abs(change[np.abs(change) > 0])
    # A coarse scale repeats by chance, about twice as often as it makes its smallest move.
    smallest = int((moves < SAME_MOVE * moves.min()).sum()) if len(moves) else 0
    return repeated, max(0.0, (int(repeated.sum()) - 2 * smallest) / compared)


@dataclass(frozen=True)
class ViewColumns:
    """The columns of one view. Leaving a column out is always valid; it only costs information."""

    continuous: tuple[str, ...] = ()
    discrete: tuple[ColumnLevels, ...] = ()
    cells: tuple[int, ...] = ()
    """The joint category's keys. Rarer combinations share the last cell."""
    scales: dict[str, Scale] = field(default_factory=dict)
    """A next value is read on the same scale as its column of the state."""

    def numbers(self, log: FollowedLog, name: str) -> Floats:
        return self.scales.get(name, Scale())(view_values(log, name).to_numpy(dtype=float))

    def targets(self, log: FollowedLog) -> Floats:
        values = [self.numbers(log, name) for name in self.continuous]
        return np.array(values).reshape(len(values), len(log))

    def category(self, log: FollowedLog) -> Ints:
        """The commonest cell stands in the rows that do not show theirs."""
        keys = cell_keys(self.discrete, [view_values(log, column.name) for column in self.discrete])
        return cell_codes(keys, self.cells) % len(self.cells) * self.shows_category(log)

    def shows_category(self, log: FollowedLog) -> Flags:
        """At a step where no survivor shows a next state, the ends would be a biased sample."""
        names, shown = [column.name for column in self.discrete], np.ones(len(log), dtype=bool)
        if log.horizon is not None and any(name.startswith(NEXT) for name in names):
            shown &= log.has_next | ~log.cut_short
            shown &= np.isin(log.step, log.step[log.has_next])
        if log.horizon is not None and REWARD in names:
            shown &= log.has_reward & ~(log.cut_short & log.closes)
        return shown

    def indicators(self, log: FollowedLog) -> Floats:
        return one_hot(self.category(log), len(self.cells))[1:] if self.cells else np.empty((0, len(log)))

    def features(self, log: FollowedLog) -> Floats:
        """The view as plain numbers for the checks: standardised, with missing values left as NaN."""
        targets = self.targets(log)
        for row in targets:
            centre, scale = centre_and_scale(row)
            row[:] = (row - centre) / scale
        return np.vstack([targets, np.where(self.shows_category(log), self.indicators(log), np.nan)])
