"""The state ratio w, of which the density ratio is ω(s, a) = w(s)·π(a | s)/b(a | s).

It is the minimax solution of E[w(S)·(f(S) − γ·f(S′))] = (1 − γ)·E f(S₀), for all f in the basis, where S′
follows the policy's action. The mean of ω is below one where episodes end.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.basis import BasisRows
from unseen.evaluation.learners.ridge import RIDGES, Choice, Penalty, choose_penalty
from unseen.evaluation.nuisances.contraction import contracting_penalty, half_sums
from unseen.evaluation.nuisances.moments import ActionWeights, Moments
from unseen.evaluation.nuisances.policy_basis import PolicyBasis

AHEAD = Penalty(curves=RIDGES[2], trees=RIDGES[2])
"""Of the regression of the next state on the state. It is light, since only noise is at stake."""


@dataclass(frozen=True, eq=False)
class DiscountedRatio:
    coefficients: Floats
    added_penalty: float
    choice: Choice
    gram: Floats
    """Of the training states."""

    @classmethod
    def fit(
        cls, basis: PolicyBasis, weights: ActionWeights, moments: Moments, start: Floats, estimand: Estimand
    ) -> "DiscountedRatio":
        """``start`` is the mean features of the initial states.

        One step of the equations is a regression of w on where the policy comes from. Its loss, with a rough
        w in the target, chooses the penalty.
        """
        rows, kinds = basis.rows.train, basis.kinds
        members = weights.signed.sum(axis=0) * rows.weight * basis.reachable.train
        ahead = moments.next_features(rows.policy_now, AHEAD.matrix(kinds, 1))
        grams, arrivals = ratio_sums(rows, ahead, steady_action_ratio(basis, weights), members)
        starts = estimand.per_step(np.outer(rows.halves.sum(axis=1), start))
        sums = half_sums(grams, arrivals, starts, basis, estimand)
        rough = sums.references
        loss = float(np.einsum("hi,hij,hj->", rough, grams, rough) - 2 * np.vdot(rough, sums.targets))
        penalty, choice = choose_penalty(sums, kinds, 1, loss, len(members))

        gram, arrival = grams.sum(axis=0), arrivals.sum(axis=0)
        raised, added = contracting_penalty(gram, arrival, penalty, basis, estimand)
        return cls(
            np.linalg.solve(gram + raised - estimand.gamma * arrival, starts.sum(axis=0)), added, choice, gram
        )


def steady_action_ratio(basis: PolicyBasis, weights: ActionWeights) -> Floats:
    """π/b on the training rows, times what stands in for the action.

    A bridge's noise joins b, so that a regression decides where the action is rare.
    """
    chances = np.maximum(weights.propensity.train + weights.noise, weights.propensity_floor)
    rows = basis.rows.train
    return np.asarray(rows.policy_now * weights.signed * (rows.weight * basis.reachable.train) / chances)


def ratio_sums(rows: BasisRows, ahead: Floats, taken: Floats, members: Floats) -> tuple[Floats, Floats]:
    """Per half, the Gram matrix of the ``members``, and Σ E[φ(S′) | S, the policy]·φ(S)ᵀ.

    That expectation is the regression ``ahead``, plus ``taken`` × its residual.
    """
    actions = np.flatnonzero(rows.policy_now.any(axis=1))
    left = rows.policy_now[actions] * members - taken[actions]
    grams, onward = rows.products(np.vstack([members, left]), taken.sum(axis=0)[None])
    arrivals = onward[:, 0] + (grams[:, 1:] @ ahead[:, actions]).sum(axis=1)
    return grams[:, 0], arrivals.swapaxes(1, 2)
