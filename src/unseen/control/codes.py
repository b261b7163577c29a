"""What a policy is told about an individual, and the environment that adds it to the state."""

from dataclasses import dataclass
from typing import Any, Protocol, SupportsFloat

import gymnasium as gym
import numpy as np

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.factors.model import TypeModel

Env = gym.Env[Any, Any]


class CodeSource(Protocol):
    """The code of one individual. It may change with each step that it is shown."""

    @property
    def code(self) -> Floats: ...

    def see(self, state: Any, action: Any, next_state: Any, reward: float, terminal: bool) -> None: ...


@dataclass(frozen=True, eq=False)
class Fixed:
    """A code that is known already. An empty one leaves the policy blind."""

    code: Floats

    def see(self, state: Any, action: Any, next_state: Any, reward: float, terminal: bool) -> None:
        """Nothing is left to learn."""


class Inferred:
    """The code of the type that is most probable, given the individual's steps so far in all episodes."""

    def __init__(self, types: TypeModel) -> None:
        self.tracker = types.tracker()
        self._codes = standardise(types.codes)

    @property
    def code(self) -> Floats:
        return np.asarray(self._codes[self.tracker.probabilities.argmax()])

    def see(self, state: Any, action: Any, next_state: Any, reward: float, terminal: bool) -> None:
        self.tracker.update(state, action, next_state, reward, terminal)


def standardise(codes: Floats) -> Floats:
    """Centre a dictionary and give its codes a mean square length of one: its own scale is arbitrary."""
    centred = codes - codes.mean(axis=0)
    return np.asarray(centred / (np.sqrt((centred**2).sum(axis=1).mean()) or 1.0))


def spaces_of(env: Env) -> tuple[gym.spaces.Box, gym.spaces.Box]:
    """The state and action spaces, if the learners can work with them."""
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, gym.spaces.Box) and len(states.shape) == 1):
        raise InputError(f"States must be vectors, not {states}. Use gymnasium.wrappers.FlattenObservation.")
    if not (isinstance(actions, gym.spaces.Box) and len(actions.shape) == 1 and actions.is_bounded()):
        raise InputError(
            f"Actions must be vectors in a bounded Box, not {actions}. For discrete actions, learn from a "
            "log with unseen.learn_policy."
        )
    return states, actions


class WithCode(gym.Wrapper[Any, Any, Any, Any]):
    """An individual whose observation is its state followed by its code."""

    def __init__(self, env: Env, source: CodeSource) -> None:
        super().__init__(env)
        size = spaces_of(env)[0].shape[0] + len(source.code)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.source = source
        self._state: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        state, info = self.env.reset(seed=seed, options=options)
        return self._observe(state), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        state, reward, terminal, truncated, info = self.env.step(action)
        self.source.see(self._state, action, state, float(reward), terminal)
        return self._observe(state), reward, terminal, truncated, info

    def _observe(self, state: Any) -> Any:
        self._state = np.array(state)  # an environment may go on to change its own array
        return np.concatenate([state, self.source.code], dtype=np.float32)
