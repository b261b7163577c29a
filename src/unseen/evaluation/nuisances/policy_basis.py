"""One rule on one fold: both sides' transitions and starting states, in a basis made for that rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import TEST, TRAIN, Fold, Sides
from unseen.evaluation.learners.basis import Basis, BasisRows, PolicyRule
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
    """Features beyond the basis that every policy shares: trees' predictions, or a subject's history."""

    kinds: Ints
    now: Sides[Floats]
    following: Sides[Floats]
    at_start: Callable[[pd.DataFrame], Floats]


@dataclass(frozen=True, eq=False)
class PolicyBasis:
    rule: PolicyRule
    functions: Basis
    extras: Sequence[ExtraColumns]
    rows: Sides[BasisRows]
    starts: Sides[StartStates]
    given: StartStates | None
    """The user's own initial states, which then define the value."""
    seen_range: tuple[Floats, Floats]
    new_next_state: Flags
    """Per held-out row, whether its next state lies outside the training states."""
    usual: Sides[ShiftPart] | None = None
    """For a policy that follows usual care."""

    @classmethod
    def make(
        cls,
        fold: Fold,
        rule: PolicyRule,
        estimand: Estimand,
        bumps: bool = True,
        extras: Sequence[ExtraColumns] = (),
    ) -> "PolicyBasis":
        functions = Basis.fit(fold.encoder, fold.logs.train.state, rule, bumps)

        def rows_of(side: int) -> BasisRows:
            now, following = (
                _stack([e.now[side] for e in extras]),
                _stack([e.following[side] for e in extras]),
            )
            rows = functions.rows(fold.logs[side], rule, estimand, (now, following))
            return replace(rows, weight=fold.row_weights[side])

        rows = Sides(replace(rows_of(TRAIN), halves=np.array([fold.half, ~fold.half])), rows_of(TEST))
        starts = Sides(*(_start(functions, rule, extras, log.initial_state) for log in fold.logs))
        starts = Sides(replace(starts.train, weights=fold.logs.train.fitting_weights), starts.test)
        given = (
            None
            if estimand.initial_states is None
            else _start(functions, rule, extras, estimand.initial_states)
        )
        seen = fold.encoder.seen_range(rows.train.now, rows.train.weight > 0)
        return cls(
            rule,
            functions,
            extras,
            rows,
            starts,
            given,
            seen,
            _is_new(rows.test.following, seen) & ~fold.logs.test.terminal,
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
        return replace(self, rows=Sides(*sides), starts=Sides(*starts), given=given, usual=Sides(*parts))

    def own_policy(self, side: int) -> Floats:
        """The part of π that does not follow usual care, and so needs overlap."""
        policy = self.rows[side].policy_now
        return policy if self.usual is None else np.maximum(policy - self.usual[side].policy, 0)

    def starting_at(
        self, states: Sides[pd.DataFrame], weights: Sides[Floats], steps: Sides[Ints]
    ) -> "PolicyBasis":
        """The same rule, taking over at these states, one for each episode."""
        starts = (
            replace(_start(self.functions, self.rule, self.extras, s), weights=w * own.weights, step=step)
            for s, w, step, own in zip(states, weights, steps, self.starts, strict=True)
        )
        return replace(self, starts=Sides(*starts))

    @cached_property
    def kinds(self) -> Ints:
        """Per feature, which penalty falls on it."""
        return np.concatenate([self.functions.kinds, *(extra.kinds for extra in self.extras)])

    @cached_property
    def new_start_share(self) -> float:
        """Of the given or the held-out starting states, those that lie outside the training states."""
        return float(_is_new((self.given or self.starts.test).features, self.seen_range).mean())


def _start(
    functions: Basis, rule: PolicyRule, extras: Sequence[ExtraColumns], states: pd.DataFrame
) -> StartStates:
    policy, further = rule(states), _stack([extra.at_start(states) for extra in extras])
    return StartStates(
        functions.features(states, policy, further),
        policy,
        np.ones(len(states)),
        np.zeros(len(states), dtype=np.intp),
    )


def _stack(parts: list[Floats]) -> Floats | None:
    return np.vstack(parts) if parts else None


def _is_new(features: Floats, seen_range: tuple[Floats, Floats]) -> Flags:
    low, high = seen_range
    linear = features[1 : 1 + len(low)]
    return np.asarray(((linear < low[:, None]) | (linear > high[:, None])).any(axis=0))
