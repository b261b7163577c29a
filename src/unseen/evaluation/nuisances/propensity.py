"""The propensity b(a | s) of the true action: known, a user's learner's, or logistic with boosted trees."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.learners.logistic import Softmax, fit_softmax
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.learners.ridge import OFF, RIDGES, SOLVABLE, Choice
from unseen.evaluation.learners.trees import HalfTrees, some_rows
from unseen.evaluation.learners.user import LEAST_PROBABILITY, OnHalves
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import FeatureMatrix, one_hot, pick, totals_by

LEAST_SUPPORT = 0.02
"""An action with a lower propensity is one that the log says almost nothing about."""
ROWS_TO_TELL_FROM_ZERO = 10
"""A probability that expects fewer rows than this in the whole log is not known to within a third."""
LOGISTIC_RIDGES = (OFF, *RIDGES[3::-1])
"""From a constant chance, as in a trial, to hardly any shrinking."""
TREE_RIDGE = 1.0
"""A standard normal prior on the slope of the trees' log-odds, which is about one."""
BANDS = (0.0, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 1.0)
"""For calibration: narrow near the ends, where an error changes a weight most."""


def propensity_floor(n_rows: int, noise: float = 0.0) -> float:
    """The smallest propensity that so many rows can tell from zero.

    A fitted probability below it is extrapolation, so the ratio π/b uses this instead. Results count the
    rows concerned, and the overlap check counts their states as unsupported. A bridge adds its ``noise`` to
    the variance b of an exact record, and the limit solves b² = 10·(b + noise)/n.
    """
    exact = ROWS_TO_TELL_FROM_ZERO / n_rows
    return min(LEAST_SUPPORT, exact / 2 + float(np.sqrt(exact**2 / 4 + exact * noise)))


@dataclass(frozen=True, eq=False)
class PropensityLearner:
    """The learner that best predicts the record. It needs no error rates, so all estimators share it."""

    design: FeatureMatrix
    """Of the training rows."""
    ridge: float
    trees: HalfTrees | None
    tree_chances: Floats | None
    """Of each record on the training rows, from the trees that did not see them."""
    choice: Choice

    @classmethod
    def choose(
        cls, design: FeatureMatrix, record: Ints, n_actions: int, half: Flags, try_trees: bool
    ) -> "PropensityLearner":
        """By the log loss on each half of the subjects of a fit to the other half."""
        trees = HalfTrees.grow(design, record, half, n_actions) if try_trees else None
        chances = None if trees is None else trees.predict(design, half)
        counts, halves = one_hot(record, n_actions), [some_rows(flags) for flags in (half, ~half)]

        def best_ridge(of_trees: Floats | None) -> tuple[float, float]:
            features = _with_trees(design, of_trees, np.eye(n_actions))
            parts = [(FeatureMatrix(pick(features.values, rows)), pick(counts, rows)) for rows in halves]
            models: list[Softmax | None] = [None, None]
            losses: list[float] = []
            for ridge in LOGISTIC_RIDGES:  # each fit starts from the one before, and they stop past the best
                penalty = _penalty(design, features, ridge)
                fits = [
                    fit_softmax(
                        own, seen[None], start and replace(start, inverse_information=None), penalty=penalty
                    )
                    for (own, seen), start in zip(parts, models, strict=True)
                ]
                scores = (
                    np.vdot(seen, np.log(fit.predict(own)))
                    for fit, (own, seen) in zip(fits, parts[::-1], strict=True)
                )
                models, losses = list(fits), [*losses, -float(sum(scores)) / sum(map(len, halves))]
                if len(losses) > 2 and losses[-1] > losses[-2]:
                    break
            return min(losses), LOGISTIC_RIDGES[int(np.argmin(losses))]

        found = {"logistic": best_ridge(None)} | (
            {} if trees is None else {"with trees": best_ridge(chances)}
        )
        chosen = min(found, key=lambda name: found[name])
        choice = Choice({name: loss for name, (loss, _) in found.items()}, chosen)
        if chosen == "logistic":
            trees = chances = None
        return cls(design, found[chosen][1], trees, chances, choice)

    def fit(self, likelihood: Floats, weights: Floats, error_rates: Floats) -> Predictor:
        """``likelihood`` is (actions, rows): of what a row holds about its action, under each true one.

        Errors flatten the record's log-odds by about the matrix's second eigenvalue, so the ridge that was
        chosen for those is scaled by its square. Too flat a propensity would make the intervals too narrow.
        """
        inverse = np.linalg.pinv(error_rates)
        features = _with_trees(self.design, self.tree_chances, inverse)
        flattening = (np.vdot(error_rates, error_rates.T) - 1) / (len(error_rates) - 1)
        penalty = _penalty(self.design, features, self.ridge * flattening)
        counts = (likelihood / likelihood.sum(axis=0) * weights)[None]
        is_certain = bool(((likelihood > 0).sum(axis=0) == 1).all())
        softmax = fit_softmax(
            features, counts, penalty=penalty, likelihood=None if is_certain else likelihood
        )
        return _Propensity(self, inverse, softmax)

    def fit_shares(self, shares: Floats) -> Predictor:
        """To each row's ``shares`` in the true actions, such as EM's posterior."""
        features = _with_trees(self.design, self.tree_chances, same := np.eye(len(shares)))
        penalty = _penalty(self.design, features, self.ridge)
        return _Propensity(self, same, fit_softmax(features, shares[None], penalty=penalty))

    def by_trees(self, design: FeatureMatrix) -> Floats | None:
        """Each record's chance on other rows. No error rates enter it, so it is computed once."""
        if self.trees is not None and design not in self._predicted:
            self._predicted[design] = self.trees.predict(design)
        return self._predicted.get(design)

    @cached_property
    def _predicted(self) -> WeakKeyDictionary[FeatureMatrix, Floats]:
        return WeakKeyDictionary()

    def held_out(self, record: Ints, half: Flags) -> Floats:
        """Each record's chance on the training rows, from the fit to the other half."""
        counts = one_hot(record, record.max() + 1)
        features = _with_trees(self.design, self.tree_chances, np.eye(len(counts)))
        penalty, chances = _penalty(self.design, features, self.ridge), np.empty_like(counts)
        for flags in (half, ~half):
            rows, others = some_rows(flags), np.flatnonzero(~flags)
            model = fit_softmax(
                FeatureMatrix(pick(features.values, rows)), pick(counts, rows)[None], penalty=penalty
            )
            chances[:, others] = model.predict(FeatureMatrix(pick(features.values, others)))
        return chances


@dataclass(frozen=True, eq=False)
class _Propensity:
    learner: PropensityLearner
    inverse_errors: Floats
    softmax: Softmax

    def predict(self, design: FeatureMatrix) -> Floats:
        if design is self.learner.design:
            return self.softmax.predict(self.softmax.design)
        return self.softmax.predict(_with_trees(design, self.learner.by_trees(design), self.inverse_errors))


def _with_trees(design: FeatureMatrix, chances: Floats | None, inverse_errors: Floats) -> FeatureMatrix:
    """The design, the trees' log-odds of each record, and those of each true action that they imply.

    Unmixing can leave a chance below zero, so the second kind stops where support does.
    """
    if chances is None:
        return design
    of_record = np.log(np.maximum(chances, LEAST_PROBABILITY))
    of_action = np.log(np.maximum(inverse_errors.T @ chances, LEAST_SUPPORT))
    return FeatureMatrix(
        np.vstack([design.values, of_record[1:] - of_record[0], of_action[1:] - of_action[0]])
    )


def _penalty(design: FeatureMatrix, features: FeatureMatrix, ridge: float) -> Floats:
    size = len(design.values)
    return np.array([SOLVABLE, *[ridge] * (size - 1), *[TREE_RIDGE] * (len(features.values) - size)])


def calibration_sums(chances: Floats, record: Ints) -> Floats:
    """(records, bands, 3): the rows in each band of a record's chance, that chance, and its occurrence."""
    sums = [
        totals_by(
            np.searchsorted(BANDS[1:-1], own), np.array([np.ones(len(own)), own, record == a]), len(BANDS) - 1
        ).T
        for a, own in enumerate(chances)
    ]
    return np.array(sums)


@dataclass(frozen=True, eq=False)
class _Unmixed:
    """A user's learner predicts the record, which the inverse of the error matrix turns into the action."""

    of_record: Predictor
    inverse_errors: Floats

    def predict(self, design: FeatureMatrix) -> Floats:
        table = np.maximum(self.inverse_errors.T @ self.of_record.predict(design), LEAST_PROBABILITY / 2)
        return np.asarray(table / table.sum(axis=0))


@dataclass(frozen=True, eq=False)
class Propensity:
    chances: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""
    model: Predictor
    fold: Fold
    is_users: bool = False

    def at(self, states: pd.DataFrame) -> Floats:
        """At other states than the log's, where no propensity is given."""
        design = (
            FeatureMatrix(self.fold.plain.design(states)) if self.is_users else self.fold.design_at(states)
        )
        return self.model.predict(design)


@dataclass(frozen=True, eq=False)
class PropensitySource:
    fold: Fold
    users: Learner | None
    ours: PropensityLearner | None
    """None if a user's learner, or EM's own model, serves every estimator."""

    @classmethod
    def make(
        cls,
        fold: Fold,
        users: Learner | None,
        try_trees: bool,
        is_read: bool,
    ) -> "PropensitySource":
        """``is_read`` says whether any estimator takes the record through an error matrix."""
        log, ours = fold.logs.train, None
        if users is None and (is_read or try_trees):
            ours = PropensityLearner.choose(
                fold.designs.train, recorded(log), log.n_actions, fold.half, try_trees
            )
        return cls(fold, users, ours)

    def where_known(self, fitted: Sides[Floats]) -> Sides[Floats]:
        """The log's propensity, and the ``fitted`` chances on the rows that have none."""
        if (propensity := self.fold.whole.propensity) is None:
            return fitted
        known = self.fold.sides(propensity.T)
        return Sides(*(np.where(np.isnan(own), other, own) for own, other in zip(known, fitted, strict=True)))

    def fit(self, likelihood: Floats, weights: Floats, error_rates: Floats) -> Propensity:
        """``likelihood`` is (actions, training rows): of what a row holds, under each true action."""
        log, weights = self.fold.logs.train, weights * self.fold.row_weights.train
        if self.ours is not None:
            return self._on_both_sides(self.ours.fit(likelihood, weights, error_rates), self.fold.designs)
        assert self.users is not None
        designs = Sides(*(FeatureMatrix(self.fold.plain.design(own.state)) for own in self.fold.logs))
        of_record = OnHalves(self.users, log.subject).fit(
            designs.train, one_hot(recorded(log), log.n_actions), weights
        )
        return self._on_both_sides(_Unmixed(of_record, np.linalg.pinv(error_rates)), designs)

    def with_trees(self, posterior: Floats) -> Propensity | None:
        """Fitted to EM's posterior, if trees predict the record better than a logistic model."""
        if self.ours is None or self.ours.trees is None:
            return None
        shares = posterior * self.fold.row_weights.train
        return self._on_both_sides(self.ours.fit_shares(shares), self.fold.designs)

    def _on_both_sides(self, model: Predictor, designs: Sides[FeatureMatrix]) -> Propensity:
        chances = self.where_known(Sides(*map(model.predict, designs)))
        return Propensity(chances, model, self.fold, is_users=self.ours is None)
