"""What is estimated: V(π) = E Σ γᵗ Rₜ, not normalised: for ever, or up to a horizon and with an outcome.

A terminal step leads to an absorbing state that earns a constant c per step, for as long as steps count
(ours).
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import rewards
from unseen.evaluation.numerics import discounted_steps
from unseen.evaluation.settings import ENDLESS_GAMMA

Amount = TypeVar("Amount", float, Floats)

FORGOTTEN = 0.01
"""An iteration has run long enough when the discount leaves this much of where it started."""


@dataclass(frozen=True, eq=False)
class Estimand:
    gamma: float
    initial_states: pd.DataFrame | None = None
    """The user's own starting states. Without them, each episode's first."""
    horizon: int | None = None
    episodes_per_row: float | None = None
    """Of the user's log, where the rows in hand are copies of it."""

    @classmethod
    def of(cls, log: FollowedLog, gamma: float | None) -> "Estimand":
        if log.outcome is not None and gamma not in (None, 1):
            raise InputError(f"gamma is {gamma}, but an outcome is not discounted. Leave gamma out.")
        if log.horizon is None and gamma == 1:
            raise InputError(
                "gamma is 1, but should be less than 1. For a sum with no discount, set horizon."
            )
        default = ENDLESS_GAMMA if log.horizon is None else 1.0
        return cls(default if gamma is None else gamma, horizon=log.horizon)

    def total(self, per_step: Amount) -> Amount:
        """The value of earning ``per_step`` at every step."""
        return per_step * float(discounted_steps(self.gamma, self.horizon))

    def per_step(self, total: Amount) -> Amount:
        """The inverse of `total`."""
        return total / self.total(1.0)

    def discount(self, steps: Ints) -> Floats:
        """γᵗ."""
        return np.asarray(self.gamma**steps, dtype=float)

    def value_of_end(self, terminal_reward: Floats | float, step: Ints) -> Floats:
        """V(S′) after a terminal step. The terminal reward is zero on other steps, and so is this."""
        left = None if self.horizon is None else np.maximum(self.horizon - 1 - step, 0)
        return terminal_reward * np.broadcast_to(discounted_steps(self.gamma, left), step.shape)

    def after_end(self, terminal_reward: Floats | float, step: Ints) -> Floats:
        """γ·V(S′) after a terminal step."""
        return self.gamma * self.value_of_end(terminal_reward, step)

    def mean_weight(self, log: FollowedLog) -> float:
        """The discounted steps of an endless episode, per row of the log. Weights average about this."""
        return self.total(self.episodes_per_row or log.n_episodes / len(log))

    def known_return(self, log: FollowedLog) -> Floats:
        """Per row, the part of R + γV(S′) that needs no model: the reward, and all that follows an end."""
        return rewards(log) + self.after_end(log.terminal_reward, log.step)

    def beyond_baseline(self, log: FollowedLog, reference: FollowedLog) -> tuple[float, Floats]:
        """The value of always earning the ``reference`` log's means, and each known return beyond it."""
        seen, is_outcome = reference.has_reward, reference.closes & (log.outcome is not None)
        usual, final = (rewards(reference)[seen & rows] for rows in (~is_outcome, is_outcome))
        each = float(usual.mean()) if len(usual) else 0.0
        last = float(final.mean()) - each if len(final) else 0.0
        after = self.after_end((log.terminal & ~log.cut_short) * (log.terminal_reward - each), log.step)
        return self.total(each) + last, rewards(log) - each - last * log.closes + after

    def value_range(self, log: FollowedLog) -> tuple[float, float]:
        """No value lies beyond that of the lowest or highest step's reward, throughout or until an end."""
        if self.horizon is None:
            earned = np.where(log.terminal, self.known_return(log), self.total(rewards(log)))
            return float(earned.min()), float(earned.max())
        if log.is_risk and self.gamma == 1:
            return 0.0, 1.0
        steps, bounds = np.arange(log.n_steps), []
        going_on, ending = (log.has_reward & rows for rows in (~log.closes, log.closes))
        for extreme in (np.min, np.max):
            each = float(extreme(rewards(log)[going_on])) if going_on.any() else 0.0
            values = [self.total(each)] * (log.outcome is None and bool(going_on.any()))
            if ending.any():
                last = extreme(rewards(log)[ending]) + self.after_end(
                    float(extreme(log.terminal_reward[ending])), steps
                )
                values += list(each * discounted_steps(self.gamma, steps) + self.discount(steps) * last)
            bounds.append(float(extreme(values)))
        return bounds[0], bounds[1]

    def iterations(self, most: int) -> int:
        """How many Bellman updates it takes to forget the starting guess, up to ``most``."""
        if self.horizon is not None:
            return min(self.horizon, most)
        return int(min(np.log(FORGOTTEN) / np.log(self.gamma) + 1, most)) if self.gamma else 1

    @property
    def slowest_contraction(self) -> float:
        """The Bellman operator contracts by γ. A fitted one may be slower, by up to half of the way to 1."""
        return (1 + self.gamma) / 2
