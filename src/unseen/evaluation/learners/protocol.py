"""What every learner of a nuisance does, whether it is ours or a user's."""

from typing import Protocol

from unseen.arrays import Floats
from unseen.evaluation.numerics import FeatureMatrix


class Predictor(Protocol):
    def predict(self, design: FeatureMatrix) -> Floats:
        """(targets, rows): a regression's means, or a classifier's probabilities."""


class Learner(Protocol):
    def fit(self, design: FeatureMatrix, targets: Floats, weights: Floats) -> Predictor:
        """``targets`` is (targets, rows), and ``weights`` has a number of at least zero for each row.

        A classifier's targets are each row's shares in the classes, so its labels may be uncertain.
        """
