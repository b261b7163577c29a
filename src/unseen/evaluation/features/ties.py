"""Do features predict what the kept ones leave of a target: one at a time, or many together?

Both tests take their variance from the rows themselves, so a rare level or event cannot pass by luck.
"""

import numpy as np

from unseen.arrays import Floats, Ints

EXPLAINED = 1e-6
"""The mean square below which nothing is left of a standardised feature or target."""
SIGN_FLIPS = 100
"""They give the joint test's standard error to within 7%, which Student's distribution allows for."""


def single_ties(features: Floats, targets: Floats) -> Floats:
    """Per feature, its largest score statistic, a χ² of one degree, against any target."""
    squares = features**2
    variances = squares @ targets.T**2 + EXPLAINED * features.shape[1]
    return np.asarray(((features @ targets.T) ** 2 / variances).max(axis=1, initial=0))


class JointScores:
    """Each feature's sum of products with one target: as observed, and with subjects' signs flipped."""

    def __init__(self, features: Floats, target: Floats, subject: Ints) -> None:
        self.by_subject = np.add.reduceat(features * target, np.unique(subject, return_index=True)[1], axis=1)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (self.by_subject.shape[1], SIGN_FLIPS))
        self.totals = np.column_stack([self.by_subject.sum(axis=1), self.by_subject @ signs])

    def p_value(self, other: "JointScores") -> float:
        """Against the features predicting both targets, along the same or the opposite direction.

        The statistic sums the products of different subjects' scores, so many weak ties add up in it.
        """
        from scipy.special import stdtr

        own = np.vdot(self.by_subject, other.by_subject)
        statistics = (self.totals * other.totals).sum(axis=0) - own
        spread = np.sqrt(np.mean(statistics[1:] ** 2)) + EXPLAINED * (1 + self.by_subject.size)
        return float(2 * stdtr(SIGN_FLIPS, -abs(statistics[0]) / spread))
