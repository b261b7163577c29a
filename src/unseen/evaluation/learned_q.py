"""Fitted Q evaluation with a user's regressor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.learners import as_features, fit_weighted, prototype
from unseen.evaluation.sieve import Steps

MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False)
class Unmixing:
    """Signed weights cannot be sample weights. Regress on the record instead, and undo the mixing."""

    error_rates: Floats
    behaviour: Callable[[Floats], Floats]
    """b(a | s) from the design."""

    def __call__(self, by_record: Floats, design: Floats) -> Floats:
        behaviour = self.behaviour(design)
        recorded = self.error_rates.T @ behaviour
        return np.asarray(np.linalg.inv(self.error_rates).T @ (recorded * by_record) / behaviour)


class LearnedQ:
    """Iterate Q ← regression of R + γV(S′) on the design, from the sieve's Q, until it stops moving."""

    def __init__(
        self,
        learner: Any,
        steps: Steps,
        size: int,
        weights: Floats,
        start: Callable[[Floats], Floats],
        gamma: float,
        seed: int,
        unmixing: Unmixing | None = None,
    ) -> None:
        learner, features = prototype(learner, "q_learner"), as_features(steps.now[:size])
        self._size, self._unmixing = size, unmixing
        known = steps.known_return(gamma)
        onward = (steps.policy_next * start(steps.following)).sum(axis=0)
        rounds = int(np.clip(np.log(0.01) / np.log(max(gamma, 1e-9)) + 1, 1, MOST_ROUNDS))
        for _ in range(rounds):
            self._models = [fit_weighted(learner, features, known + gamma * onward, w, seed) for w in weights]
            before, onward = onward, (steps.policy_next * self(steps.following)).sum(axis=0)
            if np.abs(onward - before).mean() <= 1e-3 * (1 - gamma) * onward.std():
                break

    def __call__(self, features: Floats) -> Floats:
        design = features[: self._size]
        rows = as_features(design)
        predicted = np.array([model.predict(rows) for model in self._models])
        return predicted if self._unmixing is None else self._unmixing(predicted, design)
