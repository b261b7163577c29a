"""The state ratio w, of which the density ratio is ω(s, a) = w(s)·π(a | s)/b(a | s).

It is the minimax solution of E[ρ·w(S)·(f(S) − γ·f(S′))] = (1 − γ)·E f(S₀), for all f in the basis, where ρ is
the weighted π/b. The mean of ω is below one where episodes end.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.learners.ridge import RIDGES, Choice, HalfSums, Penalty, choose_penalty
from unseen.evaluation.nuisances.basis import PolicyBasis
from unseen.evaluation.nuisances.contraction import contracting_penalty
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import cross_product

ROUGH = Penalty(design=RIDGES[2], curves=RIDGES[3], trees=RIDGES[3])
"""Of the first fit, which only supplies the targets by which penalties are compared."""
AHEAD = Penalty(curves=RIDGES[2], trees=RIDGES[2])
"""Of the regression of the next state on the state. Any will do: it only takes noise out of the equations."""


@dataclass(frozen=True, eq=False)
class StateRatio:
    coefficients: Floats
    added_penalty: float
    choice: Choice

    @classmethod
    def fit(
        cls,
        basis: PolicyBasis,
        signed: Floats,
        action_ratio: Floats,
        moments: Moments,
        start: Floats,
        estimand: Estimand,
    ) -> "StateRatio":
        """``start`` is the mean features of the initial states.

        One step of the equations is a regression of w on where the policy comes from. Its loss, with a rough
        w in the target, chooses the penalty.
        """
        rows, kinds = basis.rows.train, basis.kinds
        taken = (signed * action_ratio).sum(axis=0) * rows.weight
        grams = np.array([cross_product(rows.now, taken * own, rows.now) for own in rows.halves])
        arrivals = np.array([cross_product(rows.following, taken * own, rows.now) for own in rows.halves])
        # ρ is noisy, but its mean given the state is one. Use that as a control variate.
        plain_grams, plain_arrivals = moments.over_actions()
        ahead = np.linalg.solve(plain_grams.sum(axis=0) + AHEAD.matrix(kinds, 1), plain_arrivals)
        grams, arrivals = plain_grams, arrivals - ahead.T @ (grams - plain_grams)
        starts = estimand.per_step(np.outer(rows.halves.sum(axis=1), start))
        gram, arrival = grams.sum(axis=0), arrivals.sum(axis=0)

        def solve(penalty: Penalty) -> tuple[Floats, float]:
            raised, added = contracting_penalty(gram, arrival, penalty, basis, estimand)
            return np.linalg.solve(gram + raised - estimand.gamma * arrival, starts.sum(axis=0)), added

        rough = solve(ROUGH)[0]
        targets = starts + estimand.gamma * arrivals @ rough
        loss = float(rough @ (gram @ rough - 2 * targets.sum(axis=0)))
        penalty, choice = choose_penalty(
            HalfSums(grams, targets, rough), kinds, bool(signed.min() < 0), loss, len(taken)
        )
        return cls(*solve(penalty), choice)
