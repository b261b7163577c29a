"""The random steps with which learning starts. They are the log that types are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.control.codes import Env, spaces_of
from unseen.control.settings import ControlSettings
from unseen.errors import InputError
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Exploration:
    """Arrays whose first two axes are the step and the individual."""

    state: Floats
    action: Floats
    reward: Floats
    next_state: Floats
    terminal: Flags
    episode: Ints

    def log(self) -> Transitions:
        """Subjects are numbered in the order of the individuals."""
        step, subject = np.indices(self.reward.shape).reshape(2, -1)
        vectors = {
            name: pd.DataFrame(getattr(self, name).reshape(len(step), -1)).add_prefix(f"{name}_")
            for name in ("state", "action", "next_state")
        }
        scalars = {name: getattr(self, name).ravel() for name in ("reward", "terminal", "episode")}
        return Transitions.from_frame(
            pd.concat(vectors.values(), axis=1).assign(subject=subject, step=step, **scalars),
            subject="subject",
            time="step",
            state=list(vectors["state"].columns),
            action=list(vectors["action"].columns),
            reward="reward",
            next_state=list(vectors["next_state"].columns),
            episode="episode",
            terminal="terminal",
        )


def explore(individuals: Sequence[Env], settings: ControlSettings) -> Exploration:
    """Give each individual ``exploration_steps`` uniformly random actions, in short episodes."""
    if not individuals or len({id(env.unwrapped) for env in individuals}) < len(individuals):
        raise InputError("Give a list with a separate environment for each individual.")
    states, actions = spaces_of(individuals[0])
    if any(spaces_of(env)[0].shape != states.shape or env.action_space != actions for env in individuals):
        raise InputError("The individuals' states or actions differ in shape or bounds. Make them the same.")
    rng = np.random.default_rng(settings.seed)
    histories = [_explore_one(env, settings, rng) for env in individuals]
    return Exploration(*(np.stack(field, axis=1) for field in zip(*histories, strict=True)))


def _explore_one(env: Env, settings: ControlSettings, rng: np.random.Generator) -> list[np.ndarray]:
    actions = spaces_of(env)[1]
    rows: list[tuple[object, ...]] = []
    for episode in range(settings.exploration_steps):
        if len(rows) == settings.exploration_steps:
            break
        state = np.array(env.reset(seed=int(rng.integers(2**31)))[0], dtype=float)
        for _ in range(min(settings.exploration_episode, settings.exploration_steps - len(rows))):
            action = rng.uniform(actions.low, actions.high)
            seen, reward, terminal, truncated, _info = env.step(action.astype(actions.dtype))
            following = np.array(seen, dtype=float)
            rows.append((state, action, float(reward), following, bool(terminal), episode))
            if terminal or truncated:
                break
            state = following
    return [np.array(field) for field in zip(*rows, strict=True)]
