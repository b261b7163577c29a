"""Fit Q and the density ratio for one rule and one type, and give their values on the held-out rows."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.nuisances.basis import PolicyBasis
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.nuisances.q import LearnedQ, LinearQ, QFunction
from unseen.evaluation.nuisances.ratio import StateRatio
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import combine
from unseen.evaluation.split import TRAIN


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

    @property
    def weighted_residual(self) -> Floats:
        """ω·(R + γV(S′) − Q), per action. DRL weighs it by the record, `corrected` by the record's bridge,
        and `posterior` by EM's η."""
        return self.density_ratio * (self.reward + self.onward - self.q)


@dataclass(frozen=True, eq=False)
class NuisanceModels:
    """What was fitted on the training side, and what it was fitted from."""

    basis: PolicyBasis
    estimand: Estimand
    weights: ActionWeights
    moments: Moments
    """By the true action."""
    start_weights: Floats
    """For the given starting states, or else the training ones. They sum to the type's share."""
    q: QFunction
    linear_q: LinearQ
    """The same as ``q``, unless that is a user's learner."""
    ratio_coefficients: Floats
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
        observed_moments: Moments,
        start_shares: Floats,
        q_learner: Learner | None,
    ) -> "NuisanceModels":
        """``start_shares`` is the type's probability at each starting state: given, or else of training."""
        rows, start, signed = basis.rows.train, basis.given or basis.starts.train, weights.signed
        moments = observed_moments.unmixed(weights.inverse_errors)
        start_weights = start_shares * start.weights / len(start_shares)
        of_action, at_start = action_ratio(basis, weights, TRAIN), start.features @ start_weights
        ratio = StateRatio.fit(basis, signed, of_action, moments, at_start, estimand)

        linear_q, q_choice = LinearQ.choose(basis, signed, moments, estimand)
        choices = {"Q": q_choice, "density ratio": ratio.choice}
        q: QFunction = linear_q
        if q_learner is not None:
            q = LearnedQ.fit(q_learner, basis, weights, linear_q, estimand)
            del choices["Q"]
        added = max(ratio.added_penalty, linear_q.added_penalty) / len(rows.reward)
        return cls(
            basis, estimand, weights, moments, start_weights, q, linear_q, ratio.coefficients, added, choices
        )

    def state_ratio(self, side: int) -> Floats:
        return combine(self.ratio_coefficients, self.basis.rows[side].now)

    def density_ratio(self, side: int) -> Floats:
        return (
            self.state_ratio(side)
            * action_ratio(self.basis, self.weights, side)
            * self.basis.rows[side].weight
        )

    def predict(self, side: int) -> Nuisances:
        rows = self.basis.rows[side]
        return Nuisances(
            density_ratio=self.density_ratio(side),
            q=self.q(rows.now),
            mean_reward=combine(self.linear_q.reward_coefficients, rows.now),
            reward=rows.reward,
            onward=self.estimand.gamma * rows.next_values(self.q) + rows.after_end,
        )


def action_ratio(basis: PolicyBasis, weights: ActionWeights, side: int) -> Floats:
    """π(a | s)/b(a | s), as (actions, rows)."""
    return basis.rows[side].policy_now / np.maximum(weights.behaviour[side], weights.least_behaviour)
