"""Qₜ(s, a) under a horizon, fitted backwards from the last step (Kallus and Uehara, 2020).

Each step's regression also borrows the rows of the others, with a weight that fades by a factor for every
step between them. The factor is chosen by held-out loss: 1 shares one model of a step, and 0 none (ours).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Fold
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.basis import BasisRows
from unseen.evaluation.learners.chain import Chain, ChainSums, TiedRidge
from unseen.evaluation.learners.protocol import Learner
from unseen.evaluation.learners.ridge import RIDGES, Choice, Penalty, choose_penalty
from unseen.evaluation.nuisances.censoring import CensoringWeights
from unseen.evaluation.nuisances.contraction import ROUGH
from unseen.evaluation.nuisances.discounted_q import LearnedQ, QFunction
from unseen.evaluation.nuisances.moments import ActionWeights, Moments
from unseen.evaluation.nuisances.policy_basis import PolicyBasis
from unseen.evaluation.numerics import NO_ROWS, absolute, combine

FADINGS = (1.0, 0.7, 0.3, 0.01)
"""The last is not quite zero, so that a step with no row of some action still has a fit."""
ROUGH_FADING = FADINGS[1]
REWARD, TERMINAL_REWARD, OWN_REWARD = range(3)
"""The targets. The last is the reward without any outcome, of which LURE needs the mean."""


def borrowing(n_steps: int, fading: float) -> Floats:
    """(steps, steps): the weight of each step's rows in each step's regression."""
    return np.asarray(fading ** np.abs(np.subtract.outer(*[np.arange(n_steps)] * 2)))


@dataclass(frozen=True, eq=False)
class StepRows:
    """The training rows, step by step, and what the two kinds of regression take from them."""

    at: list[Ints]
    steps: list[BasisRows]
    targets: Floats
    weights: Floats
    last_targets: Floats
    """As if the row's step were the last, with usual care after it: so with its episode's outcome."""
    last_weights: Floats

    @classmethod
    def make(cls, basis: PolicyBasis, log: FollowedLog, seen: CensoringWeights) -> "StepRows":
        rows, at = basis.rows.train, log.rows_by_step()
        targets = np.array([rows.reward, log.terminal_reward, own_reward(log)])
        last_targets, last_weights = targets.copy(), seen.last
        if log.outcome is not None:
            to_come = np.where(log.closes, 0.0, log.outcome[log.episode])
            last_targets[REWARD] += np.nan_to_num(to_come)
            last_weights = last_weights * ~np.isnan(to_come)
        return cls(at, [rows.take(own) for own in at], targets, seen.onward, last_targets, last_weights)

    def moments(self, weights: ActionWeights) -> tuple[Moments, Moments]:
        """Of the steps that lead on, and of each step as the last."""
        taken = np.flatnonzero(np.any([rows.policy_next.any(axis=1) for rows in self.steps], axis=0))
        onward, last = weights.by_precision * self.weights, weights.by_precision * self.last_weights
        return (
            Moments.by_step(self.steps, self.at, onward, self.targets, taken),
            Moments.by_step(self.steps, self.at, last, self.last_targets, taken[:0]),
        )


def own_reward(log: FollowedLog) -> Floats:
    assert log.reward is not None
    return np.where(log.closes & (log.outcome is not None), 0.0, log.reward)


@dataclass(frozen=True, eq=False)
class FiniteQ:
    """Each step's regressions, solved once. Q for any horizon then follows by substitution."""

    of_targets: Floats
    """(steps, actions, features, targets)."""
    of_next: Floats
    """Takes the next step's coefficients of the ``taken`` actions to those of E V(S′)."""
    as_last: Floats
    """As ``of_targets``, if the step is the last."""
    taken: Ints
    fading: float
    penalty: Penalty

    @classmethod
    def choose(
        cls,
        rows: StepRows,
        onward: Moments,
        last: Moments,
        basis: PolicyBasis,
        weights: ActionWeights,
        estimand: Estimand,
    ) -> tuple["FiniteQ", Choice]:
        """By how well each half's whole recursion predicts the other's R + γV(S′), for a rough V."""
        n, k, is_signed = len(rows.at), len(weights.signed), weights.noise > 0
        # Signed weights can cancel on a few outlying rows, and a recursion multiplies the error each step.
        # A ridge of one row as extreme as any prevents that. The references have it always.
        kinds, one_extreme_row = basis.kinds, np.diag(np.append(0, basis.rows.train.extremes[1:]))

        def borrowed(moments: Moments, fading: float, steps: slice = slice(None)) -> Moments:
            mixed = moments.mixed(borrowing(n, fading)[steps])
            return replace(mixed, gram=mixed.definite().gram + one_extreme_row) if is_signed else mixed

        def chain(fading: float) -> Chain:
            return _chain(
                borrowed(onward, fading, slice(-1)), borrowed(last, fading, slice(-1, None)), estimand
            )

        def rough_solution(rough: Chain) -> Floats:
            return np.asarray(replace(rough, grams=rough.grams + one_extreme_row).solve([ROUGH], kinds)[0])

        own = _chain(onward.at(slice(-1)), last.at(slice(-1, None)), estimand)
        references = rough_solution(chain(ROUGH_FADING))
        # Signed weights or rounding can leave a negative direction, which would reward a wild fit.
        sums = ChainSums.of(own, references, absolute(own.grams), kinds)

        def loss(fading: float) -> float:
            """At the better of two ridges, or borrowing less would win merely by shrinking more."""
            penalties = [Penalty(design=ridge) for ridge in RIDGES[1:3]]
            return float(replace(sums, fitted=chain(fading)).excess_losses(penalties).min())

        fading = min(FADINGS, key=loss) if n > 1 else FADINGS[0]
        rough_loss = _rough_loss(rows, references, weights, estimand)
        penalty, choice = choose_penalty(replace(sums, fitted=chain(fading)), kinds, k, *rough_loss)

        ridge, leading, ending = TiedRidge.of([penalty], kinds), onward.whole(), last.whole()
        leading, ending = borrowed(leading, fading), borrowed(ending, fading)
        both = ridge.solver(leading.gram[0])(np.concatenate([leading.targets, leading.transition], axis=-1))[
            0
        ]
        of_targets, of_next = np.split(both, [leading.targets.shape[-1]], axis=-1)
        as_last = ridge.solver(ending.gram[0])(ending.targets)[0]
        return cls(of_targets, of_next, as_last, onward.taken, fading, penalty), choice

    def by_step(self, estimand: Estimand) -> list[QFunction]:
        """Qₜ for each step before the ``estimand``'s horizon."""
        n = min(len(self.of_targets), estimand.horizon or 0)
        worth = _worth(estimand, n)
        backwards = [self.as_last[n - 1] @ worth[n - 1]]
        for step in range(n - 2, -1, -1):
            onward = self.of_next[step] @ backwards[-1][self.taken].ravel()
            backwards.append(self.of_targets[step] @ worth[step] + estimand.gamma * onward)
        return [partial(combine, own) for own in backwards[::-1]]

    def mean_rewards(self) -> list[QFunction]:
        """θ_R at each step."""
        return [partial(combine, own[..., OWN_REWARD]) for own in self.as_last]

    def with_learner(
        self,
        learner: Learner,
        fold: Fold,
        basis: PolicyBasis,
        rows: StepRows,
        weights: ActionWeights,
        estimand: Estimand,
    ) -> list[QFunction]:
        """As `by_step`, with a user's regressor. The steps borrow from each other as the linear fit's do."""
        assert basis.for_learner is not None
        n, train, step_of = len(rows.at), basis.for_learner.rows.train, fold.logs.train.step
        worth, backwards = _worth(estimand, n), list[QFunction]()
        for step in range(n - 1, -1, -1):
            if backwards:
                target = worth[step] @ rows.targets + estimand.gamma * train.next_values(backwards[-1])
                own = rows.weights * borrowing(n, self.fading)[step, step_of]
            else:
                target = worth[step] @ rows.last_targets
                own = rows.last_weights * borrowing(n, self.fading)[step, step_of]
            backwards.append(LearnedQ.regress(learner, fold, train, weights, target, own * train.weight))
        return backwards[::-1]


def _worth(estimand: Estimand, n_steps: int) -> Floats:
    """(steps, targets): what a unit of each target adds to the known return."""
    steps = np.arange(n_steps)
    return np.column_stack([np.ones(n_steps), estimand.after_end(1.0, steps), np.zeros(n_steps)])


def _chain(onward: Moments, last: Moments, estimand: Estimand) -> Chain:
    """From the last step back to the first."""
    grams = np.concatenate([onward.gram, last.gram], axis=1)[:, ::-1]
    targets = np.concatenate([onward.targets, last.targets], axis=1)
    known = (targets @ _worth(estimand, grams.shape[1])[:, None, :, None])[:, ::-1, ..., 0]
    carried = onward.transition if estimand.gamma == 1 else estimand.gamma * onward.transition
    return Chain(grams, known, carried[:, ::-1], onward.taken)


def _rough_loss(
    rows: StepRows, references: Floats, weights: ActionWeights, estimand: Estimand
) -> tuple[float, float]:
    """The references' squared errors on their own rows, and the rows' weight."""
    n, loss, total = len(rows.at), 0.0, NO_ROWS
    worth, by_precision = _worth(estimand, n), weights.by_precision
    for half, backwards in enumerate(references):
        rough: Sequence[QFunction] = [partial(combine, own) for own in backwards[::-1]]
        for step, (at, own) in enumerate(zip(rows.at, rows.steps, strict=True)):
            target, seen = worth[step] @ rows.targets[:, at], rows.last_weights
            if step < n - 1:
                target, seen = target + estimand.gamma * own.next_values(rough[step + 1]), rows.weights
            each = by_precision[:, at] * seen[:, at] * own.weight * own.halves[half]
            loss, total = (
                loss + float(np.vdot(each, (target - rough[step](own.now)) ** 2)),
                total + float(each.sum()),
            )
    return loss, total
