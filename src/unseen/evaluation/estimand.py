"""What is estimated: V(π) = E Σ γᵗ Rₜ, summed for ever and not normalised.

A terminal step leads to an absorbing state that earns a constant c per step, so V = c / (1 − γ) there (ours).
No other module of evaluation does arithmetic with 1 − γ.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.logs import rewards
from unseen.transitions import Transitions

Amount = TypeVar("Amount", float, Floats)

FORGOTTEN = 0.01
"""An iteration has run long enough when the discount leaves this much of where it started."""


@dataclass(frozen=True, eq=False)
class Estimand:
    gamma: float
    initial_states: pd.DataFrame | None = None
    """The user's own starting states. Without them, each episode's first."""

    def total(self, per_step: Amount) -> Amount:
        """The value of earning ``per_step`` at every step."""
        return per_step / (1 - self.gamma)

    def per_step(self, total: Amount) -> Amount:
        """The inverse of `total`."""
        return total * (1 - self.gamma)

    def discount(self, steps: Ints) -> Floats:
        """γᵗ."""
        return np.asarray(self.gamma**steps, dtype=float)

    def after_end(self, terminal_reward: Floats) -> Floats:
        """γ·V(S′) after a terminal step. The terminal reward is zero on other steps, and so is this."""
        return self.gamma * self.total(terminal_reward)

    def known_return(self, log: Transitions) -> Floats:
        """Per row, the part of R + γV(S′) that needs no model: the reward, and all that follows an end."""
        return rewards(log) + self.after_end(log.terminal_reward)

    def value_range(self, log: Transitions) -> tuple[float, float]:
        """No value lies beyond that of ending at once, or of the lowest or highest step's reward for ever."""
        earned = np.where(log.terminal, self.known_return(log), self.total(rewards(log)))
        return float(earned.min()), float(earned.max())

    def iterations(self, most: int) -> int:
        """How many Bellman updates it takes to forget the starting guess, up to ``most``."""
        return int(min(np.log(FORGOTTEN) / np.log(self.gamma) + 1, most)) if self.gamma else 1

    @property
    def slowest_contraction(self) -> float:
        """The Bellman operator contracts by γ. A fitted one may be slower, by up to half of the way to 1."""
        return (1 + self.gamma) / 2
