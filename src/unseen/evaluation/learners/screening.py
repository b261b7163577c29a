"""Double selection (Belloni, Chernozhukov and Hansen, 2014), carried over the steps of an episode."""

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.candidates import (
    Candidates,
    flattened,
    outcome_targets,
    record_targets,
    trace_targets,
)
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.numerics import NO_SPREAD

BY_CHANCE = 0.01
"""The chance that one search keeps any pure noise, however many features and targets it tries."""
MOST_FOLLOWED = 16
"""The joint tests look at the next values of so many kept features, the first kept, to bound the work."""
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


class Screening:
    """The features that are kept so far, and what they leave of the others."""

    def __init__(self, log: FollowedLog, candidates: Candidates) -> None:
        self.log, self.candidates = log, candidates
        self.kept = np.zeros(len(candidates.now), dtype=bool)
        self._order: list[int] = []
        self._left = candidates.now.copy()

    def keep(self, features: Flags) -> None:
        new = np.flatnonzero(features & ~self.kept)
        self.kept[new] = True
        self._order += new[self.candidates.is_linear[new]].tolist()
        _, sizes, directions = np.linalg.svd(self._left[new], full_matrices=False)
        directions = directions[sizes**2 > EXPLAINED * len(self.log)]
        self._left -= (self._left @ directions.T) @ directions

    def keep_direct_predictors(self, most: int) -> None:
        """Of the record, its traces and the outcomes; then of how the outcomes differ by the record."""
        record, outcomes = record_targets(self.log), outcome_targets(self.log)
        self._keep_predictors(np.vstack([record, trace_targets(self.log), outcomes]), most)
        effects = self._unexplained(record)[:, None] * self._unexplained(outcomes)
        self._keep_predictors(effects.reshape(-1, len(self.log)), most)

    def keep_earlier_causes(self, most: int) -> None:
        """What predicts the next values of the kept features, then what predicts theirs, and so on."""
        done = 0
        while new := self._order[done:]:
            done = len(self._order)
            self._keep_predictors(self.candidates.following[new], most)

    def keep_responders(self, allowed: Flags, count: int) -> None:
        """Up to ``count`` features whose next value shows the action most clearly: EM's evidence."""
        ties = self.responses() * allowed
        for feature in np.argsort(-ties, kind="stable")[:count]:
            if ties[feature] > _price(len(ties) * (self.log.n_actions - 1)):
                self.keep(self.candidates.kept_with(feature))

    def responses(self) -> Floats:
        """Per feature, the tie between the record and what is new in its next value."""
        ties = single_ties(self._news(slice(None)), self._unexplained(record_targets(self.log)))
        return ties * self.candidates.is_linear

    def p_of_no_use(self, features: Flags) -> float:
        """Against these features, together, predicting the record or anything that follows."""
        now = flattened(self.candidates.now[features])
        record, outcomes = ([self._scores(now, t) for t in targets] for targets in self._joint_targets())
        alone = [scores.p_value(scores) for scores in (*record, *outcomes)]
        return _corrected(alone + [a.p_value(y) for a in record for y in outcomes])

    def p_of_no_bias(self, features: Flags) -> float:
        """Against these features, together, driving what follows while they drive or follow the action."""
        now, news = flattened(self.candidates.now[features]), self._news(features)
        news = flattened(news / np.sqrt((news**2).mean(axis=1, keepdims=True) + EXPLAINED))
        record, outcomes = self._joint_targets()
        actions = [self._scores(side, target) for side in (now, news) for target in record]
        return _corrected([a.p_value(y) for y in (self._scores(now, t) for t in outcomes) for a in actions])

    def _keep_predictors(self, targets: Floats, most: int) -> None:
        """Forward selection, while a tie is worth the price of the search."""
        price = _price(len(self.kept) * len(targets))
        while not self.kept.all() and len(self._order) < most:
            ties = single_ties(self._left, self._unexplained(targets)) * ~self.kept
            if ties.max() < price:
                break
            self.keep(self.candidates.kept_with(int(ties.argmax())))

    def _unexplained(self, targets: Floats, *also: Floats) -> Floats:
        """What the kept features leave of the targets, for those of which something is left."""
        left = residuals(np.vstack([np.ones(len(self.log)), self.candidates.now[self.kept], *also]), targets)
        return np.asarray(left[(left**2).mean(axis=1) > EXPLAINED])

    def _joint_targets(self) -> tuple[Floats, Floats]:
        """The record; and what follows, given the record, so that an instrument is no confounder.

        Only the targets are adjusted for the kept features. Adjusting the tested ones too would mix a
        subject's later states into them, and tie baseline columns to the outcome.
        """
        record = record_targets(self.log)
        later = np.vstack([outcome_targets(self.log), self.candidates.following[self._order[:MOST_FOLLOWED]]])
        return self._unexplained(record), self._unexplained(later, record)

    def _news(self, features: Flags | slice) -> Floats:
        """What each feature's own present value leaves of its next one; zero where that is missing."""
        following = self.candidates.following[features]
        present = ~np.isnan(following)
        counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
        sides = (np.where(present, side, 0.0) for side in (self.candidates.now[features], following))
        before, after = ((side - side.sum(axis=1, keepdims=True) / counts) * present for side in sides)
        slopes = (before * after).sum(axis=1) / ((before**2).sum(axis=1) + NO_SPREAD)
        return np.asarray(after - slopes[:, None] * before)

    def _scores(self, features: Floats, target: Floats) -> JointScores:
        return JointScores(features, target, self.log.subject)


def _price(n_tests: int) -> float:
    """The χ² that a tie must pass, after Bonferroni."""
    from scipy.special import chdtri

    return float(chdtri(1, BY_CHANCE / max(n_tests, 1)))


def _corrected(p_values: list[float]) -> float:
    return min([1.0, *(len(p_values) * p for p in p_values)])
