"""The record's sensitivity and specificity in the validated sample, overall and by outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import marks_event, recorded, rewards
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, one_hot, totals_by

THIRDS = ("lowest third", "middle third", "highest third")
N_DRAWS = 4_000


def rate_intervals(log: FollowedLog, validation: Validation, level: float) -> pd.DataFrame:
    """Jeffreys' intervals: P(true | recorded) is drawn for each record, and turned round by Bayes' rule.

    Unlike Wald's, they allow for errors that the charts of one record happened not to show. ``subjects``
    counts the validated ones with that true action.
    """
    rates, rng, k = validation.rates(log), np.random.default_rng(0), log.n_actions
    weights, record = one_hot(log.validated_action, k) * validation.weight, recorded(log)
    joint = np.array(
        [
            rng.dirichlet(_effective_counts(weights * (record == seen), log, seen) + 0.5, N_DRAWS).T
            * rng.gamma((record == seen).sum() + NO_ROWS, size=N_DRAWS)
            for seen in range(k)
        ]
    )
    lower, upper = np.quantile(joint / joint.sum(axis=0), [(1 - level) / 2, (1 + level) / 2], axis=-1)
    return rates.intervals(log.action_labels, level).assign(
        lower=np.minimum(lower.T, rates.matrix).ravel(),
        upper=np.maximum(upper.T, rates.matrix).ravel(),
        subjects=np.repeat((totals_by(log.subject, weights, 0) > 0).sum(axis=1), k),
    )


def _effective_counts(weights: Floats, log: FollowedLog, seen: int) -> Floats:
    """Of each true action, at the effective sample size (Korn and Graubard, 1998).

    Few errors understate the variance, so that is at most Kish's: of the rows or, with none, of the subjects.
    """
    weights = weights / (weights.sum() + NO_ROWS)
    shares, by_subject = weights.sum(axis=1), totals_by(log.subject, weights, 0)
    if np.count_nonzero(shares) < 2:
        return np.asarray(shares / ((by_subject**2).sum() + NO_SPREAD))
    variance = ((by_subject[seen] - shares[seen] * by_subject.sum(axis=0)) ** 2).sum()
    return np.asarray(
        shares / max((weights**2).sum(), variance / (shares[seen] * (1 - shares[seen]) + NO_SPREAD))
    )


def rates_by_outcome(log: FollowedLog, validation: Validation, level: float) -> pd.DataFrame:
    tables = [
        rate_intervals(log.select_rows(rows), replace(validation, weight=validation.weight[rows]), level)
        .query("subjects > 0")
        .assign(outcome=name)
        for name, rows in outcome_strata(log).items()
        if (log.validated_action[rows] >= 0).any()
    ]
    if not tables:
        return pd.DataFrame()
    table = pd.concat(tables, ignore_index=True)
    return table[["outcome", *table.columns[:-1]]]


def outcome_strata(log: FollowedLog) -> dict[str, Flags]:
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
