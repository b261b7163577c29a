"""Settings of individualized policy learning."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt


class ControlSettings(BaseModel):
    """The learner and its budgets. The defaults suit a small task such as Pendulum, on one core."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    algorithm: Literal["ddpg", "td3", "sac"] = Field(default="ddpg", description="From Stable-Baselines3.")
    seed: int = Field(default=0, ge=0, description="Seed of the networks, the noise and the environments.")
    exploration_steps: int = Field(
        default=60, ge=1, description="Random steps of each training individual. Types are fitted on them."
    )
    exploration_episode: int = Field(
        default=10, ge=1, description="Random steps between resets, so that they cover the states."
    )
    training_steps: int = Field(
        default=1000, ge=1, description="Further steps of each training individual, all side by side."
    )
    training_updates: int = Field(default=4, ge=1, description="Gradient steps after each of those.")
    tuning_interval: int = Field(default=50, ge=1, description="A new individual's steps between updates.")
    tuning_updates: int = Field(default=25, ge=0, description="Gradient steps each time; 0 only infers.")
    hidden_sizes: tuple[PositiveInt, ...] = Field(default=(64, 64), description="Of actor and critic.")
    gamma: float = Field(default=0.98, gt=0, lt=1, description="Discount while learning.")
    learning_rate: float = Field(default=0.002, gt=0, description="Adam's step size from random weights.")
    tuning_rate: float = Field(default=0.0003, gt=0, description="Adam's step size after a warm start.")
    batch_size: int = Field(default=128, ge=2, description="Transitions in a gradient step.")
    target_rate: float = Field(default=0.02, gt=0, le=1, description="τ: how fast target networks follow.")
    action_noise: float = Field(
        default=0.15, ge=0, description="Exploration while learning: the sd, for actions scaled to ±1."
    )
    saturation_penalty: float = Field(
        default=0.001,
        ge=0,
        description="On the square of a DDPG or TD3 actor's output before its tanh, which would otherwise "
        "grow until no gradient passes.",
    )
    reward_scale: float = Field(
        default=0.1, gt=0, description="Multiplies rewards for the learner. Returns are reported unscaled."
    )
    buffer_size: int = Field(default=200_000, ge=1, description="The most transitions that are remembered.")
