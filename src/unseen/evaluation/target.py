"""One policy on one fold: its basis, and its Q and density ratio under each way of weighing the actions."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.estimators import Nuisances
from unseen.evaluation.learned_q import LearnedQ
from unseen.evaluation.regression import one_hot, total_by
from unseen.evaluation.sieve import Rule, Sieve, Steps
from unseen.evaluation.split import TEST, TRAIN, Sides, Split, Weighting
from unseen.evaluation.values import LinearQ, Moments, StateRatio, combine
from unseen.evaluation.views import recorded

LEAST_SUPPORT = 0.02
"""An action with a lower behaviour probability is one that the log says almost nothing about."""


def least_behaviour(n_rows: int) -> float:
    """The smallest behaviour probability that so many rows can tell from zero: ten rows' worth.

    A fitted probability below it is extrapolation, so the ratio π/b uses this instead. Results count the
    rows concerned, and the overlap check counts their states as unsupported.
    """
    return min(LEAST_SUPPORT, 10 / n_rows)


@dataclass(frozen=True, eq=False)
class Start:
    """Where the policy takes over: a state and a weight for each episode."""

    states: Sides[pd.DataFrame]
    weights: Sides[Floats]
    given: pd.DataFrame | None = None
    """The user's own initial states, which then define the value."""

    @classmethod
    def initial(cls, split: Split, given: pd.DataFrame | None) -> "Start":
        states = Sides(*(log.initial_state for log in split.logs))
        return cls(states, Sides(*(np.ones(len(frame)) for frame in states)), given)


class Target:
    """A rule and a start, in a basis made for them."""

    def __init__(self, split: Split, rule: Rule, start: Start, gamma: float, bumps: bool = True) -> None:
        self.split, self.gamma, self._rule = split, gamma, rule
        self.sieve = Sieve.fit(split.encoder, split.logs.train.state, rule, bumps)
        self.steps: Sides[Steps] = Sides(*(self.sieve.steps(log, rule) for log in split.logs))
        self._by_record: dict[tuple[int, int], Moments] = {}
        self._begin(start)

    def _begin(self, start: Start) -> None:
        frames = [*start.states, *([] if start.given is None else [start.given])]
        self.start, self.start_policies = start, [self._rule(frame) for frame in frames]
        self.start_features = list(map(self.sieve.features, frames, self.start_policies))
        self.__dict__.pop("novel", None)

    def starting_at(self, start: Start) -> "Target":
        target = copy(self)
        target._begin(start)
        return target

    def moments(self, weighting: Weighting, latent_type: int) -> Moments:
        if weighting.unmixing is None:
            return Moments.of(self.steps.train, weighting.weights.train[latent_type], self.gamma)
        if (key := (len(weighting.unmixing), latent_type)) not in self._by_record:
            self._by_record[key] = Moments.of(
                self.steps.train, self.record(weighting, latent_type), self.gamma
            )
        return self._by_record[key].unmixed(np.linalg.inv(weighting.unmixing[latent_type].error_rates))

    def record(self, weighting: Weighting, latent_type: int) -> Floats:
        log = self.split.logs.train
        of_type = weighting.types.train[latent_type, log.subject]
        return np.asarray(one_hot(recorded(log), log.n_actions) * of_type)

    @cached_property
    def novel(self) -> tuple[Floats, Floats]:
        """Which held-out next states, and which starting states, lie outside the training states."""
        training, novel = self.steps.train.now, self.split.encoder.novel
        following = novel(self.steps.test.following, training) & ~self.split.logs.test.terminal
        return following * 1.0, novel(self.start_features[-1], training) * 1.0


class Solution:
    """Q and ω for one target, one weighting and one type."""

    def __init__(
        self,
        target: Target,
        weighting: Weighting,
        latent_type: int,
        given_shares: Floats | None,
        learner: Any,
    ) -> None:
        self.target, self.weighting, self.latent_type = target, weighting, latent_type
        split, steps, gamma = target.split, target.steps.train, target.gamma
        weights = weighting.weights.train[latent_type]
        penalty = target.sieve.penalty_for(weights)
        self.moments = target.moments(weighting, latent_type)
        if given_shares is None:
            shares = weighting.types.train[latent_type, split.logs.train.initial_subject]
            self._start, self._start_weights = TRAIN, shares * target.start.weights.train / len(shares)
        else:
            self._start, self._start_weights = -1, given_shares / len(given_shares)
        ratio = StateRatio(
            steps, (weights * self.action_ratio(TRAIN)).sum(axis=0), self.moments, penalty, gamma
        )
        self._ratio, smoothing = ratio.steadied(target.start_features[self._start] @ self._start_weights)
        self.linear_q = LinearQ(self.moments, penalty.smoother(smoothing), gamma)
        self.q: Callable[[Floats], Floats] = self.linear_q
        if learner is not None:
            unmixing = weighting.unmixing[latent_type] if weighting.unmixing else None
            sample_weights = target.record(weighting, latent_type) if unmixing else weights
            size, seed = split.form.state.size, split.settings.seed
            self.q = LearnedQ(learner, steps, size, sample_weights, self.linear_q, gamma, seed, unmixing)
        self.added_penalty = max(ratio.added_penalty, self.linear_q.added_penalty) / len(steps.reward)
        self._nuisances: dict[int, Nuisances] = {}

    def action_ratio(self, side: int) -> Floats:
        behaviour: Floats = self.weighting.behaviour[side][self.latent_type]
        least = least_behaviour(len(self.target.split.logs.train))
        return self.target.steps[side].policy_now / np.maximum(behaviour, least)

    def bounded_rows(self) -> float:
        """How many held-out rows took the policy's action at a probability below `least_behaviour`."""
        weighting, least = self.weighting, least_behaviour(len(self.target.split.logs.train))
        bounded = (weighting.behaviour.test[self.latent_type] < least) & (
            self.target.steps.test.policy_now > 0
        )
        return float(weighting.chances[self.latent_type][bounded].sum())

    def state_ratio(self, side: int) -> Floats:
        return combine(self._ratio, self.target.steps[side].now)

    def nuisances(self, side: int) -> Nuisances:
        if side not in self._nuisances:
            self._nuisances[side] = self._predict(
                side, self.q, self.state_ratio(side) * self.action_ratio(side)
            )
        return self._nuisances[side]

    def direct_nuisances(self, q: LinearQ) -> Nuisances:
        """Held-out predictions of a linear fit, with the weights that it implies in place of ω."""
        target, at = self.target, self._start
        start = (target.start_policies[at] * self._start_weights) @ target.start_features[at].T
        implied = q.implied_ratio(start) * len(target.steps.train.reward) * (1 - target.gamma)
        return self._predict(TEST, q, combine(implied, target.steps.test.now))

    def _predict(self, side: int, q: Callable[[Floats], Floats], density_ratio: Floats) -> Nuisances:
        steps, gamma = self.target.steps[side], self.target.gamma
        onward = gamma * (
            (steps.policy_next * q(steps.following)).sum(axis=0) + steps.terminal_reward / (1 - gamma)
        )
        mean_reward = combine(self.linear_q.reward_coefficients, steps.now)
        return Nuisances(density_ratio, q(steps.now), mean_reward, steps.reward, onward)

    def start_values(self, which: int, q: Callable[[Floats], Floats] | None = None) -> Floats:
        """V at the starting states of one side, or at the given ones for ``which = 2``."""
        target = self.target
        values = (target.start_policies[which] * (q or self.q)(target.start_features[which])).sum(axis=0)
        return np.asarray(values * target.start.weights[which] if which <= TEST else values)

    def unsupported(self) -> tuple[float, float]:
        """The policy's weight on actions or states that the training rows lack, and its whole weight."""
        target, latent_type = self.target, self.latent_type
        steps, gamma, split = target.steps.test, target.gamma, target.split
        rare = self.weighting.behaviour.test[latent_type] < LEAST_SUPPORT
        if cells := split.form.state.cells:
            train, test = (split.encoder.cells(log.state) for log in split.logs)
            counts = [total_by(train, w, len(cells)) for w in self.weighting.weights.train[latent_type]]
            rare |= np.array(counts)[:, test] < 1
        # The ratio is no guide where it has no data, so a state counts at least as much as in the log.
        visits = np.abs(self.state_ratio(TEST))
        visits = self.weighting.chances[latent_type].sum(axis=0) * np.maximum(visits, 0.5 * visits.mean())
        taken = np.abs(self.weighting.chances[latent_type] * self.nuisances(TEST).density_ratio).sum(axis=0)
        following, starts = target.novel
        outside = visits @ (steps.policy_now * rare).sum(axis=0) + gamma * taken @ following
        return float(outside + visits.sum() * starts.mean()), float(visits.sum())
