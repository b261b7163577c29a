"""Fit Qₜ and wₜ for one rule and one type under a horizon, and give their values as for an endless sum.

The estimators take the mean correction per row, times Σ γᵗ. So ω is scaled by the rows per episode over that
sum, and their formula becomes the mean over episodes of  V₀(S₀) + Σₜ wₜ·(π/b)·h·(R + γVₜ₊₁(S′) − Qₜ).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import Choice
from unseen.evaluation.nuisances.basis import PolicyBasis, StartStates
from unseen.evaluation.nuisances.censoring import SeenWeights
from unseen.evaluation.nuisances.fit import Nuisances, action_ratio, usual_care_term
from unseen.evaluation.nuisances.q import QFunction
from unseen.evaluation.nuisances.step_q import StepQ, StepRows, own_reward
from unseen.evaluation.nuisances.step_ratio import StepRatio
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import combine, pick
from unseen.evaluation.split import FoldSplit, Sides


@dataclass(frozen=True, eq=False)
class StepModels:
    """What `NuisanceModels` is to an endless sum."""

    basis: PolicyBasis
    estimand: Estimand
    weights: ActionWeights
    logs: Sides[FollowedLog]
    seen: Sides[SeenWeights]
    q: Sequence[QFunction]
    """For each step that counts."""
    linear_q: StepQ
    state_ratios: Sides[Floats]
    """wₜ on each row, times the rows per episode."""
    choices: dict[str, Choice]
    added_penalty: float = 0.0
    """A recursion that stops cannot diverge."""

    @classmethod
    def fit(
        cls,
        basis: PolicyBasis,
        split: FoldSplit,
        estimand: Estimand,
        weights: ActionWeights,
        seen: Sides[SeenWeights],
        start_shares: Floats,
        q_learner: Learner | None,
    ) -> "StepModels":
        train, test = split.logs
        assert isinstance(train, FollowedLog) and isinstance(test, FollowedLog)
        rows = StepRows.make(basis, train, seen.train)
        onward, last = rows.moments(weights)
        linear_q, q_choice = StepQ.choose(rows, onward, last, basis, weights, estimand)

        start = basis.given or basis.starts.train
        each = start_shares * start.weights * len(train.initial_state) / len(start_shares)
        starts = np.array([start.features @ (each * (start.step == step)) for step in range(train.n_steps)])
        ratio = StepRatio.fit(basis, rows, weights, onward, linear_q, starts, estimand.gamma)
        state_ratios: Sides[Floats] = Sides(np.empty(len(train)), np.empty(len(test)))
        for values, own, log in zip(state_ratios, basis.rows, (train, test), strict=True):
            for coefficients, at in zip(ratio.coefficients, log.rows_by_step(), strict=True):
                values[at] = combine(coefficients, pick(own.now, at))
            values *= len(split.whole) / len(split.whole.initial_state)

        q, choices = linear_q.by_step(estimand), {"Q": q_choice, "density ratio": ratio.choice}
        if q_learner is not None:
            q = linear_q.with_learner(q_learner, basis, rows, weights, estimand)
            del choices["Q"]
        return cls(basis, estimand, weights, Sides(train, test), seen, q, linear_q, state_ratios, choices)

    def up_to(self, estimand: Estimand) -> "StepModels":
        """For a shorter horizon, with the linear Q. The state ratio does not depend on the horizon."""
        return replace(self, estimand=estimand, q=self.linear_q.by_step(estimand))

    def state_ratio(self, side: int) -> Floats:
        return self.estimand.per_step(self.state_ratios[side]) * (self.logs[side].step < len(self.q))

    def seen_weight(self, side: int) -> Floats:
        """By which each row stands in for those that were not seen."""
        left, seen = len(self.q) - 1 - self.logs[side].step, self.seen[side]
        return np.where(left > 0, seen.onward, seen.last * (left == 0))

    def action_ratio(self, side: int) -> Floats:
        """π/b, times `seen_weight`."""
        return action_ratio(self.basis, self.weights, side) * self.seen_weight(side)

    def density_ratio(self, side: int) -> Floats:
        return self.state_ratio(side) * self.action_ratio(side) * self.basis.rows[side].weight

    def start_values(self, start: StartStates) -> Floats:
        values = np.zeros(len(start.step))
        for step in np.unique(start.step[start.step < len(self.q)]):
            values += start.values(self.q[step]) * (start.step == step)
        return values

    def predict(self, side: int) -> Nuisances:
        rows, log = self.basis.rows[side], self.logs[side]
        (q, mean_reward), following = np.zeros((2, *rows.policy_now.shape)), np.zeros(len(log))
        steps = zip(self.q, self.linear_q.mean_rewards(), log.rows_by_step(), strict=False)
        for step, (of_step, of_reward, at) in enumerate(steps):
            if len(at):
                now = pick(rows.now, at)
                q[:, at], mean_reward[:, at] = of_step(now), of_reward(now)
            if len(at) and step + 1 < len(self.q):
                following[at] = (rows.policy_next[:, at] * self.q[step + 1](pick(rows.following, at))).sum(
                    axis=0
                )
        reward = own_reward(log)
        return Nuisances(
            density_ratio=self.density_ratio(side),
            q=q,
            mean_reward=mean_reward,
            reward=reward,
            onward=self.estimand.known_return(log) - reward + self.estimand.gamma * following,
            for_usual_care=usual_care_term(self.basis, side, self.state_ratio(side), q),
        )
