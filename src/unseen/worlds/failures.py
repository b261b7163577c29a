"""Simulated worlds in which one of LURE's assumptions fails, by a settable amount. They are ours."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.worlds.hidden_actions import Rng, Step, World, draw, logistic, treat_with

_PUSH = np.array([0.8, -0.6, 0.0, 0.0])


@dataclass(frozen=True)
class Flawed(World):
    """With every field at its default, all assumptions hold.

    Beyond the four charted columns, the state hides their true values and the subject's responsiveness.
    """

    columns = ("s1", "s2", "s3", "s4")
    gamma = 0.9
    target = (0.1, 0.9)
    n_subjects = 300
    n_steps = 18

    crossing: float = 0.0
    """How far the action's effect on the reward follows s3, so that it crosses zero."""
    shared_noise: float = 0.0
    """The correlation of the reward's noise with the noise of s1."""
    parallel_noise: float = 0.0
    """The same, with the noise along the action's own effect."""
    reward_from_next: float = 0.0
    """How much of the reward is computed from the next state."""
    type_gap: float = 0.0
    """How much less two subjects in five respond."""
    weakness: float = 0.0
    """How much of the action's effect is taken away."""
    carried_forward: float = 0.0
    """The chance that a step's measurements are not taken."""
    hindsight: float = 0.0
    """The chance that the record is rewritten to say "treated" just when the reward was high."""
    selectivity: float = 1.0
    """How strongly the behaviour policy follows the state."""
    heavy_tails: bool = False
    skew: float = 0.0
    """The skewness of all noise."""
    proxy: bool = False
    effect: float = 1.5
    """Of the action on the reward, in standard deviations of the noise."""
    proxy_noise: float = 0.0
    """The correlation of the proxy's noise with the reward's."""
    proxy_trend: float = 0.0
    """How far the proxy also follows the state, which breaks no assumption."""

    def start(self, count: int, rng: Rng) -> Floats:
        values = rng.normal(size=(count, 4))
        return np.column_stack([values, values, 1 - self.type_gap * (rng.random(count) < 0.4)])

    def behaviour(self, state: Floats) -> Floats:
        return treat_with(logistic(self.selectivity * (state[:, 0] / 2 - 0.3 * state[:, 1])))

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        count, true, effect = len(state), state[:, 4:8], self.effect * (1 - self.weakness)
        noise = (
            rng.standard_t(4, (count, 5)) / np.sqrt(2) if self.heavy_tails else rng.normal(size=(count, 5))
        )
        if self.skew:
            shape = 4 / self.skew**2
            noise = (rng.gamma(shape, size=noise.shape) - shape) / np.sqrt(shape)
        push = _PUSH * np.column_stack([state[:, 8], np.ones((count, 3))])
        following = true / 2 + effect * (action - 0.5)[:, None] * push + noise[:, :4]
        own = np.sqrt(1 - self.shared_noise**2 - self.parallel_noise**2) * noise[:, 4]
        own += self.shared_noise * noise[:, 0] + self.parallel_noise * noise[:, :4] @ _PUSH
        response = effect * state[:, 8] * (1 - self.crossing + self.crossing * true[:, 2])
        reward = true[:, 0] / 2 - 0.3 * true[:, 2] + response * action + own
        reward = 1 + (1 - self.reward_from_next) * reward + self.reward_from_next * following[:, 0]
        charted = np.where(rng.random((count, 1)) < self.carried_forward, state[:, :4], following)
        missing = rng.random(count) < 0.3
        proxy = 1.5 * action + np.sqrt(1 - self.proxy_noise**2) * rng.normal(size=count)
        proxy += self.proxy_noise * own + self.proxy_trend * (state[:, 0] + state[:, 2] / 2)
        proxy[missing] = np.nan
        return Step(
            np.column_stack([charted, following, state[:, 8]]), reward, None, proxy if self.proxy else None
        )

    def record(self, state: Floats, action: Ints, step: Step, rates: Floats, rng: Rng) -> Ints:
        rewritten = rng.random(len(action)) < self.hindsight
        return np.where(rewritten, step.reward > 1.75, draw(rates[action], rng))
