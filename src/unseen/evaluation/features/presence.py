"""Which rows have something, such as a checked action, and whether that depends on what else they hold."""

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.features.summary import standardised, zero_mean_p_value
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.logistic import fit_softmax
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix, one_hot

TIED = 0.01
"""The p-value below which presence counts as depending on something."""


def tie_p_value(present: Flags, tested: Floats, given: Floats, subject: Ints) -> float:
    """That presence has nothing to do with ``tested``, once ``given`` (with its intercept) is allowed for."""
    if present.all() or not present.any() or not len(tested):
        return 1.0
    targets = np.vstack([present, tested])
    left = standardised(residuals(given, targets), beside=targets)
    return zero_mean_p_value(left[0] * left[1:], subject)


def presence_model(present: Flags, design: Floats, further: Floats) -> tuple[Floats, Floats]:
    """A logistic model's log-odds of presence for each row, and its slopes on the ``further`` features."""
    scale = further.std(axis=1, keepdims=True) + NO_SPREAD
    features = np.vstack([design, (further - further.mean(axis=1, keepdims=True)) / scale])
    coefficients = fit_softmax(FeatureMatrix(features), one_hot(present * 1, 2)[None]).coefficients[0, 0]
    return coefficients @ features, coefficients[len(design) :] / scale[:, 0]
