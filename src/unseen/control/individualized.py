"""Learn types and a policy from a population, and carry both to an individual who is new."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unseen import storage
from unseen.arrays import Floats
from unseen.control.agent import Agent
from unseen.control.codes import Env, Inferred, WithCode, standardise
from unseen.control.exploration import explore
from unseen.control.settings import ControlSettings
from unseen.errors import InputError
from unseen.factors.fit import fit_types
from unseen.factors.model import TypeModel
from unseen.factors.saving import load_types, save_types
from unseen.factors.settings import TypeSettings

DEFAULT_TYPES = TypeSettings(n_types="auto", use_reward=False)


@dataclass(frozen=True, eq=False)
class SavedAgent:
    settings: dict[str, Any]
    weights: dict[str, np.ndarray] | None
    codes: Floats
    """Ties the file to its types."""


@dataclass(frozen=True, eq=False)
class IndividualizedPolicy:
    """π(a | s, code), with the model that infers the code from an individual's steps so far."""

    types: TypeModel
    agent: Agent

    def returns(self, individuals: Sequence[Env], seed: int = 0) -> Floats:
        """The return of each new individual's first episode: its type is inferred, and nothing is tuned."""
        return self.agent.returns([WithCode(env, Inferred(self.types)) for env in individuals], seed)

    def adapt(self, individual: Env, n_episodes: int, seed: int = 0) -> "Adaptation":
        """Start warm on a new individual, and keep inferring its type and fine-tuning as it acts."""
        source = Inferred(self.types)
        agent, returns = self.agent.tune(WithCode(individual, source), n_episodes, seed)
        return Adaptation(returns, source.tracker.probabilities, replace(self, agent=agent))

    def controller(self, individual: Env) -> "Controller":
        """For a loop of your own. ``individual`` gives only the spaces, and is never stepped."""
        source = Inferred(self.types)
        return Controller(self.agent.actor(WithCode(individual, source)), source)

    def save(self, folder: storage.StrPath) -> None:
        """Write ``types.safetensors`` and ``agent.safetensors``. Neither is a pickle."""
        save_types(self.types, Path(folder, "types.safetensors"))
        saved = SavedAgent(self.agent.settings.model_dump(), self.agent.weights, self.types.codes)
        storage.save(saved, Path(folder, "agent.safetensors"))

    @classmethod
    def load(cls, folder: storage.StrPath) -> "IndividualizedPolicy":
        types = load_types(Path(folder, "types.safetensors"))
        saved = storage.load(SavedAgent, Path(folder, "agent.safetensors"))
        if not np.array_equal(saved.codes, types.codes):
            raise InputError(f"The two files in {folder} come from different fits. Save the policy again.")
        return cls(types, Agent(ControlSettings.model_validate(saved.settings), saved.weights))


@dataclass(frozen=True, eq=False)
class Adaptation:
    returns: Floats
    """Per episode, undiscounted, with the exploration noise on."""
    probabilities: Floats
    """Of each type, after the last step."""
    policy: IndividualizedPolicy
    """Tuned to this individual."""


@dataclass(frozen=True, eq=False)
class Controller:
    """Acts for one individual. Show it every step, and it keeps its belief about the type up to date."""

    _actor: Any
    _source: Inferred

    @property
    def probabilities(self) -> Floats:
        return self._source.tracker.probabilities

    def act(self, state: Any) -> Floats:
        seen = np.concatenate([state, self._source.code], dtype=np.float32)
        return np.asarray(self._actor.predict(seen, deterministic=True)[0])

    def see(self, state: Any, action: Any, next_state: Any, reward: float, terminal: bool = False) -> None:
        self._source.see(state, action, next_state, reward, terminal)


def learn_individualized(
    individuals: Sequence[Env], settings: ControlSettings | None = None, types: TypeSettings | None = None
) -> IndividualizedPolicy:
    """Explore, fit types to the random steps, and train one policy with each individual's code as an input.

    Args:
        individuals: One Gymnasium environment each, with vector states and bounded continuous actions.
        types: By default the number of types is chosen from the data, and only transitions define them.
    """
    settings = settings or ControlSettings()
    exploration = explore(individuals, settings)
    log = exploration.log()
    model = fit_types(log, settings=types or DEFAULT_TYPES.model_copy(update={"seed": settings.seed}))
    codes = standardise(model.codes)[model.posterior(log).to_numpy().argmax(axis=1)]
    return IndividualizedPolicy(model, Agent(settings).train(individuals, codes, exploration))
