"""Where one fold's behaviour policy comes from: the log's known propensity, a user's learner, or ours."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.learners.protocol import Learner, Predictor
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.behaviour import BehaviourLearner, fit_users_behaviour
from unseen.evaluation.numerics import FeatureMatrix, one_hot
from unseen.evaluation.split import FoldSplit, Sides


@dataclass(frozen=True, eq=False)
class Behaviour:
    chances: Sides[Floats]
    """b(a | s) of the true action, as (actions, rows)."""
    model: Predictor
    """For other states than the log's, at which no propensity is given."""


@dataclass(frozen=True, eq=False)
class BehaviourSource:
    split: FoldSplit
    designs: Sides[FeatureMatrix]
    users: Learner | None
    ours: BehaviourLearner | None
    """None if a user's learner, or EM's own model, serves every reading."""

    @classmethod
    def make(
        cls,
        split: FoldSplit,
        designs: Sides[FeatureMatrix],
        users: Learner | None,
        try_trees: bool,
        is_read: bool,
    ) -> "BehaviourSource":
        """``is_read`` says whether any reading takes the record through an error matrix."""
        log, ours = split.logs.train, None
        if users is None and (is_read or try_trees):
            ours = BehaviourLearner.choose(designs.train, recorded(log), log.n_actions, split.half, try_trees)
        return cls(split, designs, users, ours)

    def where_known(self, fitted: Sides[Floats]) -> Sides[Floats]:
        """The log's propensity, and the ``fitted`` chances on the rows that have none."""
        if (propensity := self.split.whole.propensity) is None:
            return fitted
        known = self.split.sides(propensity.T)
        return Sides(*(np.where(np.isnan(own), other, own) for own, other in zip(known, fitted, strict=True)))

    def fit(self, likelihood: Floats, weights: Floats, error_rates: Floats) -> Behaviour:
        """``likelihood`` is (actions, training rows): of what a row holds, under each true action."""
        log, weights = self.split.logs.train, weights * self.split.row_weights.train
        if self.ours is not None:
            model = self.ours.fit(likelihood, weights, error_rates)
        else:
            assert self.users is not None
            record = one_hot(recorded(log), log.n_actions)
            model = fit_users_behaviour(self.users, self.designs.train, record, weights, error_rates)
        return Behaviour(self.where_known(Sides(*map(model.predict, self.designs))), model)

    def beside_em(self, posterior: Floats, own: Sides[Floats]) -> tuple[Sides[Floats], Predictor | None]:
        """For one type. EM's ``own`` logistic model stands, unless trees predict the record better."""
        if self.ours is None or self.ours.trees is None:
            return self.where_known(own), None
        model = self.ours.fit_shares(posterior)
        return self.where_known(Sides(*map(model.predict, self.designs))), model
