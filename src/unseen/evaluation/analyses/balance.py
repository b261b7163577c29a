"""Standardised differences in the state, before and after the held-out weights that the estimators use.

A group is the rows of one true action, so its members count by the record's bridge. A number is compared by
the normal scores of its ranks, so that its unit, skew and outliers do not matter. Each difference is in the
standard deviation among all rows compared, which is the same before and after.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.analyses.held_out import HeldOut, SplitRows
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.scaling import normal_scores
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, totals_by
from unseen.evaluation.results import BALANCE_COLUMNS, MISSING_LEVEL, POLICY_BALANCE_COLUMNS
from unseen.expression import PREVIOUS_ACTION

MOST_LEVELS = 20
"""Of one column, the commonest. Beyond them each is too rare for its share to say much."""


@dataclass(frozen=True, eq=False)
class _Comparison:
    names: tuple[str, ...]
    weights: Floats
    """(before and after, two groups, rows)."""


def balance_table(held_out: HeldOut) -> pd.DataFrame:
    """`Evaluation.balance`. The history is left to the policies' own: often it fixes the next action."""
    log = held_out.log
    ours = {*log.history, *{PREVIOUS_ACTION} & set(log.record_derived)}
    columns = [name for name in log.state.columns if name not in ours]
    labels = list(map(str, log.action_labels))

    def comparisons(split: SplitRows) -> Iterator[_Comparison]:
        actions = split.actions
        weights = np.array([actions.bridge, actions.bridge / actions.propensity]).sum(axis=1)
        for versus, action in combinations(range(log.n_actions), 2):
            yield _Comparison((labels[action], labels[versus]), weights[:, [action, versus]])

    scopes = {"first": np.flatnonzero(log.step == 0), "all": np.arange(len(log))}
    if len(scopes["first"]) == len(log):
        del scopes["all"]
    found = [
        (name, steps, *line)
        for names, splits in held_out.models.items()
        for steps, rows in scopes.items()
        for line in _differences(log, rows, columns, [list(comparisons(split)) for split in splits])
        for name in names
    ]
    return pd.DataFrame(found, columns=list(BALANCE_COLUMNS))


def policy_balance_table(held_out: HeldOut) -> pd.DataFrame:
    """`Evaluation.policy_balance`."""

    def comparisons(split: SplitRows) -> Iterator[_Comparison]:
        for policy, rows in split.policies.items():
            reached = split.actions.bridge * rows.state_ratio
            followed = reached * rows.action_ratio
            weights = [[followed * split.actions.propensity, reached], [followed, reached]]
            yield _Comparison((policy,), np.array(weights).sum(axis=(2, 3)))

    log = held_out.log
    rows, columns = np.arange(len(log)), list(log.state.columns)
    found = [
        (name, *line)
        for names, splits in held_out.models.items()
        for line in _differences(log, rows, columns, [list(comparisons(split)) for split in splits])
        for name in names
    ]
    return pd.DataFrame(found, columns=list(POLICY_BALANCE_COLUMNS))


def _indicators(column: "pd.Series[float]") -> Iterator[tuple[str, Floats]]:
    """A column as numbers, each with its level: normal scores or indicators, and whether it is missing."""
    missing = column.isna().to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes.to_numpy()
        counts = np.bincount(codes[~missing], minlength=len(column.cat.categories))
        common = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(counts))])
        for code in common[len(common) == 2 :]:  # of two levels, each mirrors the other
            yield str(column.cat.categories[code]), np.where(missing, np.nan, codes == code)
    else:
        values = column.to_numpy(dtype=float)
        yield "", np.where(missing, np.nan, normal_scores(values, np.sort(values[~missing])))
    if missing.any():
        yield MISSING_LEVEL, missing * 1.0


def _differences(
    log: FollowedLog, rows: Ints, columns: list[str], by_split: list[list[_Comparison]]
) -> Iterator[tuple[object, ...]]:
    """The names, column and level, the differences before and after, and the latter's standard error."""
    if not by_split[0] or not len(rows):
        return
    weights = np.mean([[own.weights[..., rows] for own in split] for split in by_split], axis=0)
    subjects, whole = log.subject[rows], weights.sum(axis=-1)
    for column in columns:
        for level, values in _indicators(log.state[column].iloc[rows]):
            known = ~np.isnan(values)
            if not known.any() or (spread := values[known].std()) <= NO_SPREAD * abs(values[known].mean()):
                continue
            standard = np.where(known, (values - values[known].mean()) / spread, 0)
            totals = whole if known.all() else weights @ known
            totals = np.where(totals > NO_ROWS, totals, np.nan)  # a group with no rows has no mean
            means = weights @ standard / totals
            terms = weights[:, 1] * (standard - means[:, 1, :, None] * known) / totals[:, 1, :, None]
            errors = np.linalg.norm(totals_by(subjects, terms[:, 0] - terms[:, 1], log.n_subjects), axis=1)
            for own, (before, after), se in zip(
                by_split[0], means[..., 0] - means[..., 1], errors, strict=True
            ):
                yield (*own.names, column, level, before, after, se)
