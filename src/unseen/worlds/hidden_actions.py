"""Simulated worlds with a hidden action and a known value: the LURE paper's two, and ours.

A world only says how it starts, behaves and steps. Logging, record errors and rollouts are shared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.policy import PolicySpec, parse_policy
from unseen.transitions import Transitions

Rng = np.random.Generator


@dataclass(frozen=True, eq=False)
class Step:
    next_state: Floats
    reward: Floats
    terminal: Flags | None = None
    proxy: Floats | None = None


def draw(probabilities: Floats, rng: Rng) -> Ints:
    """One category per row."""
    drawn = (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return np.asarray(np.minimum(drawn, probabilities.shape[1] - 1))


def treat_with(chance: Floats) -> Floats:
    return np.column_stack([1 - chance, chance])


def logistic(logit: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logit)))


def flip_rates(tau: float, n_actions: int = 2) -> Floats:
    """The record is wrong with probability τ, and then equally likely to be any other action."""
    return np.where(np.eye(n_actions, dtype=bool), 1 - tau, tau / (n_actions - 1))


@dataclass(frozen=True)
class World:
    """States are (subjects, columns) arrays. Columns beyond ``columns`` are hidden from log and policy."""

    columns: ClassVar[tuple[str, ...]] = ("s1", "s2")
    discrete: ClassVar[tuple[str, ...]] = ()
    n_actions: ClassVar[int] = 2
    gamma: ClassVar[float] = 0.7
    target: ClassVar[PolicySpec] = (0.2, 0.8)
    n_subjects: ClassVar[int] = 50
    n_steps: ClassVar[int] = 50
    terminal_reward: ClassVar[float] = 0.0

    def start(self, count: int, rng: Rng) -> Floats:
        raise NotImplementedError

    def behaviour(self, state: Floats) -> Floats:
        return np.full((len(state), self.n_actions), 1 / self.n_actions)

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        raise NotImplementedError

    def record(self, state: Floats, action: Ints, step: Step, rates: Floats, rng: Rng) -> Ints:
        return draw(rates[action], rng)

    def frame(self, state: Floats) -> pd.DataFrame:
        frame = pd.DataFrame(state[:, : len(self.columns)], columns=list(self.columns))
        return frame.astype(dict.fromkeys(self.discrete, int)).astype(
            dict.fromkeys(self.discrete, "category")
        )

    def simulate(
        self, errors: float | Floats, seed: int, n_subjects: int | None = None, n_steps: int | None = None
    ) -> pd.DataFrame:
        """A simulated table. ``errors`` is τ or a matrix[true][recorded]; ``true_action`` is for oracles."""
        rates = np.asarray(errors) if np.ndim(errors) else flip_rates(float(errors), self.n_actions)
        rng = np.random.default_rng(seed)
        state = self.start(n_subjects or self.n_subjects, rng)
        subject, parts = np.arange(len(state)), []
        for time in range(n_steps or self.n_steps):
            action = draw(self.behaviour(state), rng)
            step = self.step(state, action, rng)
            ended = np.zeros(len(state), dtype=bool) if step.terminal is None else step.terminal
            part = {"id": subject, "t": np.full(len(state), time), "true_action": action, "r": step.reward}
            part |= {"a": self.record(state, action, step, rates, rng), "end": ended}
            for i, name in enumerate(self.columns):
                part |= {name: state[:, i], f"next_{name}": step.next_state[:, i]}
            parts.append(part if step.proxy is None else part | {"z": step.proxy})
            state, subject = step.next_state[~ended], subject[~ended]
        table = pd.DataFrame(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, copy=False
        )
        discrete = [prefix + name for name in self.discrete for prefix in ("", "next_")]
        return table.astype(dict.fromkeys(discrete, int)).astype(dict.fromkeys(discrete, "category"))

    def log(self, table: pd.DataFrame, action: str = "a", **options: Any) -> Transitions:
        return Transitions.from_frame(
            table,
            subject="id",
            time="t",
            state=self.columns,
            action=action,
            reward="r",
            next_state=[f"next_{name}" for name in self.columns],
            terminal="end",
            terminal_reward=self.terminal_reward,
            proxies=["z"] if "z" in table else None,
            **options,
        )

    def true_value(self, policy: PolicySpec | None = None, n_rollouts: int = 200_000) -> tuple[float, float]:
        """The value by rollout, and its Monte Carlo error."""
        returns = self.returns(policy, n_rollouts)[0]
        return float(returns.mean()), float(returns.std() / np.sqrt(n_rollouts))

    def returns(self, policy: PolicySpec | None, count: int) -> tuple[Floats, Floats]:
        """Discounted returns, and the initial states that they came from, hidden columns included."""
        rule = parse_policy("target", type(self).target if policy is None else policy)
        rng = np.random.default_rng(10**6 + 1)
        first = state = self.start(count, rng)
        running, returns = np.arange(count), np.zeros(count)
        for time in range(int(np.log(1e-4) / np.log(self.gamma)) + 1):
            step = self.step(
                state, draw(rule.probabilities(self.frame(state), range(self.n_actions)), rng), rng
            )
            ended = np.zeros(len(state), dtype=bool) if step.terminal is None else step.terminal
            after = ended * self.gamma / (1 - self.gamma) * self.terminal_reward
            returns[running] += self.gamma**time * (step.reward + after)
            state, running = step.next_state[~ended], running[~ended]
        return returns, first


@dataclass(frozen=True)
class Tabular(World):
    """The three-state world of Bian, Zhou and Cui."""

    columns = discrete = ("s",)
    moves: ClassVar[Floats] = np.array(
        [
            [[0.2, 0.5, 0.3], [0.7, 0.2, 0.1]],
            [[0.1, 0.3, 0.6], [0.4, 0.4, 0.2]],
            [[0.05, 0.25, 0.7], [0.2, 0.5, 0.3]],
        ]
    )
    mean_rewards: ClassVar[Floats] = np.array([[1.0, 2.0], [0.5, 1.5], [0.0, 0.5]])

    def start(self, count: int, rng: Rng) -> Floats:
        return rng.integers(3, size=(count, 1)).astype(float)

    def behaviour(self, state: Floats) -> Floats:
        return treat_with(0.3 + 0.2 * state[:, 0])

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        cell = state[:, 0].astype(int)
        following = draw(self.moves[cell, action], rng)[:, None].astype(float)
        return Step(following, self.mean_rewards[cell, action] + rng.normal(0, 0.5, len(cell)))

    def initial_states(self) -> pd.DataFrame:
        return self.frame(np.arange(3.0)[:, None])

    def true_value(self, policy: PolicySpec | None = None, n_rollouts: int = 0) -> tuple[float, float]:
        """Exact."""
        spec = type(self).target if policy is None else policy
        table = parse_policy("target", spec).probabilities(self.initial_states(), (0, 1))
        moves, reward = np.einsum("sa,san->sn", table, self.moves), (table * self.mean_rewards).sum(axis=1)
        return float(np.linalg.solve(np.eye(3) - self.gamma * moves, reward).mean()), 0.0


@dataclass(frozen=True)
class Continuous(World):
    """The two-dimensional world of Bian, Zhou and Cui."""

    target = "s1 >= 0.25 and s2 >= -0.1"

    def start(self, count: int, rng: Rng) -> Floats:
        return rng.normal((0.25, 0.05), 0.75, (count, 2))

    def initial_states(self, count: int = 2_048) -> pd.DataFrame:
        """An even lattice, which stands for the distribution better than a far larger random draw."""
        from scipy.special import ndtri

        cells = (np.arange(count)[:, None] * (1, 1_265) % count + 0.5) / count
        return self.frame((0.25, 0.05) + 0.75 * ndtri(cells))

    def drift(self, state: Floats, action: Ints) -> Floats:
        s1, s2, push = state[:, 0], state[:, 1], 0.6 * (2 * action - 1)
        return np.column_stack([s1 / 2 + push + 0.4 * s1 * action, s2 / 3 - push - 0.3 * s2 * action])

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        noise = rng.normal(0, 0.5, (len(state), 3))
        reward = 1 + state[:, 0] + state[:, 1] / 2 + 1.5 * action + noise[:, 2]
        return Step(self.drift(state, action) + noise[:, :2], reward)


@dataclass(frozen=True)
class ThreeActions(World):
    """Ours: three doses, a state that is partly discrete, and a behaviour policy that follows it."""

    columns = ("s1", "s2", "ward")
    discrete = ("ward",)
    n_actions = 3
    gamma = 0.8
    target = "2 if s1 < -0.3 else 1 if s1 < 0.6 else 0"
    n_subjects = 200
    n_steps = 25

    def start(self, count: int, rng: Rng) -> Floats:
        return np.column_stack([rng.normal(size=(count, 2)), rng.integers(2, size=count)])

    def behaviour(self, state: Floats) -> Floats:
        odds = np.exp(np.outer(-0.3 * state[:, 0] + 0.3 * state[:, 2], (0, 1, 2)))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        noise, (s1, s2, ward) = rng.normal(0, 0.6, (3, len(state))), state.T
        push = np.array([[-0.8, -0.3], [0.0, 0.7], [0.8, -0.3]])[action]
        moved = rng.random(len(state)) < logistic(-1 + 1.5 * ward + 0.4 * action - 0.4)
        following = np.column_stack([s1 / 2 + push[:, 0] + noise[0], s2 / 3 + push[:, 1] + noise[1], moved])
        return Step(following, 1 + s1 / 2 + 0.3 * s2 - 0.4 * ward + 0.9 * action + noise[2])


@dataclass(frozen=True)
class CartPole(World):
    """Ours: Gymnasium's CartPole with its real termination, noisy steps, and a cost for pushing right."""

    columns = ("x", "speed", "angle", "spin")
    gamma = 0.9
    n_subjects = 200
    n_steps = 40

    @staticmethod
    def target(states: pd.DataFrame) -> Floats:  # type: ignore[override]
        return treat_with(np.where(states["angle"] + 0.3 * states["spin"] > 0, 0.75, 0.25))

    def start(self, count: int, rng: Rng) -> Floats:
        return rng.uniform(-0.05, 0.05, (count, 4))

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        if not len(state):
            return Step(state, np.zeros(0), np.zeros(0, dtype=bool))
        simulator: Any = CartPoleVectorEnv(num_envs=len(state))
        simulator.reset(seed=0)
        simulator.state = state.T.copy()
        ended = simulator.step(action)[2]
        following = simulator.state.T + rng.normal(0, (0.005, 0.2, 0.005, 0.3), state.shape)
        reward = 1 - 4 * np.abs(state[:, 2]) - 0.5 * action + rng.normal(0, 0.25, len(state))
        return Step(following, reward, np.asarray(ended))


@dataclass(frozen=True)
class Wide(Continuous):
    """The continuous world with 38 further, mutually correlated columns: for measuring time and memory."""

    columns = tuple(f"s{i + 1}" for i in range(40))

    def start(self, count: int, rng: Rng) -> Floats:
        return np.hstack([super().start(count, rng), rng.normal(size=(count, 38))])

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        core = super().step(state, action, rng)
        rest = 0.5 * state[:, 2:] + 0.2 * state[:, 1:-1] + rng.normal(size=(len(state), 38))
        return Step(np.hstack([core.next_state, rest]), core.reward)


@dataclass(frozen=True)
class Typed(World):
    """Ours: subjects whose response to the action is scaled by a hidden, lasting factor."""

    columns = ("s1", "s2", "s3", "s4")
    gamma = 0.9
    target = (0.1, 0.9)
    n_subjects = 500
    n_steps = 18

    responses: Sequence[float] = (1.0, -0.6)
    shares: Sequence[float] = (0.6, 0.4)
    shift: float = 0.0
    """How far the type also moves the initial state and the behaviour policy."""
    fixed_shares: bool = False
    """Whether every log has exactly these shares, instead of drawing its subjects from them."""

    def start(self, count: int, rng: Rng) -> Floats:
        quantiles = (np.arange(count) + 0.5) / count if self.fixed_shares else rng.random(count)
        response = np.array(self.responses)[np.searchsorted(np.cumsum(self.shares)[:-1], quantiles)]
        return np.column_stack(
            [rng.normal(size=(count, 4)) + self.shift * np.outer(response, (1, 0, -1, 0)), response]
        )

    def behaviour(self, state: Floats) -> Floats:
        return treat_with(logistic(state[:, 0] / 2 - 0.3 * state[:, 1] + self.shift * state[:, 4]))

    def step(self, state: Floats, action: Ints, rng: Rng) -> Step:
        response, following = state[:, 4], state.copy()
        following[:, :4] = state[:, :4] / 2 + rng.normal(size=(len(state), 4))
        following[:, 0] += 1.5 * (action - 0.5) * 0.8 * response
        following[:, 1] -= 1.5 * (action - 0.5) * 0.6
        reward = (
            1 + state[:, 0] / 2 - 0.3 * state[:, 2] + 1.5 * response * action + rng.normal(size=len(state))
        )
        return Step(following, reward)
