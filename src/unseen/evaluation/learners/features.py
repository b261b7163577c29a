"""The default learners' features, chosen on the rows that they are fitted to: scales, screening and terms."""

from dataclasses import replace

import numpy as np

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import outcome_targets, record_targets
from unseen.evaluation.learners.encoding import (
    ROWS_PER_CELL,
    ColumnLevels,
    StateEncoder,
    StateFeatures,
    numbers_of,
)
from unseen.evaluation.learners.scaling import MOST_SCALING_ROWS, choose_scale
from unseen.evaluation.learners.screening import screen
from unseen.evaluation.learners.terms import choose_terms
from unseen.evaluation.logs import recorded, subsample
from unseen.evaluation.numerics import one_hot

NEVER_WIDE = 20
"""So few features were chosen by hand, and a log too short for them is too short to choose among them."""


def room_for(n_rows: int) -> int:
    """A design is wide beyond √rows features, where the error of fitting them all rivals a standard error."""
    return max(NEVER_WIDE, int(np.sqrt(n_rows)))


def choose_state_features(
    train: FollowedLog, described: StateFeatures, n_rows: int, for_em: bool = False, has_types: bool = False
) -> StateFeatures:
    """``described`` and ``n_rows`` are the whole log's columns, with their levels, and its size."""
    some = subsample(train, MOST_SCALING_ROWS)[0]
    targets = np.vstack([record_targets(some), outcome_targets(some)])
    targets = targets[targets.any(axis=1)]
    numeric = [column for column in described.columns if not column.levels]
    is_last = np.append(np.diff(some.episode) != 0, True) & ~some.terminal  # a course may peak at its end
    columns = np.hstack([numbers_of(numeric, some.state), numbers_of(numeric, some.next_state[is_last])])
    scales = (choose_scale(values, targets, len(train), some.n_subjects) for values in columns)
    state = replace(
        described, continuous=tuple(replace(c, scale=own) for c, own in zip(numeric, scales, strict=True))
    )
    is_full_table = state.cells and len(state.cells) * ROWS_PER_CELL <= n_rows
    if state.n_linear > room_for(n_rows) and not is_full_table:
        state = screen(train, state, room_for(n_rows), for_em)
    if for_em:  # EM chooses terms for its own targets
        return state
    design, record = (
        StateEncoder.fit(state, some.state).design(some.state),
        one_hot(recorded(some), some.n_actions),
    )
    # A mixture of linear types looks curved, and needless terms make a type's weights erratic.
    outcomes = outcome_targets(some)[: 0 if has_types else None]
    return replace(state, terms=choose_terms(state, design, outcomes, record))


def set_aside(described: StateFeatures, features: StateFeatures) -> list[ColumnLevels]:
    """The log's columns that the ``features`` leave out, or whose levels they pool."""
    whole = {column.name for column in features.columns if not column.pools_others}
    return [column for column in described.columns if column.name not in whole]
