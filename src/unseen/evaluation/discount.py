"""The sum of the discounts. No other module of evaluation does arithmetic with 1 − γ."""

import numpy as np

from unseen.arrays import Floats, Ints


def discounted_steps(gamma: float, count: "int | Ints | None") -> Floats:
    """1 + γ + γ² + …, over ``count`` steps, or for ever if that is None."""
    if gamma == 1:
        return np.asarray(count, dtype=float)
    return np.asarray((1 if count is None else 1 - np.float64(gamma) ** count) / (1 - gamma))
