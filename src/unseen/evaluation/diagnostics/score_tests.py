"""Score tests, clustered by subject."""

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.summary import standardised
from unseen.evaluation.numerics import inverse_root, totals_by


def zero_mean_p_value(terms: Floats, subject: Ints) -> float:
    """That every row of ``terms`` has mean zero: a score test, clustered by subject."""
    sums = totals_by(subject, terms, int(subject.max()) + 1)
    root = inverse_root(sums @ sums.T)
    degrees = int(np.linalg.matrix_rank(root)) if len(root) else 0
    return float(chdtrc(degrees, ((root @ sums.sum(axis=1)) ** 2).sum())) if degrees else 1.0


def presence_p_value(present: Flags, tested: Floats, given: Floats, subject: Ints) -> float:
    """That presence has nothing to do with ``tested``, once ``given`` (with its intercept) is allowed for."""
    if present.all() or not present.any() or not len(tested):
        return 1.0
    targets = np.vstack([present, tested])
    left = standardised(residuals(given, targets), beside=targets)
    return zero_mean_p_value(left[0] * left[1:], subject)
