"""One rule on one fold: both sides' transitions and starting states, in a basis made for that rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.sieve import BasisRows, PolicyRule, Sieve
from unseen.evaluation.split import FoldSplit, Sides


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
class PolicyBasis:
    rule: PolicyRule
    sieve: Sieve
    rows: Sides[BasisRows]
    starts: Sides[StartStates]
    given: StartStates | None
    """The user's own initial states, which then define the value."""
    seen_range: tuple[Floats, Floats]
    new_next_state: Flags
    """Per held-out row, whether its next state lies outside the training states."""

    @classmethod
    def make(
        cls, split: FoldSplit, rule: PolicyRule, estimand: Estimand, bumps: bool = True
    ) -> "PolicyBasis":
        sieve = Sieve.fit(split.encoder, split.logs.train.state, rule, bumps)
        rows = Sides(*(sieve.rows(log, rule, estimand) for log in split.logs))
        starts = Sides(*(_start(sieve, rule, log.initial_state) for log in split.logs))
        given = None if estimand.initial_states is None else _start(sieve, rule, estimand.initial_states)
        seen = split.encoder.seen_range(rows.train.now)
        return cls(
            rule,
            sieve,
            rows,
            starts,
            given,
            seen,
            _is_new(rows.test.following, seen) & ~split.logs.test.terminal,
        )

    def starting_at(self, states: Sides[pd.DataFrame], weights: Sides[Floats]) -> "PolicyBasis":
        """The same rule, taking over at these states, one for each episode."""
        starts = (
            replace(_start(self.sieve, self.rule, s), weights=w) for s, w in zip(states, weights, strict=True)
        )
        return replace(self, starts=Sides(*starts))

    @property
    def new_start_share(self) -> float:
        """Of the given or the held-out starting states, those that lie outside the training states."""
        return float(_is_new((self.given or self.starts.test).features, self.seen_range).mean())


def _start(sieve: Sieve, rule: PolicyRule, states: pd.DataFrame) -> StartStates:
    policy = rule(states)
    return StartStates(sieve.features(states, policy), policy, np.ones(len(states)))


def _is_new(features: Floats, seen_range: tuple[Floats, Floats]) -> Flags:
    low, high = seen_range
    linear = features[1 : 1 + len(low)]
    return np.asarray(((linear < low[:, None]) | (linear > high[:, None])).any(axis=0))
