"""Which columns a view has: a joint category of few cells, and continuous columns that each add something."""

from dataclasses import replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import ColumnLevels, StateFeatures, cell_keys, commonest_first
from unseen.evaluation.learners.linear import residuals, sweep
from unseen.evaluation.logs import recorded
from unseen.evaluation.mixture.views import END, NEXT, ViewColumns, view_values
from unseen.evaluation.numerics import NO_SPREAD, one_hot

DETERMINED = 1e-6
"""A column is determined by others when they leave less than this share of its variance."""
LEAST_COMPLETE_SHARE, COMPLETE_ROWS_PER_FEATURE = 0.4, 2
"""A column joins only if enough rows stay complete: against the fullest column, and against the design."""
FEW_LEVELS = 3
"""A number with more levels than this can pass for continuous."""
LOGISTIC_PARAMETERS, LEAST_CELLS, MOST_CELLS = 120, 3, 16
"""Each cell of the joint category costs a slope for every feature, so their number falls with the design."""
SPARE_CELLS = 8
"""A tabular state's category has room for twice its cells, and for this many kinds of end and reward."""
LEAST_CELL_ROWS = 5
"""Rarer cells of a logistic model are pooled."""
FEW_CANDIDATES = 3
"""Among more discrete columns than this, one needs an association with the record that lowers the BIC."""
LEVELS_TESTED = 50
"""Only a column's commonest levels are tested for that association, to bound the work."""
FIXED_BY_STATE = 1e-3
"""A sum of squared residuals, in rows, below which a discrete column merely repeats the state."""


def choose_view(
    log: FollowedLog, part: FollowedLog, state: StateFeatures, design: Floats, names: list[str]
) -> ViewColumns:
    """Among ``names``. Levels come from the whole ``log``, and all else from a ``part`` with its design."""
    continuous, discrete = [], []
    pooled = {NEXT + column.name: column for column in state.discrete if column.pools_others}
    for name in names:
        values = view_values(log, name)
        column = ColumnLevels.describe(name, values if name == END else values.dropna())
        if name in pooled:
            column = replace(pooled[name], name=name)
        if name == END and column is not None and column.levels is None:
            column = ColumnLevels(name, (None,), True)  # many terminal rewards: only whether it ended
        if column is not None and column.levels is None:
            continuous.append(name)
        elif column is not None:
            levels = column.levels or ()
            discrete.append(replace(column, levels=levels if None in levels else (*levels, None)))
    view = _joint_category(log, state, len(design), _by_tie_to_record(part, state, design, discrete))
    scores = [c.name for c in discrete if c not in view.discrete and _is_score(log, c) and not state.cells]
    scales = {
        NEXT + column.name: column.scale for column in state.columns if NEXT + column.name in continuous
    }
    view = replace(view, continuous=tuple(continuous + scores), scales=scales)
    return replace(view, continuous=_independent_columns(part, design, view))


def _is_score(log: FollowedLog, column: ColumnLevels) -> bool:
    """A number with several levels. If the joint category has no room for it, it counts as continuous."""
    numeric = view_values(log, column.name).dtype != "category"
    return numeric and column.name != END and len(column.levels or ()) > FEW_LEVELS


def _independent_columns(log: FollowedLog, design: Floats, view: ViewColumns) -> tuple[str, ...]:
    """The columns that are often present together, and that neither the state nor the others determine."""
    names = view.continuous
    targets = view.features(log)[: len(names)]
    present = ~np.isnan(targets)
    left = residuals(design, targets)
    complete, kept = np.ones(len(log), dtype=bool), []
    fullest = present.sum(axis=1).max(initial=0)
    least = max(LEAST_COMPLETE_SHARE * fullest, COMPLETE_ROWS_PER_FEATURE * len(design))
    for i in np.argsort(-present.sum(axis=1), kind="stable"):
        if (complete & present[i]).sum() >= least and (left[i] ** 2).mean() > DETERMINED * present[i].mean():
            complete &= present[i]
            kept.append(i)
    left = residuals(design, np.where(complete, targets[kept], np.nan))
    scatter: Floats = left @ left.T
    totals, chosen = np.diag(scatter).copy(), []
    for position, i in enumerate(kept):
        if scatter[position, position] > DETERMINED * max(totals[position], NO_SPREAD):
            chosen.append(i)
            scatter = sweep(scatter, position)
    return tuple(names[i] for i in sorted(chosen))


def _by_tie_to_record(
    log: FollowedLog, state: StateFeatures, design: Floats, columns: list[ColumnLevels]
) -> list[ColumnLevels]:
    """How the step ended, then the discrete columns worth a place, by their association with the record."""
    record = residuals(design, one_hot(recorded(log), log.n_actions)[1:]) if columns else design[:0]
    ranked, is_end = (
        [],
        log.terminal & ~log.terminal.all(),
    )  # if every step is the last, they are all there is
    for column in columns:
        indicators = one_hot(column.codes(view_values(log, column.name)), len(column.levels or ()))
        left = residuals(design, np.where(is_end, np.nan, indicators[:LEVELS_TESTED]))
        spread = (left**2).sum(axis=1)
        tie = ((left @ record.T) ** 2 / np.outer(spread + DETERMINED, record.var(axis=1) + NO_SPREAD)).max()
        is_tied = len(columns) <= FEW_CANDIDATES or tie > np.log(len(log) * len(columns))
        is_useful = is_tied and spread.max() > FIXED_BY_STATE
        if column.name == END or state.cells or is_useful:
            ranked.append((np.inf if column.name == END else tie, column))
    return [column for _, column in sorted(ranked, key=lambda pair: -pair[0])]


def _joint_category(
    log: FollowedLog, state: StateFeatures, n_features: int, columns: list[ColumnLevels]
) -> ViewColumns:
    """Add the columns in turn, while the combinations of their levels stay few."""
    if state.cells:
        most, least_rows = 2 * len(state.cells) + SPARE_CELLS, 1
    else:
        most, least_rows = (
            max(LEAST_CELLS, min(MOST_CELLS, LOGISTIC_PARAMETERS // n_features)),
            LEAST_CELL_ROWS,
        )
    chosen: list[ColumnLevels] = []
    cells: list[int] = []
    for column in columns:
        trial = [*chosen, column]
        keys = cell_keys(trial, [view_values(log, c.name) for c in trial])
        shown = ViewColumns((), tuple(trial)).shows_category(log)
        ends = np.unique(keys[shown & log.terminal & ~log.cut_short]).tolist() if trial[0].name == END else []
        found, counts = commonest_first(keys[shown & ~np.isin(keys, ends)])
        only_ends = all(c.name == END for c in chosen)
        if len(found) <= most or (only_ends and (state.cells or not _is_score(log, column))):
            common = found[: min(most, (counts >= least_rows).sum() + 1)].tolist()
            chosen = trial
            # The last cell takes all rarer combinations, so it must not be an end.
            cells = [*common[:-1], *ends, *common[-1:]] if len(common) > 1 else [*common, *ends]
    return ViewColumns((), tuple(chosen), tuple(cells)) if len(cells) > 1 else ViewColumns()
