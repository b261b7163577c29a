"""Q and the density ratio ω = d^π / d^b, from transitions whose action is known only through weights.

The weights may be EM's posterior, the record's indicator, or the record's signed bridge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.regression import cross_product, pick, weighty_chunks
from unseen.evaluation.sieve import Penalty, Steps

STEADY = 1.2
_STEADYING = (8.0, 64.0, 512.0)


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
        for rows in weighty_chunks(np.abs(weights).sum(axis=0)):
            now, following = pick(steps.now, rows), pick(steps.following, rows)
            right = np.empty((sums.shape[2], now.shape[1]), dtype=now.dtype)
            right[:size], right[-2], right[-1] = now, known[rows], steps.reward[rows]
            for place, b in zip(right[size:-2].reshape(len(taken), *now.shape), taken, strict=True):
                np.multiply(following, steps.policy_next[b, rows].astype(now.dtype), out=place)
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
        scale = len(action_ratio) * (1 - gamma)
        self._system = (gram + np.diag(raised) - gamma * onward) / scale
        self._gram, self._smooth_penalty = gram, np.diag(raised * penalty.smooth) / scale

    def coefficients(self, start: Floats) -> Floats:
        """For the mean features of the initial states."""
        return np.linalg.solve(self._system, start)

    def steadied(self, start: Floats) -> tuple[Floats, float]:
        """The coefficients under the first penalty that they do not hang on, and the factor on that penalty.

        A few rows that lead from a rare region back into it make the equations nearly singular there, and w
        wild. A slightly larger penalty on the smooth features then cuts its second moment sharply, which it
        never does where the log has data.
        """
        found, factor = self.coefficients(start), 1.0
        for larger in _STEADYING if self._smooth_penalty.any() else ():
            other = np.linalg.solve(self._system + (larger - 1) * self._smooth_penalty, start)
            if found @ self._gram @ found <= STEADY * (other @ self._gram @ other):
                break
            found, factor = other, larger
        return found, factor
