"""The behaviour policy b(a | s) of the true action, from a record whose error rates are given."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.learners.halves import OnHalves
from unseen.evaluation.learners.logistic import Logistic
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.learners.user import LEAST_PROBABILITY
from unseen.evaluation.numerics import FeatureMatrix

LEAST_SUPPORT = 0.02
"""An action with a lower behaviour probability is one that the log says almost nothing about."""
ROWS_TO_TELL_FROM_ZERO = 10
"""A probability that expects fewer rows than this in the whole log is not known to within a third."""


def least_behaviour(n_rows: int) -> float:
    """The smallest behaviour probability that so many rows can tell from zero.

    A fitted probability below it is extrapolation, so the ratio π/b uses this instead. Results count the
    rows concerned, and the overlap check counts their states as unsupported.
    """
    return min(LEAST_SUPPORT, ROWS_TO_TELL_FROM_ZERO / n_rows)


def fit_behaviour(
    design: FeatureMatrix, record: Floats, weights: Floats, error_rates: Floats, learner: Learner | None
) -> Predictor:
    """Ours is fitted through the error rates. A user's learner predicts the record, which is then unmixed."""
    if learner is not None:
        return _Unmixed(OnHalves(learner).fit(design, record, weights), np.linalg.inv(error_rates))
    is_exact = np.array_equal(error_rates, np.eye(len(error_rates)))
    return Logistic(None if is_exact else error_rates).fit(design, record, weights)


@dataclass(frozen=True, eq=False)
class _Unmixed:
    of_record: Predictor
    inverse_errors: Floats

    def predict(self, design: FeatureMatrix) -> Floats:
        table = np.maximum(self.inverse_errors.T @ self.of_record.predict(design), LEAST_PROBABILITY / 2)
        return np.asarray(table / table.sum(axis=0))
