"""Screening of a state that is wide for its rows.

It is double selection (Belloni, Chernozhukov and Hansen, 2014), carried over the steps of an episode. A
feature is kept if it lowers the extended BIC (Chen and Chen, 2008) of the record or of anything that follows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import (
    WHOLE,
    Candidates,
    Column,
    has_many_levels,
    leading_components,
    outcome_targets,
    record_targets,
    trace_targets,
)
from unseen.evaluation.learners.encoding import ColumnLevels, StateFeatures
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.logs import halves, subsample
from unseen.evaluation.numerics import cross_product

ROWS_PER_KEPT_FEATURE = 10
"""The usual least for a regression. Even features that matter are not kept beyond it."""
MOST_RESPONDERS = 8
"""Columns kept only because they show the action. The clearest few say nearly all that the rest would."""
MOST_PAIRED = 200
"""Features whose products are searched, which grow with their square."""
GROUP_RIDGE = 10
"""Per feature of a group: the prior that together they explain about a tenth of a target's variance."""
MOST_NUMBERS, LEAST_ROWS, MOST_ROWS = 10_000_000, 5_000, 200_000
"""The search holds several copies of features × rows numbers, so a large log lends it random subjects."""
EXPLAINED = 1e-6
"""The mean square below which nothing is left of a standardised feature or target."""


def rows_to_search(state: StateFeatures) -> int:
    return int(np.clip(MOST_NUMBERS // state.n_linear, LEAST_ROWS, MOST_ROWS))


def screened_rows(log: FollowedLog, state: StateFeatures) -> FollowedLog:
    return subsample(log, rows_to_search(state))[0]


def screen(log: FollowedLog, state: StateFeatures, room: int, for_em: bool = False) -> StateFeatures:
    """``room`` is for features that may matter. ``for_em`` also keeps those that show the action."""
    columns, most = state.columns, max(room, len(log) // ROWS_PER_KEPT_FEATURE)
    log, safe = screened_rows(log, state), _narrowest(columns, room)
    numeric = [
        c
        for c, stays in zip(columns, safe, strict=True)
        if not stays and log.state[c.name].dtype != "category"
    ]
    candidates = Candidates.of(
        log, [*columns, *(leading_components(log.state, numeric, room) if numeric else [])]
    )

    selection = _Selection(log, candidates)
    selection.keep(np.isin(candidates.column, np.flatnonzero(safe)) & candidates.is_linear)
    selection.keep_direct_predictors(most)
    if for_em:
        fresh = [i for i, column in enumerate(columns) if column.name not in log.derived]
        selection.keep_responders(np.isin(candidates.column, fresh))
    selection.keep_earlier_causes(min(most, int(selection.kept.sum()) + room))

    # Ties too weak to show singly: each column of many levels is one group, and all other columns another.
    groups, is_own = (
        np.where(candidates.level == WHOLE, WHOLE, candidates.column),
        candidates.column < len(columns),
    )
    for group in np.unique(groups[is_own & candidates.is_linear]):
        members = ~selection.kept & is_own & candidates.is_linear & (groups == group)
        fits = ((selection.kept | members) & candidates.is_linear).sum() <= most
        if members.any() and fits and selection.predict_together(members):
            selection.keep(members)

    kept = list(_kept_columns(candidates, selection.kept))
    if [column for column in kept if isinstance(column, ColumnLevels)] == columns:
        return state
    # No table of cells: only a design can also hold a policy that reads what was set aside.
    discrete = tuple(column for column in kept if isinstance(column, ColumnLevels) and column.levels)
    return StateFeatures(tuple(column for column in kept if column not in discrete), discrete, ())


def responses(candidates: Candidates, record_residuals: Floats) -> Floats:
    """Per feature, the partial association of the record with its next value, as a χ²."""
    return _gains(candidates.news(slice(None)), record_residuals) * candidates.is_linear


def _gains(features: Floats, targets: Floats) -> Floats:
    """Per feature, its largest score statistic against any target. A rare level cannot pass it by luck."""
    variances = features**2 @ targets.T**2 + EXPLAINED * features.shape[1]
    return np.asarray(((features @ targets.T) ** 2 / variances).max(axis=1, initial=0))


class _Selection:
    """The features that are kept so far, and what they leave of the others."""

    def __init__(self, log: FollowedLog, candidates: Candidates) -> None:
        self.log, self.candidates = log, candidates
        self.kept = np.zeros(len(candidates.now), dtype=bool)
        self._order: list[int] = []
        self._left = candidates.now.copy()
        self._record, self._outcomes = record_targets(log), outcome_targets(log)

    def keep(self, features: Flags) -> None:
        new = np.flatnonzero(features & ~self.kept)
        self.kept[new] = True
        self._order += new[self.candidates.is_linear[new]].tolist()
        _, sizes, directions = np.linalg.svd(self._left[new], full_matrices=False)
        directions = directions[sizes**2 > EXPLAINED * len(self.log)]
        self._left -= (self._left @ directions.T) @ directions

    def keep_direct_predictors(self, most: int) -> None:
        """Of the record, its traces and the outcomes; of how those differ by the record; and in pairs."""
        direct = np.vstack([self._record, trace_targets(self.log), self._outcomes])
        self._keep_predictors(direct, most)
        effects = self._unexplained(self._record)[:, None] * self._unexplained(self._outcomes)
        self._keep_predictors(effects.reshape(-1, len(self.log)), most)

        paired = np.flatnonzero(self.candidates.is_linear)[:MOST_PAIRED]
        features, targets = self.candidates.now[paired], self._unexplained(direct)
        squares = features**2
        for target in targets:
            variances = cross_product(squares, target**2, squares) + EXPLAINED * len(target)
            gains = np.triu(cross_product(features, target, features) ** 2 / variances, 1)
            for feature in paired[np.argwhere(gains > self._price(gains.size * len(targets))).ravel()]:
                if len(self._order) < most:
                    self.keep(self.candidates.kept_with(feature))

    def keep_earlier_causes(self, most: int) -> None:
        """What predicts the next values of the kept features, then what predicts theirs, and so on."""
        done = 0
        while new := self._order[done:]:
            done = len(self._order)
            self._keep_predictors(self.candidates.following[new], most)

    def keep_responders(self, allowed: Flags) -> None:
        """The features whose next value shows the action most clearly: EM's evidence."""
        gains = responses(self.candidates, self._unexplained(self._record)) * allowed
        for feature in np.argsort(-gains, kind="stable")[:MOST_RESPONDERS]:
            if gains[feature] > self._price(len(gains) * (self.log.n_actions - 1)):
                self.keep(self.candidates.kept_with(feature))

    def predict_together(self, features: Flags) -> bool:
        """Whether a ridge regression on these lowers the held-out loss of the record or of an outcome."""
        x, half = self._left[features], halves(self.log.subject)
        y = np.vstack([self._unexplained(self._record), self._unexplained(self._outcomes, self._record)])
        excess = np.zeros(len(y))
        for own in (half, ~half):
            gram = cross_product(x, own * 1.0, x) + GROUP_RIDGE * len(x) * np.eye(len(x))
            predicted = np.linalg.solve(gram, x @ (y * own).T).T @ x
            excess += (predicted * (predicted - 2 * y)) @ ~own
        return bool((excess < 0).any())

    def _keep_predictors(self, targets: Floats, most: int) -> None:
        """Forward selection."""
        while not self.kept.all() and len(self._order) < most:
            gains = _gains(self._left, self._unexplained(targets)) * ~self.kept
            if gains.max() < self._price(len(self.kept) * len(targets)):
                break
            self.keep(self.candidates.kept_with(int(gains.argmax())))

    def _price(self, n_candidates: int) -> float:
        return float(np.log(len(self.log)) + 2 * np.log(max(n_candidates, 1)))

    def _unexplained(self, targets: Floats, *also: Floats) -> Floats:
        """What the kept features leave of the targets, for those of which something is left."""
        left = residuals(np.vstack([np.ones(len(self.log)), self.candidates.now[self.kept], *also]), targets)
        return np.asarray(left[(left**2).mean(axis=1) > EXPLAINED])


def _width(column: ColumnLevels) -> int:
    return len(column.levels) - 1 if column.levels else 1 + column.has_missing


def _narrowest(columns: list[ColumnLevels], room: int) -> Flags:
    """The columns up to the greatest width at which all of them fit. They are not why the state is wide."""
    widths = np.array([_width(column) for column in columns])
    fitting = [width for width in np.unique(widths) if widths[widths <= width].sum() < room]
    return np.asarray(widths <= max(fitting, default=0))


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
