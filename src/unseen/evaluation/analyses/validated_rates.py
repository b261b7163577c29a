"""The record's sensitivity and specificity in the validated sample, overall and by outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from unseen.arrays import Flags
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import marks_event, rewards
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, one_hot, totals_by

THIRDS = ("lowest third", "middle third", "highest third")


def rate_intervals(log: FollowedLog, validation: Validation, level: float) -> pd.DataFrame:
    """Clopper and Pearson's, at the effective sample size (Korn and Graubard, 1998).

    Few errors understate the variance, so the size is at most Kish's: of the rows, or, with no errors, of
    the subjects. ``subjects`` counts the validated ones with that true action.
    """
    rates = validation.rates(log)
    weights = one_hot(log.validated_action, log.n_actions) * validation.weight
    by_subject = totals_by(log.subject, weights, log.n_subjects)
    of_rows, of_subjects = (
        (own.sum(axis=1) ** 2 / ((own**2).sum(axis=1) + NO_ROWS))[:, None] for own in (weights, by_subject)
    )
    share, variance = rates.matrix, rates.matrix * (1 - rates.matrix)
    size = np.where(
        variance > NO_ROWS**0.5, np.minimum(variance / (rates.se**2 + NO_SPREAD), of_rows), of_subjects
    )
    hits, misses, tail = size * share + NO_ROWS, size * (1 - share) + NO_ROWS, (1 - level) / 2
    return rates.intervals(log.action_labels, level).assign(
        lower=betaincinv(hits, misses + 1, tail).ravel(),
        upper=betaincinv(hits + 1, misses, 1 - tail).ravel(),
        subjects=np.repeat((by_subject > 0).sum(axis=1), log.n_actions),
    )


def rates_by_outcome(log: FollowedLog, validation: Validation, level: float) -> pd.DataFrame:
    tables = [
        rate_intervals(log.select_rows(rows), replace(validation, weight=validation.weight[rows]), level)
        .query("subjects > 0")
        .assign(outcome=name)
        for name, rows in _outcomes(log).items()
        if (log.validated_action[rows] >= 0).any()
    ]
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    return table[["outcome", *table.columns[:-1]]]


def _outcomes(log: FollowedLog) -> dict[str, Flags]:
    """Of the step, or of its episode if the log has a final outcome."""
    if log.outcome is None:
        values = np.where(log.has_reward, rewards(log), np.nan)
    else:
        values = log.outcome[log.episode]
    is_known = ~np.isnan(values)
    if np.isin(values[is_known], (0, 1)).all():
        return {"no event": is_known & ~marks_event(log), "event": marks_event(log)}
    third = np.searchsorted(np.quantile(values[is_known], [1 / 3, 2 / 3]), values)
    return {name: is_known & (third == i) for i, name in enumerate(THIRDS)}
