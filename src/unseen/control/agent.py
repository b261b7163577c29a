"""An actor and critic from Stable-Baselines3 whose input is the state and a code."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from unseen.arrays import Floats
from unseen.control.codes import Env, Fixed, WithCode
from unseen.control.exploration import Exploration
from unseen.control.settings import ControlSettings
from unseen.errors import InputError
from unseen.factors.network import one_thread, seeded
from unseen.factors.training import FUSED

try:
    from stable_baselines3 import DDPG, SAC, TD3
    from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
    from stable_baselines3.common.vec_env import DummyVecEnv
except ImportError as error:
    raise ImportError("This needs Stable-Baselines3. Run: pip install 'unseen-rl[control]'") from error

ALGORITHMS: dict[str, Any] = {"ddpg": DDPG, "td3": TD3, "sac": SAC}
MAX_EPISODE_STEPS = 100_000
ENDLESS = f"An episode went on for {MAX_EPISODE_STEPS:,} steps. End it with gymnasium.wrappers.TimeLimit."


@dataclass(frozen=True, eq=False, repr=False)
class Agent:
    """A learner's weights. Without any, it starts from scratch. Learning returns a new agent."""

    settings: ControlSettings
    weights: dict[str, np.ndarray] | None = None

    def train(self, individuals: Sequence[Env], codes: Floats, exploration: Exploration) -> "Agent":
        """Learn one policy for all ``individuals``, each with its row of ``codes``.

        The replay buffer starts with their ``exploration``, so those steps count for every learner alike.
        """
        settings = self.settings
        envs = [WithCode(env, Fixed(code)) for env, code in zip(individuals, codes, strict=True)]
        with _contained():
            learner = self._learner(envs, settings.seed, gradient_steps=settings.training_updates)
            assert learner.replay_buffer is not None
            for step, reward in enumerate(exploration.reward):
                learner.replay_buffer.add(
                    np.hstack([exploration.state[step], codes]),
                    np.hstack([exploration.next_state[step], codes]),
                    learner.policy.scale_action(exploration.action[step]),
                    settings.reward_scale * reward,
                    exploration.terminal[step],
                    [{}] * len(envs),
                )
            learner.learn(settings.training_steps * len(envs))
        return self._after(learner)

    def tune(self, individual: WithCode, n_episodes: int, seed: int) -> tuple["Agent", Floats]:
        """Act and learn on one individual's own steps. Returns the tuned agent and each episode's return."""
        if n_episodes < 1:
            raise InputError(f"n_episodes is {n_episodes}. Give at least 1.")
        settings = self.settings
        recorded = gym.wrappers.RecordEpisodeStatistics(individual, buffer_length=n_episodes)
        with _contained():
            learner = self._learner(
                [recorded],
                seed,
                train_freq=settings.tuning_interval,
                gradient_steps=settings.tuning_updates,
                learning_starts=settings.exploration_steps if self.weights is None else 0,
            )
            learner.learn(n_episodes * MAX_EPISODE_STEPS, callback=StopTrainingOnMaxEpisodes(n_episodes))
        if len(recorded.return_queue) < n_episodes:
            raise InputError(ENDLESS)
        return self._after(learner), np.array(recorded.return_queue, dtype=float)

    def returns(self, individuals: Sequence[WithCode], seed: int) -> Floats:
        """One episode's undiscounted return for each individual, with no exploration and no learning."""
        with _contained():
            learner = self._learner(individuals[:1], seed, buffer_size=1)
            seen = np.stack([env.reset(seed=seed + number)[0] for number, env in enumerate(individuals)])
            totals, going = np.zeros(len(seen)), np.ones(len(seen), dtype=bool)
            for _ in range(MAX_EPISODE_STEPS):
                actions = learner.predict(seen, deterministic=True)[0]
                for number in np.flatnonzero(going).tolist():
                    seen[number], reward, terminal, truncated, _ = individuals[number].step(actions[number])
                    totals[number] += float(reward)
                    going[number] = not (terminal or truncated)
                if not going.any():
                    return totals
        raise InputError(ENDLESS)

    def actor(self, individual: WithCode) -> Any:
        """The Stable-Baselines3 policy, for ``predict``. ``individual`` gives only the spaces."""
        with _contained():
            return self._learner([individual], self.settings.seed, buffer_size=1).policy

    def _learner(self, envs: Sequence[Env], seed: int, **changes: Any) -> OffPolicyAlgorithm:
        settings = self.settings
        zeros = np.zeros(envs[0].action_space.shape or ())
        options = {
            "learning_rate": settings.learning_rate if self.weights is None else settings.tuning_rate,
            "buffer_size": settings.buffer_size,
            "learning_starts": 0,
            "batch_size": settings.batch_size,
            "tau": settings.target_rate,
            "gamma": settings.gamma,
            "action_noise": NormalActionNoise(zeros, zeros + settings.action_noise),
            "policy_kwargs": {"net_arch": list(settings.hidden_sizes), "optimizer_kwargs": {"fused": FUSED}},
        }
        scaled = partial(gym.wrappers.TransformReward, func=lambda r: settings.reward_scale * float(r))
        side_by_side = DummyVecEnv([partial(scaled, env) for env in envs])
        learner: OffPolicyAlgorithm = ALGORITHMS[settings.algorithm](
            "MlpPolicy", side_by_side, seed=seed, device="cpu", **options | changes
        )
        learner.set_logger(Logger(None, []))  # the default one leaves a folder behind
        if isinstance(learner, TD3):  # DDPG is one too; SAC's entropy does this job
            _penalise_output(learner.actor.mu[-2], settings.saturation_penalty)
        if self.weights is not None:
            weights = {name: torch.tensor(array) for name, array in self.weights.items()}
            temperature = weights.pop("log_ent_coef", None)
            try:
                learner.policy.load_state_dict(weights)
            except RuntimeError:
                raise InputError(
                    "This individual's state, action or code has another size than the policy was trained on."
                ) from None
            if temperature is not None:
                learner.log_ent_coef.data.copy_(temperature)  # type: ignore[attr-defined]
        return learner

    def _after(self, learner: OffPolicyAlgorithm) -> "Agent":
        weights = dict(learner.policy.state_dict())
        if isinstance(learner, SAC):
            weights["log_ent_coef"] = learner.log_ent_coef
        return replace(self, weights={name: part.detach().numpy().copy() for name, part in weights.items()})


def _penalise_output(layer: torch.nn.Module, penalty: float) -> None:
    """Add penalty × the batch's mean square of the layer's output to any loss that is computed from it.

    Early in training the critic favours full force, and drives the actor far into its tanh. There the
    gradient is zero, so an actor that pushes one way for ever stays so after the critic has learned better.
    """

    def hook(_layer: torch.nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        if output.requires_grad:
            pull = 2 * penalty * output.detach() / len(output)
            output.register_hook(lambda gradient: gradient + pull)  # type: ignore[no-untyped-call]

    layer.register_forward_hook(hook)


@contextmanager
def _contained() -> Iterator[None]:
    """Stable-Baselines3 seeds the global generators. Leave the caller's as they were."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with one_thread(), seeded(0), torch.enable_grad():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
