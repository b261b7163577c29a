"""One rule on one fold: both sides' transitions and starting states, in a basis made for that rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import TEST, TRAIN, Fold, Sides
from unseen.evaluation.learners.basis import LEAST_SCALE, Basis, BasisRows, PolicyRule
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.learners.ridge import DESIGN
from unseen.evaluation.logs import follows_on, knows_propensity
from unseen.evaluation.nuisances.shift import ShiftPart
from unseen.policy import Shift


@dataclass(frozen=True, eq=False)
class StartStates:
    """Where the policy takes over, in the basis."""

    features: Floats
    policy: Floats
    weights: Floats
    """One for each episode, unless the policy takes over later and the value is discounted for that."""
    step: Ints
    """At which it does."""

    def following(self, usual: Floats, shift: Shift) -> "StartStates":
        return replace(self, policy=self.policy + ShiftPart.of(self.policy, usual, shift).policy)

    def values(self, q: Callable[[Floats], Floats]) -> Floats:
        """V(S₀), weighted."""
        return np.asarray((self.policy * q(self.features)).sum(axis=0) * self.weights)


@dataclass(frozen=True, eq=False)
class ExtraColumns:
    """Features beyond the basis, such as trees' predictions, or whether the policy has been followed."""

    kinds: Ints
    now: Sides[Floats]
    following: Sides[Floats]
    at_start: Callable[[pd.DataFrame], Floats]

    @classmethod
    def of_flag(cls, fold: Fold, now: Flags, following: Flags) -> "ExtraColumns":
        """One that is set at the start, on the whole log's rows."""
        centre, scale = now.mean(), max(now.std(), LEAST_SCALE)
        own, later = (fold.sides((flags[None] - centre) / scale) for flags in (now, following))
        return cls(np.array([DESIGN]), own, later, lambda at: np.full((1, len(at)), (1 - centre) / scale))

    @classmethod
    def for_learner(cls, fold: Fold) -> "ExtraColumns":
        def columns(states: pd.DataFrame) -> Floats:
            return fold.plain.design(states)[1:]

        now = Sides(*(columns(log.state) for log in fold.logs))
        return cls(
            np.full(len(now.train), DESIGN),
            now,
            Sides(*(columns(log.next_state) for log in fold.logs)),
            columns,
        )


@dataclass(frozen=True, eq=False)
class PolicyBasis:
    rule: PolicyRule
    functions: Basis
    extras: Sequence[ExtraColumns]
    rows: Sides[BasisRows]
    starts: Sides[StartStates]
    given: StartStates | None
    """The user's own initial states, which then define the value."""
    reachable: Sides[Floats]
    """One on the rows that the policy can reach, and zero where the state ratio is known to be."""
    usual: Sides[ShiftPart] | None = None
    """For a policy that follows usual care."""
    for_learner: "PolicyBasis | None" = None
    """The same rows, with the columns that a user's learner of Q is given."""

    @classmethod
    def make(
        cls,
        fold: Fold,
        rule: PolicyRule,
        estimand: Estimand,
        functions: Basis,
        extras: Sequence[ExtraColumns] = (),
    ) -> "PolicyBasis":
        def rows_of(side: int) -> BasisRows:
            now, following = (
                _stack([e.now[side] for e in extras]),
                _stack([e.following[side] for e in extras]),
            )
            rows = functions.rows(
                fold.logs[side],
                rule,
                estimand,
                (fold.designs[side].values, fold.next_designs[side]),
                (now, following),
            )
            return replace(rows, weight=fold.row_weights[side])

        rows = Sides(replace(rows_of(TRAIN), halves=np.array([fold.half, ~fold.half])), rows_of(TEST))
        starts = Sides(
            *(
                _start(functions, rule, extras, log.initial_state, design)
                for log, design in zip(fold.logs, fold.start_designs, strict=True)
            )
        )
        starts = Sides(replace(starts.train, weights=fold.logs.train.fitting_weights), starts.test)
        given = (
            None
            if estimand.initial_states is None
            else _start(
                functions, rule, extras, estimand.initial_states, fold.encoder.design(estimand.initial_states)
            )
        )
        return cls(
            rule, functions, extras, rows, starts, given, Sides(*(np.ones(len(log)) for log in fold.logs))
        )

    def following(
        self, shift: Shift, usual_care: PolicyRule, fold: Fold, estimand: Estimand
    ) -> "PolicyBasis":
        """With the choices that the rule leaves open made by ``usual_care``, shifted. The features stay.

        A known propensity replaces it in every state that is a row's.
        """
        parts, sides, starts = [], [], []
        for rows, start, log in zip(self.rows, self.starts, fold.logs, strict=True):
            now, later, first = (
                usual_care(states).copy() for states in (log.state, log.next_state, log.initial_state)
            )
            if log.propensity is not None:
                is_known = knows_propensity(log)
                now[:, is_known] = log.propensity[is_known].T
                after, opening = np.flatnonzero(is_known & follows_on(log)), is_known & (log.step == 0)
                later[:, after - 1], first[:, log.episode[opening]] = now[:, after], now[:, opening]
            parts.append(ShiftPart.of(rows.policy_now, now, shift, ~knows_propensity(log)))
            policy_next = (
                rows.policy_next + ShiftPart.of(rows.policy_next, later, shift).policy
            ) * ~log.terminal
            sides.append(
                replace(rows, policy_now=rows.policy_now + parts[-1].policy, policy_next=policy_next)
            )
            starts.append(start.following(first, shift))
        given = self.given
        if given is not None and estimand.initial_states is not None:
            given = given.following(usual_care(estimand.initial_states), shift)
        for_learner = self.for_learner and self.for_learner.following(shift, usual_care, fold, estimand)
        return replace(
            self,
            rows=Sides(*sides),
            starts=Sides(*starts),
            given=given,
            usual=Sides(*parts),
            for_learner=for_learner,
        )

    def own_policy(self, side: int) -> Floats:
        """The part of π that does not follow usual care, and so needs overlap."""
        policy = self.rows[side].policy_now
        return policy if self.usual is None else np.maximum(policy - self.usual[side].policy, 0)

    def starting_at(
        self, encoder: StateEncoder, states: Sides[pd.DataFrame], weights: Sides[Floats], steps: Sides[Ints]
    ) -> "PolicyBasis":
        """The same rule, taking over at these states, one for each episode."""
        starts = (
            replace(
                _start(self.functions, self.rule, self.extras, s, encoder.design(s)),
                weights=w * own.weights,
                step=step,
            )
            for s, w, step, own in zip(states, weights, steps, self.starts, strict=True)
        )
        return replace(self, starts=Sides(*starts))

    @cached_property
    def kinds(self) -> Ints:
        """Per feature, which penalty falls on it."""
        return np.concatenate([self.functions.kinds, *(extra.kinds for extra in self.extras)])


def _start(
    functions: Basis, rule: PolicyRule, extras: Sequence[ExtraColumns], states: pd.DataFrame, design: Floats
) -> StartStates:
    policy, further = rule(states), _stack([extra.at_start(states) for extra in extras])
    return StartStates(
        functions.features(design, policy, further),
        policy,
        np.ones(len(states)),
        np.zeros(len(states), dtype=np.intp),
    )


def _stack(parts: list[Floats]) -> Floats | None:
    return np.vstack(parts) if parts else None
