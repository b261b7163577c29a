"""Gymnasium's Pendulum, in a population whose members differ in gravity or in the sign of the torque."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv

from unseen.errors import InputError, suggest

EPISODE_STEPS = 200
VELOCITY_NOISE = 0.1
TYPES: dict[str, tuple[dict[str, float], ...]] = {
    "gravity": ({"gravity": 3.0}, {"gravity": 10.0}, {"gravity": 16.0}),
    "torque_sign": ({"torque_sign": 1.0}, {"torque_sign": -1.0}),
}


class Pendulum(PendulumEnv):
    """ω′ = ω + (1.5·gravity·sin θ + 3·torque_sign·a)·0.05 + noise·ε, and θ′ = θ + 0.05·ω′."""

    def __init__(
        self, gravity: float = 10.0, torque_sign: float = 1.0, noise: float = VELOCITY_NOISE
    ) -> None:
        super().__init__(g=gravity)
        self.torque_sign, self.noise = torque_sign, noise

    def step(self, u: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, reward, *_ = super().step(self.torque_sign * np.asarray(u))  # type: ignore[no-untyped-call]
        angle, velocity = self.state
        shaken = min(max(velocity + self.noise * self.np_random.normal(), -self.max_speed), self.max_speed)
        self.state = np.array([angle + (shaken - velocity) * self.dt, shaken])
        return self._get_obs(), float(reward), False, False, {}  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class PendulumWorld:
    """Equally common types that look alike: only the response to gravity or to the torque differs."""

    hidden: Literal["gravity", "torque_sign"]

    def __post_init__(self) -> None:
        if self.hidden not in TYPES:
            raise InputError(f"Pendulum has no hidden factor {self.hidden!r}. {suggest(self.hidden, TYPES)}")

    @property
    def n_types(self) -> int:
        return len(TYPES[self.hidden])

    def types(self, n_individuals: int) -> list[int]:
        """The types of `individuals`, which take turns."""
        return [number % self.n_types for number in range(n_individuals)]

    def individuals(self, n_individuals: int) -> list[gym.Env[Any, Any]]:
        return [
            gym.wrappers.TimeLimit(Pendulum(**TYPES[self.hidden][kind]), EPISODE_STEPS)
            for kind in self.types(n_individuals)
        ]
