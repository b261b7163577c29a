"""Q and the density ratio ω = d^π / d^b, from transitions whose action is known only through weights.

The weights may be EM's posterior, the record's indicator, or the record's signed bridge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.regression import chunks, cross_product
from unseen.evaluation.sieve import Penalty, Steps


@dataclass(frozen=True, eq=False)
class Moments:
    """Per action a, the weighted sums of φ(s) times φ(s), π(b | s′)·φ(s′) for each b, and two rewards."""

    gram: Floats
    onward: Floats
    known_return: Floats
    reward: Floats

    @classmethod
    def of(cls, steps: Steps, weights: Floats, gamma: float) -> "Moments":
        k, size = len(weights), len(steps.now)
        taken = [b for b in range(k) if steps.policy_next[b].any()]
        sums, known = np.zeros((k, size, (len(taken) + 1) * size + 2)), steps.known_return(gamma)
        for rows in chunks(len(known)):
            now = steps.now[:, rows]
            onward = [steps.following[:, rows] * steps.policy_next[b, rows].astype(now.dtype) for b in taken]
            right = np.vstack([now, *onward, known[rows], steps.reward[rows]], dtype=now.dtype)
            for a in range(k):
                sums[a] += cross_product(now, weights[a, rows], right)
        full = np.zeros((k, size, k, size))
        full[:, :, taken] = sums[:, :, size:-2].reshape(k, size, len(taken), size)
        return cls(sums[:, :, :size], full.reshape(k, size, k * size), sums[:, :, -2], sums[:, :, -1])

    def unmixed(self, inverse_errors: Floats) -> "Moments":
        """From moments per recorded action to moments per true action."""
        parts = (self.gram, self.onward, self.known_return, self.reward)
        return Moments(*(np.tensordot(inverse_errors.T, part, axes=1) for part in parts))


def block_diagonal(blocks: Floats) -> Floats:
    k, size, _ = blocks.shape
    return np.asarray(np.einsum("ab,aij->aibj", np.eye(k), blocks).reshape(k * size, k * size))


def stable_penalty(gram: Floats, onward: Floats, penalty: Penalty, gamma: float) -> tuple[Floats, float]:
    """The penalty, raised just enough for fitted iteration to converge, and what the design got of that.

    Off-policy iteration can diverge, and signed weights can make the Gram matrix indefinite. The smooth
    features give way first, which only simplifies the model.
    """
    copies = len(gram) // len(penalty.values)
    base, smooth = np.tile(penalty.values, copies), np.tile(penalty.smooth, copies)
    for attempt in range(0 if smooth.any() else 3, 20):
        added = 4.0 ** (attempt - 4) if attempt > 3 else 0.0
        raised = base * np.where(smooth, 8.0 ** min(attempt, 3), 1) + added * np.where(
            base > base[0], 1, 1e-3
        )
        try:
            np.linalg.cholesky(gram + np.diag(raised / 3))  # with room to spare
            if _growth(gamma * np.linalg.solve(gram + np.diag(raised), onward)) < 1 - (1 - gamma) / 2:
                break
        except np.linalg.LinAlgError:
            pass
    return raised, added


def _growth(matrix: Floats) -> float:
    """The spectral radius, from the norms of the 64th and 128th powers."""
    logs, total = [], 0.0
    for _ in range(8):
        norm = float(np.linalg.norm(matrix))
        if norm < 1e-100:
            return 0.0
        logs.append(total := 2 * total + np.log(norm))
        matrix = (matrix / norm) @ (matrix / norm)
    return float(np.exp((logs[-1] - logs[-2]) / 64))


class LinearQ:
    """The fixed point of weighted fitted Q evaluation with ridge regression, found in one solve."""

    def __init__(self, moments: Moments, penalty: Penalty, gamma: float) -> None:
        k, size = moments.reward.shape
        self._moments, gram = moments, block_diagonal(moments.gram)
        onward = moments.onward.reshape(k * size, k * size)
        self._penalty, self.added_penalty = stable_penalty(gram, onward, penalty, gamma)
        self._gram = gram + np.diag(self._penalty)
        self._system = self._gram - gamma * onward
        self.coefficients = np.linalg.solve(self._system, moments.known_return.ravel()).reshape(k, size)

    def __call__(self, features: Floats) -> Floats:
        return combine(self.coefficients, features)

    @cached_property
    def reward_coefficients(self) -> Floats:
        """Those of the mean reward θ_R(s, a)."""
        return np.linalg.solve(self._gram, self._moments.reward.ravel()).reshape(self.coefficients.shape)

    def implied_ratio(self, start: Floats) -> Floats:
        """Coefficients of the weights that this fit puts on residuals; ``start`` is Σ π(a|s₀)φ(s₀)."""
        return np.linalg.solve(self._system.T, start.ravel()).reshape(start.shape)


def combine(coefficients: Floats, features: Floats) -> Floats:
    """A product that never copies a large single-precision basis to double precision."""
    return np.asarray(coefficients.astype(features.dtype, copy=False) @ features, dtype=float)


class StateRatio:
    """The minimax solution w of E[ρ·w(S)·(f(S) − γ·f(S′))] = (1 − γ)·E f(S₀), for all f in the basis.

    ρ is the weighted π/b, and ω(s, a) = w(s)·π(a | s)/b(a | s). Its mean is below one where episodes end.
    """

    def __init__(
        self, steps: Steps, action_ratio: Floats, moments: Moments, penalty: Penalty, gamma: float
    ) -> None:
        gram = cross_product(steps.now, action_ratio, steps.now)
        onward = cross_product(steps.following, action_ratio, steps.now)
        if penalty.noise > 1:
            # A signed ρ is wild, but its mean given the state is one. Use that as a control variate.
            k, size = moments.reward.shape
            plain_gram, plain_onward = (
                moments.gram.sum(axis=0),
                moments.onward.reshape(k, size, k, size).sum((0, 2)),
            )
            excess = (1 - penalty.noise**-4) * (gram - plain_gram)
            onward -= np.linalg.solve(plain_gram + np.diag(penalty.values), plain_onward).T @ excess
            gram -= excess
        raised, self.added_penalty = stable_penalty(gram, onward, penalty, gamma)
        self._system = (gram + np.diag(raised) - gamma * onward) / (len(action_ratio) * (1 - gamma))

    def coefficients(self, start: Floats) -> Floats:
        """For the mean features of the initial states."""
        return np.linalg.solve(self._system, start)
