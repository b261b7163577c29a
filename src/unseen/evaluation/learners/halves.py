"""A flexible learner's predictions on its own training rows, made without those rows."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.numerics import FeatureMatrix


@dataclass(frozen=True, eq=False)
class OnHalves:
    """Fits ``learner`` to each half of the rows, so that EM and the weights see no in-sample residual."""

    learner: Learner

    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        in_first = np.random.default_rng(0).permutation(len(weights)) % 2 == 0
        first, second = (
            self.learner.fit(FeatureMatrix(design.values[:, rows]), targets[:, rows], weights[rows])
            for rows in (in_first, ~in_first)
        )
        return _TwoPredictors(first, second, design, in_first)


@dataclass(frozen=True, eq=False)
class _TwoPredictors:
    first: Predictor
    second: Predictor
    training: FeatureMatrix
    in_first: Flags

    def predict(self, design: FeatureMatrix) -> Floats:
        """For the training matrix itself, each row from the other half's model. For any other, their mean."""
        first, second = self.first.predict(design), self.second.predict(design)
        return np.where(self.in_first, second, first) if design is self.training else (first + second) / 2
