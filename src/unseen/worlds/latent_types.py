"""Simulated individualized MDPs, in which a fixed hidden factor l shapes every transition.

With Q and C random orthogonal 3×3 matrices, B 3×2 with orthonormal columns, and s₀ and a uniform on (−1, 1):

    x = tanh(0.6 Q s + B a + 0.5 C l) + 0.3 ε,        s′ = x + 0.5 tanh x

``case1``     l = (y − 1.5, 0, 0) with y ~ Cat(.1, .2, .3, .4)
``case2``     l is three centred category indices, with 2, 3 and 4 levels: 24 types
``case3``     l is N(0, 1), U(0, 1) and Exp(1), standardised: no types
``response``  x = tanh(0.6 Q s + B Rot(90° y) a) + 0.3 ε: types look alike, and respond differently
``none``      l = 0: one type

The three cases follow the kinds of factor in Sun et al. (2024). The equations and the last two are ours.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import ortho_group

from unseen.arrays import Floats, Ints
from unseen.errors import InputError, suggest
from unseen.transitions import Transitions

NOISE_SD = 0.3
_FOUR = (0.1, 0.2, 0.3, 0.4)
_CATEGORIES: dict[str, tuple[tuple[float, ...], ...]] = {
    "case1": (_FOUR,),
    "case2": ((0.1, 0.9), (0.2, 0.3, 0.5), _FOUR),
    "case3": (),
    "response": (_FOUR,),
    "none": ((1.0,),),
}
CASES = tuple(_CATEGORIES)
_STATE, _ACTION, _NEXT = ["s1", "s2", "s3"], ["a1", "a2"], ["next1", "next2", "next3"]


@dataclass(frozen=True, eq=False)
class Population:
    """Simulated individuals. Only ``log`` may reach an estimator."""

    frame: pd.DataFrame
    """One row per step. Here: ``id``, ``t``, ``s1`` to ``s3``, ``a1``, ``a2`` and ``next1`` to ``next3``."""
    log: Transitions
    types: Ints | None
    """None in Case 3."""
    factor: Floats
    """One row per individual: l without its constant entries, or the rotation's cosine and sine."""


@dataclass(frozen=True)
class TypeWorld:
    """One of the worlds above. ``seed`` draws its matrices."""

    case: str
    seed: int = 0

    def __post_init__(self) -> None:
        if self.case not in CASES:
            raise InputError(f"There is no world called {self.case!r}. {suggest(self.case, CASES)}")

    @property
    def shares(self) -> Floats:
        """The probability of each type."""
        if self.case == "case3":
            raise InputError("Case 3 has a continuous factor and no types. Use the population's `factor`.")
        return np.asarray(reduce(np.kron, map(np.array, _CATEGORIES[self.case])))

    def sample(self, n_individuals: int, n_steps: int, seed: int = 0) -> Population:
        rng = np.random.default_rng([self.seed, seed, 1])
        types, factor = self._draw(n_individuals, rng)
        actions = rng.uniform(-1, 1, (n_individuals, n_steps, 2))
        states = np.empty((n_individuals, n_steps + 1, 3))
        states[:, 0] = rng.uniform(-1, 1, (n_individuals, 3))
        for t in range(n_steps):
            x = self._mean(states[:, t], actions[:, t], factor) + rng.normal(0, NOISE_SD, (n_individuals, 3))
            states[:, t + 1] = x + 0.5 * np.tanh(x)
        cells = np.concatenate([states[:, :-1], actions, states[:, 1:]], axis=2).reshape(-1, 8)
        frame = pd.DataFrame(cells, columns=_STATE + _ACTION + _NEXT)
        frame["id"], frame["t"] = np.divmod(np.arange(len(frame)), n_steps)
        log = Transitions.from_frame(frame, "id", "t", _STATE, _ACTION, None, next_state=_NEXT)
        return Population(frame, log, types, factor)

    def bayes_posterior(self, log: Transitions) -> Floats:
        """P(type | trajectory) under the true model: the ceiling for any method."""
        return np.asarray(softmax(self._log_likelihood(log, self._factors) + np.log(self.shares), axis=1))

    def bayes_factor(self, log: Transitions, n_draws: int = 4000) -> Floats:
        """E(factor | trajectory) under the true model; by sampling from the prior in Case 3."""
        if self.case != "case3":
            return self.bayes_posterior(log) @ self._factors
        draws = self._draw(n_draws, np.random.default_rng([self.seed, 2]))[1]
        return np.asarray(softmax(self._log_likelihood(log, draws), axis=1) @ draws)

    @cached_property
    def _matrices(self) -> Floats:
        return np.asarray(ortho_group.rvs(3, size=3, random_state=np.random.default_rng([self.seed, 0])))

    @cached_property
    def _factors(self) -> Floats:
        """The factor of each type."""
        if self.case == "response":
            return np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])
        centred = [np.arange(len(shares)) - (len(shares) - 1) / 2 for shares in _CATEGORIES[self.case]]
        return np.array(list(product(*centred)))

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Ints | None, Floats]:
        if self.case == "case3":
            parts = [rng.normal(size=n), (rng.uniform(size=n) - 0.5) * 12**0.5, rng.exponential(size=n) - 1]
            return None, np.column_stack(parts)
        types = rng.choice(len(self.shares), size=n, p=self.shares)
        return types, self._factors[types]

    def _mean(self, state: Floats, action: Floats, factor: Floats) -> Floats:
        q, b, c = self._matrices
        if self.case == "response":
            cos, sin = factor[..., :1], factor[..., 1:]
            push = (cos * action + sin * action[:, ::-1] * [-1, 1]) @ b[:, :2].T
        else:
            push = action @ b[:, :2].T + 0.5 * factor @ c[:, : factor.shape[-1]].T
        return np.asarray(np.tanh(0.6 * state @ q.T + push))

    def _log_likelihood(self, log: Transitions, factors: Floats) -> Floats:
        """Per individual and candidate factor, up to a Jacobian that is the same for every candidate."""
        state, following = log.state.to_numpy(), log.next_state.to_numpy()
        action = np.asarray(log.action, dtype=float)
        x = following.copy()
        for _ in range(8):  # Newton's method undoes s′ = x + 0.5 tanh x
            x -= (x + 0.5 * np.tanh(x) - following) / (1.5 - 0.5 * np.tanh(x) ** 2)
        errors = (((x - self._mean(state, action, factor)) ** 2).sum(axis=1) for factor in factors)
        totals = np.column_stack([np.bincount(log.subject, error, log.n_subjects) for error in errors])
        return -totals / (2 * NOISE_SD**2)
