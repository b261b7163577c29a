"""The state ratio wₜ under a horizon, fitted forwards from the first step (Kallus and Uehara, 2020).

It is γᵗ times the density of the policy's states at step t, over that of the rows which the log has there. So
it also makes up for those who dropped out. Each step's ratio is the regression that gives the rows the mean
features at which the step before would arrive, so no ratios are multiplied.
"""

from dataclasses import astuple, dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.learners.chain import Chain, ChainSums
from unseen.evaluation.learners.ridge import OFF, RIDGES, SOLVABLE, Choice, Penalty, choose_penalty
from unseen.evaluation.nuisances.contraction import ROUGH
from unseen.evaluation.nuisances.discounted_ratio import AHEAD, ratio_sums, steady_action_ratio
from unseen.evaluation.nuisances.finite_q import FiniteQ, StepRows, borrowing
from unseen.evaluation.nuisances.moments import ActionWeights, Moments
from unseen.evaluation.nuisances.policy_basis import PolicyBasis
from unseen.evaluation.numerics import cross_product

SPARE_VARIANCE = 0.2
"""Of the ratio's mean square, on half of the rows. On all of them it costs about 5% of a standard error."""


@dataclass(frozen=True, eq=False)
class FiniteRatio:
    coefficients: Floats
    """(steps, features)."""
    choice: Choice

    @classmethod
    def fit(
        cls,
        basis: PolicyBasis,
        rows: StepRows,
        weights: ActionWeights,
        onward: Moments,
        q: FiniteQ,
        starts: Floats,
        gamma: float,
    ) -> "FiniteRatio":
        """``starts`` is (steps, features): the episodes' sum of features where the policy takes over."""
        train, kinds, n = basis.rows.train, basis.kinds, len(rows.at)
        members, taken = (
            weights.signed.sum(axis=0) * train.weight * basis.reachable.train,
            steady_action_ratio(basis, weights) * rows.weights,
        )
        ahead = onward.next_features(train.policy_now, AHEAD.matrix(kinds, 1), borrowing(n, q.fading))
        grams, arrivals = np.zeros((2, 2, n, len(kinds), len(kinds)))
        for step, (at, own) in enumerate(zip(rows.at, rows.steps, strict=True)):
            if step < n - 1:
                grams[:, step], arriving = ratio_sums(own, ahead[:, step], taken[:, at], members[at])
                arrivals[:, step + 1] = gamma * arriving
            else:
                grams[:, step] = [cross_product(own.now, members[at] * half, own.now) for half in own.halves]

        extremes = train.extremes
        halves = _chain(grams, arrivals, train.halves.mean(axis=1)[:, None, None] * starts, extremes)
        rough = halves.solve([ROUGH], kinds)[0]
        sums = ChainSums.of(halves, rough, halves.grams, kinds)
        loss = -float(np.vdot(rough, (halves.grams @ rough[..., None])[..., 0] + 2 * sums.slopes))
        penalty, choice = choose_penalty(sums, kinds, 1, loss, len(members))
        spare = SPARE_VARIANCE * abs(choice.losses[choice.chosen]) * len(members)
        whole = _chain(grams.sum(axis=0)[None], arrivals.sum(axis=0)[None], starts[None], extremes)
        return cls(whole.solve([_towards(q.penalty, penalty, sums, spare)], kinds)[0, 0, :, 0], choice)


def _towards(of_q: Penalty, best: Penalty, sums: ChainSums, spare: float) -> Penalty:
    """The lightest ridges, down to Q's, whose loss is within ``spare`` of the ``best``.

    Where Q leans on a feature, only a ratio that balances it takes out Q's bias, and carries its error into
    the interval. A ratio that merely predicts well is shrunk too far for that.
    """
    pairs = list(zip(astuple(best), astuple(of_q), strict=True))
    tried = list(
        dict.fromkeys(Penalty(*(min(own, max(q, ridge)) for own, q in pairs)) for ridge in (*RIDGES, OFF))
    )
    excess = sums.excess_losses(tried)
    return tried[int(np.argmax(excess <= excess[-1] + spare))]


def _chain(grams: Floats, arrivals: Floats, starts: Floats, extremes: Floats) -> Chain:
    """Only what a step's rows can stand for arrives there.

    A ridge of one row as extreme as any takes out the directions that they lack, in which the ratio would
    have no bound and the loss could not object. A step that hardly any row has reached counts as having one.
    """
    grams = grams.copy()
    grams[..., 0, 0] = np.maximum(grams[..., 0, 0], 1)
    ridge = np.diag(np.append(SOLVABLE, extremes[1:]))
    kept = np.linalg.solve(grams + ridge, grams).swapaxes(-1, -2)
    known, carried = (kept @ starts[..., None])[..., 0], (kept @ arrivals)[:, 1:]
    return Chain(grams[:, :, None], known[:, :, None], carried[:, :, None], np.zeros(1, dtype=np.intp))
