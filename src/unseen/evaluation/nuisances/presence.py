"""The chance that a row has something: a complete step, a second record, a proxy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.learners.trees import some_rows
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot, pick

RAREST = 0.01
"""The quantile of the rows that stands for the least chance of presence, so that no outlier does."""
STEPS = (0.05, 0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.85, 0.95)
"""The quantiles of an outcome at which the chance of presence may jump."""


@dataclass(frozen=True, eq=False)
class Presence:
    """A logistic model, in a design and in further features."""

    of_design: Floats
    slopes: Floats
    centre: Floats

    @classmethod
    def fit(cls, present: Flags, design: Floats, further: Floats) -> "Presence":
        centre, scale = further.mean(axis=1, keepdims=True), further.std(axis=1, keepdims=True) + NO_SPREAD
        rows = some_rows(np.ones_like(present))
        features = FeatureMatrix(np.vstack([pick(design, rows), (pick(further, rows) - centre) / scale]))
        coefficients = fit_softmax(features, one_hot(present[rows] * 1, 2)[None]).coefficients[0, 0]
        return cls(coefficients[: len(design)], coefficients[len(design) :] / scale[:, 0], centre)

    def log_odds(self, design: Floats, further: Floats) -> Floats:
        return self.of_design @ design + self.slopes @ (further - self.centre)


def with_steps(outcomes: Floats, like: Floats | None = None) -> Floats:
    """The outcomes, and whether they pass some quantiles of those ``like`` them, or of their own."""
    steps = [
        row > cut
        for row, reference in zip(outcomes, outcomes if like is None else like, strict=True)
        for cut in np.unique(np.quantile(reference, STEPS, method="lower"))
        if reference.min() < cut < reference.max()
    ]
    return np.vstack([outcomes, *steps])


def undo_selection_by_record(present: Flags, log: FollowedLog, summary: LogSummary) -> Floats:
    """Per row, weights of at most one under which presence does not depend on the record.

    Only that, given the state and the outcome, distorts the record's errors among the rows that are present.
    """
    if present.all() or not present.any():
        return present * 1.0
    record, outcomes = one_hot(recorded(log), log.n_actions)[1:], with_steps(summary.outcomes)
    model = Presence.fit(present, summary.design, further := np.vstack([outcomes, record]))
    log_odds, own = model.log_odds(summary.design, further), model.slopes[len(outcomes) :] @ record
    least = np.minimum(expit(log_odds - own + np.quantile(own, RAREST)), chance := expit(log_odds))
    return np.asarray(present * least / chance)
