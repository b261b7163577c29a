"""Fit Q and the density ratio for one rule and one type, and give their values on the held-out rows."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.nuisances.basis import PolicyBasis, StartStates
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.nuisances.q import LearnedQ, LinearQ, QFunction
from unseen.evaluation.nuisances.ratio import StateRatio
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import combine


@dataclass(frozen=True, eq=False)
class Nuisances:
    """Plain values on some rows. Arrays are (actions, rows), or (rows,) where no action enters."""

    density_ratio: Floats
    """ω(S, a), times the weight by which the row stands in for lost steps."""
    q: Floats
    mean_reward: Floats
    """θ_R(S, a). The paper's γ·MV is ``q − mean_reward``."""
    reward: Floats
    onward: Floats
    """γ·V(S′)."""
    for_usual_care: Floats | float = 0.0
    """w(S)·D, per action, for a policy that follows usual care."""

    @property
    def weighted_residual(self) -> Floats:
        """ω·(R + γV(S′) − Q), per action."""
        return self.density_ratio * (self.reward + self.onward - self.q)

    @property
    def correction(self) -> Floats:
        """Per action. DRL weighs it by the record, `corrected` by its bridge, and `posterior` by EM's η."""
        return self.weighted_residual + self.for_usual_care


@dataclass(frozen=True, eq=False)
class NuisanceModels:
    """What was fitted on the training side, and what it was fitted from."""

    basis: PolicyBasis
    estimand: Estimand
    weights: ActionWeights
    moments: Moments
    start_weights: Floats
    """For the given starting states, or else the training ones. They sum to the type's share."""
    q: QFunction
    linear_q: LinearQ
    """The same as ``q``, unless that is a user's learner."""
    ratio: StateRatio
    added_penalty: float
    """Per transition."""
    choices: dict[str, Choice]
    """By nuisance."""

    @classmethod
    def fit(
        cls,
        basis: PolicyBasis,
        estimand: Estimand,
        weights: ActionWeights,
        moments: Moments,
        start_shares: Floats,
        q_learner: Learner | None,
    ) -> "NuisanceModels":
        """``start_shares`` is the type's probability at each starting state: given, or else of training."""
        start = basis.given or basis.starts.train
        start_weights = start_shares * start.weights / len(start_shares)
        ratio = StateRatio.fit(basis, weights, moments, start.features @ start_weights, estimand)
        linear_q, q_choice = LinearQ.choose(basis, weights, moments, estimand)
        choices = {"Q": q_choice, "density ratio": ratio.choice}
        q: QFunction = linear_q
        if q_learner is not None:
            q = LearnedQ.fit(q_learner, basis, weights, linear_q, estimand)
            del choices["Q"]
        added = max(ratio.added_penalty, linear_q.added_penalty) / len(basis.rows.train.reward)
        return cls(basis, estimand, weights, moments, start_weights, q, linear_q, ratio, added, choices)

    def state_ratio(self, side: int) -> Floats:
        return combine(self.ratio.coefficients, self.basis.rows[side].now)

    def action_ratio(self, side: int) -> Floats:
        return action_ratio(self.basis, self.weights, side)

    def density_ratio(self, side: int) -> Floats:
        return self.state_ratio(side) * self.action_ratio(side) * self.basis.rows[side].weight

    def start_values(self, start: StartStates) -> Floats:
        return start.values(self.q)

    def predict(self, side: int) -> Nuisances:
        rows = self.basis.rows[side]
        q = self.q(rows.now)
        return Nuisances(
            density_ratio=self.density_ratio(side),
            q=q,
            mean_reward=combine(self.linear_q.reward_coefficients, rows.now),
            reward=rows.reward,
            onward=self.estimand.gamma * rows.next_values(self.q) + rows.after_end,
            for_usual_care=usual_care_term(self.basis, side, self.state_ratio(side), q),
        )


def usual_care_term(basis: PolicyBasis, side: int, state_ratio: Floats, q: Floats) -> Floats | float:
    return 0.0 if basis.usual is None else state_ratio * basis.rows[side].weight * basis.usual[side].term(q)


def action_ratio(basis: PolicyBasis, weights: ActionWeights, side: int) -> Floats:
    """π(a | s)/b(a | s), as (actions, rows)."""
    own = basis.own_policy(side) / np.maximum(weights.behaviour[side], weights.least_behaviour)
    return own if basis.usual is None else own + basis.usual[side].ratio
