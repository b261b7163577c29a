"""Which rows have something, such as a checked action, and whether that depends on what else they hold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.learners.summary import LogSummary, standardised, zero_mean_p_value
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot

TIED = 0.01
"""The p-value below which presence counts as depending on something."""
RAREST = 0.01
"""The quantile of the rows that stands for the least chance of presence, so that no outlier does."""
STEPS = (0.05, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 0.95)
"""The quantiles of an outcome at which the chance of presence may jump."""


def tie_p_value(present: Flags, tested: Floats, given: Floats, subject: Ints) -> float:
    """That presence has nothing to do with ``tested``, once ``given`` (with its intercept) is allowed for."""
    if present.all() or not present.any() or not len(tested):
        return 1.0
    targets = np.vstack([present, tested])
    left = standardised(residuals(given, targets), beside=targets)
    return zero_mean_p_value(left[0] * left[1:], subject)


def with_steps(outcomes: Floats) -> Floats:
    """The outcomes, and whether they pass some of their quantiles: presence often follows a threshold."""
    steps = [
        row > cut
        for row in outcomes
        for cut in np.unique(np.quantile(row, STEPS, method="lower"))
        if row.min() < cut < row.max()
    ]
    return np.vstack([outcomes, *steps])


def presence_log_odds(present: Flags, design: Floats, further: Floats) -> tuple[Floats, Floats]:
    """A logistic model's log-odds of presence for each row, and its slopes on the ``further`` features."""
    scale = further.std(axis=1, keepdims=True) + NO_SPREAD
    features = np.vstack([design, (further - further.mean(axis=1, keepdims=True)) / scale])
    coefficients = fit_softmax(FeatureMatrix(features), one_hot(present * 1, 2)[None]).coefficients[0, 0]
    return coefficients @ features, coefficients[len(design) :] / scale[:, 0]


@dataclass(frozen=True, eq=False)
class RecordTie:
    """Whether presence depends on the record, given the state and the outcome.

    Only that distorts the record's errors among the rows that are present.
    """

    p_value: float
    weights: Floats
    """Per row, the chance of presence under the record that has the least, over that under its own. So it
    undoes the distortion, and is one where there is none."""

    @classmethod
    def find(
        cls, present: Flags, log: FollowedLog, summary: LogSummary, views: Floats | None = None
    ) -> "RecordTie":
        """Further ``views`` of the action count as part of the record, as does their agreement with it."""
        if present.all() or not present.any():
            return cls(1.0, np.ones(len(log)))
        record, outcomes = one_hot(recorded(log), log.n_actions), with_steps(summary.outcomes)
        flags = np.vstack(
            [record[1:], *(record * np.nan_to_num(view) for view in (() if views is None else views))]
        )
        p_value = tie_p_value(present, flags, np.vstack([summary.design, outcomes]), log.subject)
        if p_value >= TIED:
            return cls(p_value, np.ones(len(log)))
        log_odds, slopes = presence_log_odds(present, summary.design, np.vstack([outcomes, flags]))
        own = slopes[len(outcomes) :] @ flags
        least = np.quantile(own, RAREST)
        return cls(p_value, np.minimum(expit(log_odds - own + least) / expit(log_odds), 1))
