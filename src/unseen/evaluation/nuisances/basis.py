"""One rule on one fold: both sides' transitions and starting states, in a basis made for that rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import BasisRows, PolicyRule, Sieve
from unseen.evaluation.split import TEST, TRAIN, FoldSplit, Sides


@dataclass(frozen=True, eq=False)
class StartStates:
    """Where the policy takes over, in the basis."""

    features: Floats
    policy: Floats
    weights: Floats
    """One for each episode, unless the policy takes over later and the value is discounted for that."""

    def values(self, q: Callable[[Floats], Floats]) -> Floats:
        """V(S₀), weighted."""
        return np.asarray((self.policy * q(self.features)).sum(axis=0) * self.weights)


@dataclass(frozen=True, eq=False)
class ExtraColumns:
    """Features beyond the sieve that every policy shares: trees' predictions, or a subject's history."""

    kinds: Ints
    now: Sides[Floats]
    following: Sides[Floats]
    at_start: Callable[[pd.DataFrame], Floats]


@dataclass(frozen=True, eq=False)
class PolicyBasis:
    rule: PolicyRule
    sieve: Sieve
    extras: Sequence[ExtraColumns]
    rows: Sides[BasisRows]
    starts: Sides[StartStates]
    given: StartStates | None
    """The user's own initial states, which then define the value."""
    seen_range: tuple[Floats, Floats]
    new_next_state: Flags
    """Per held-out row, whether its next state lies outside the training states."""

    @classmethod
    def make(
        cls,
        split: FoldSplit,
        rule: PolicyRule,
        estimand: Estimand,
        bumps: bool = True,
        extras: Sequence[ExtraColumns] = (),
    ) -> "PolicyBasis":
        sieve = Sieve.fit(split.encoder, split.logs.train.state, rule, bumps)

        def rows_of(side: int) -> BasisRows:
            now, following = (
                _stack([e.now[side] for e in extras]),
                _stack([e.following[side] for e in extras]),
            )
            rows = sieve.rows(split.logs[side], rule, estimand, (now, following))
            return replace(rows, weight=split.row_weights[side])

        rows = Sides(replace(rows_of(TRAIN), halves=np.array([split.half, ~split.half])), rows_of(TEST))
        starts = Sides(*(_start(sieve, rule, extras, log.initial_state) for log in split.logs))
        given = (
            None if estimand.initial_states is None else _start(sieve, rule, extras, estimand.initial_states)
        )
        seen = split.encoder.seen_range(rows.train.now, rows.train.weight > 0)
        return cls(
            rule,
            sieve,
            extras,
            rows,
            starts,
            given,
            seen,
            _is_new(rows.test.following, seen) & ~split.logs.test.terminal,
        )

    def starting_at(self, states: Sides[pd.DataFrame], weights: Sides[Floats]) -> "PolicyBasis":
        """The same rule, taking over at these states, one for each episode."""
        starts = (
            replace(_start(self.sieve, self.rule, self.extras, s), weights=w)
            for s, w in zip(states, weights, strict=True)
        )
        return replace(self, starts=Sides(*starts))

    @property
    def kinds(self) -> Ints:
        """Per feature, which penalty falls on it."""
        return np.concatenate([self.sieve.kinds, *(extra.kinds for extra in self.extras)])

    @property
    def new_start_share(self) -> float:
        """Of the given or the held-out starting states, those that lie outside the training states."""
        return float(_is_new((self.given or self.starts.test).features, self.seen_range).mean())


def _start(
    sieve: Sieve, rule: PolicyRule, extras: Sequence[ExtraColumns], states: pd.DataFrame
) -> StartStates:
    policy, further = rule(states), _stack([extra.at_start(states) for extra in extras])
    return StartStates(sieve.features(states, policy, further), policy, np.ones(len(states)))


def _stack(parts: list[Floats]) -> Floats | None:
    return np.vstack(parts) if parts else None


def _is_new(features: Floats, seen_range: tuple[Floats, Floats]) -> Flags:
    low, high = seen_range
    linear = features[1 : 1 + len(low)]
    return np.asarray(((linear < low[:, None]) | (linear > high[:, None])).any(axis=0))
