"""Simulated patients with a hidden confounder, in a process so small that its strength is solved exactly.

The analyst sees a grade of severity. Frailty is hidden: it makes treatment likelier, lowers the reward and
worsens the grade. It is drawn anew at each step, or once for good. Arrays are (grade, frailty, action).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from unseen.arrays import Floats
from unseen.policy import PolicySpec, parse_policy
from unseen.transitions import Transitions
from unseen.worlds.finite import RECORD_RATES
from unseen.worlds.hidden_actions import draw

N_SUBJECTS, N_STEPS, GAMMA = 2_000, 6, 0.7
"""The discount is for the endless sum. It leaves little beyond the steps of a log."""
GRADES = np.arange(5.0)
GRADE, FRAILTY, ACTION = np.meshgrid(GRADES, [-1.0, 1.0], [0.0, 1.0], indexing="ij")
START = np.outer([0.15, 0.25, 0.3, 0.2, 0.1], [0.5, 0.5])
NOISE, SPREAD = 1.0, 0.9
"""Standard deviations: of the reward's noise, and of the next grade."""
ENDLESS_STEPS = 80
"""By then the discount leaves less than 10⁻¹² of a reward."""
UNSEEN = 1e-12
"""A variance below this is rounding."""


@dataclass(frozen=True)
class Strength:
    """The two shares of `unseen.evaluation.strength`, each at the step where it is greatest."""

    outcome: float
    treatment: float


@dataclass(frozen=True)
class ConfoundedWorld:
    lasts: bool = False
    horizon: int | None = N_STEPS
    """None for the endless sum."""
    on_treatment: float = 0.5
    """In log-odds, for a unit of frailty, which is −1 or 1."""
    on_outcome: float = 0.4
    """On the reward. The next grade moves by half of it."""

    @property
    def gamma(self) -> float:
        return GAMMA if self.horizon is None else 1.0

    @property
    def usual_care(self) -> Floats:
        return np.asarray(expit((2 * ACTION - 1) * (0.4 * (GRADE - 2) + self.on_treatment * FRAILTY)))

    @property
    def reward(self) -> Floats:
        return np.asarray(-0.5 * GRADE + ACTION * (0.4 + 0.2 * GRADE) - self.on_outcome * FRAILTY)

    @property
    def moves(self) -> Floats:
        """(grade, frailty, action, next grade, next frailty)."""
        centre = 0.9 + 0.7 * GRADE - 0.7 * ACTION + self.on_outcome / 2 * FRAILTY
        grades = np.exp(-0.5 * ((GRADES - centre[..., None]) / SPREAD) ** 2)
        frailty = np.eye(2) if self.lasts else np.full((2, 2), 0.5)
        return np.asarray(np.einsum("suat,uv->suatv", grades / grades.sum(axis=-1, keepdims=True), frailty))

    def simulate(self, seed: int, n_subjects: int = N_SUBJECTS) -> pd.DataFrame:
        """One row per step. ``a`` is the record."""
        rng, moves, steps = np.random.default_rng(seed), self.moves, []
        grade, frail = np.divmod(rng.choice(START.size, n_subjects, p=START.ravel()), 2)
        for step in range(self._log_steps):
            action = draw(self.usual_care[grade, frail], rng)
            reward = self.reward[grade, frail, action] + NOISE * rng.normal(size=n_subjects)
            row = {"grade": grade, "frail": frail, "true_action": action, "r": reward}
            grade, frail = np.divmod(draw(moves[grade, frail, action].reshape(n_subjects, -1), rng), 2)
            row |= {"next_grade": grade, "next_frail": frail, "a": draw(RECORD_RATES[action], rng)}
            steps.append(pd.DataFrame({"id": np.arange(n_subjects), "t": step, **row}))
        return pd.concat(steps, ignore_index=True)

    def log(
        self, table: pd.DataFrame, action: str = "a", state: tuple[str, ...] = ("grade",), **options: Any
    ) -> Transitions:
        following = [f"next_{name}" for name in state]
        return Transitions.from_frame(table, "id", "t", list(state), action, "r", following, **options)

    def true_value(self, policy: PolicySpec | None) -> float:
        """None is usual care."""
        return float((self._visits(policy) * self.reward).sum())

    def strength(self, policy: PolicySpec, versus: PolicySpec | None) -> Strength:
        """From the definitions in `docs/confounding.md`, for policies that toss no coin of their own."""
        logged, usual = self._logged, self._weights(None)
        (first, gap_1, noise_1), (second, gap_2, noise_2) = (
            (self._weights(own), *self._residuals(own)) for own in (policy, versus)
        )
        short_1, short_2 = self._seen(first), self._seen(second)
        leads = 1.0 if versus is None else (1 + np.sign(short_1 - short_2)) / 2
        parts = [
            (
                first - short_1 - (0 if versus is None else second - short_2),
                short_1 - (self._seen(usual) if versus is None else short_2),
                leads * gap_1**2 + (1 - leads) * gap_2**2,
                leads * self._mean_square(noise_1) + (1 - leads) * self._mean_square(noise_2),
            )
        ]
        if versus is not None:
            behind = np.where(short_1 < short_2, first - short_1, second - short_2)
            of_residual = self._mean_square(noise_1 - noise_2, 0.0)
            parts.append((behind, np.minimum(short_1, short_2), (gap_1 - gap_2) ** 2, of_residual))
        shares = []
        for hidden, weight, explained, residual in parts:
            sums = [(logged * own).sum(axis=(1, 2, 3)) for own in (hidden**2, weight**2, explained, residual)]
            counts = (sums[1] > UNSEEN) & (sums[3] > UNSEEN)
            shares += [(c / d, a / (a + b)) for a, b, c, d in np.transpose(sums)[counts]]
        return Strength(*np.max(shares, axis=0).tolist())

    @property
    def _log_steps(self) -> int:
        return self.horizon or N_STEPS

    @property
    def _logged(self) -> Floats:
        """(models, grade, frailty, action): the log's rows at each step, or all of them if endless."""
        visits = self._walk(None, self._log_steps)
        return visits if self.horizon else visits.mean(axis=0, keepdims=True)

    def _visits(self, policy: PolicySpec | None) -> Floats:
        """As `_logged`, under the policy and discounted."""
        if self.horizon:
            return self._walk(policy, self.horizon)
        discounts = GAMMA ** np.arange(ENDLESS_STEPS)
        return np.tensordot(discounts, self._walk(policy, ENDLESS_STEPS), 1)[None]

    def _walk(self, policy: PolicySpec | None, n_steps: int) -> Floats:
        states, visits, moves = START, [], self.moves
        for step in range(n_steps):
            visits.append(
                states[..., None] * (self.usual_care if policy is None else self._acts(policy, step))
            )
            states = np.tensordot(visits[-1], moves, 3)
        return np.array(visits)

    def _chances(self, policy: PolicySpec | None, step: int) -> tuple[Floats, Floats]:
        """(grade, 1, action): the policy's and usual care's, as an analyst without frailty has them."""
        logged = self._logged[step if self.horizon else 0].sum(axis=1)
        usual = chances = logged / logged.sum(axis=1, keepdims=True)
        if policy is not None:
            states = pd.DataFrame({"grade": GRADES, "step": step})
            chances = parse_policy("policy", policy).probabilities(states, (0, 1), usual=usual)
        return chances[:, None], usual[:, None]

    def _acts(self, policy: PolicySpec, step: int) -> Floats:
        """A policy overrules usual care's own choice as seldom as its chances allow."""
        chances, usual = self._chances(policy, step)
        left = (chances / usual).min(axis=-1, keepdims=True)
        return np.asarray(chances + left * (self.usual_care - usual))

    def _weights(self, policy: PolicySpec | None) -> Floats:
        """Those that adjust for frailty too."""
        return self._visits(policy) / self._logged

    def _seen(self, values: Floats) -> Floats:
        """Their mean given the grade and the action."""
        logged = self._logged
        return np.asarray((logged * values).sum(axis=2, keepdims=True) / logged.sum(axis=2, keepdims=True))

    def _residuals(self, policy: PolicySpec | None) -> tuple[Floats, Floats]:
        """R + γV(S′) − Q, for the Q of one who sees no frailty, without the reward's noise.

        First its mean given frailty too, and then its value at each next grade.
        """
        logged, to_grade = self._logged, self.moves.sum(axis=-1)
        value, residuals = np.zeros(len(GRADES)), list[Floats]()
        for step in reversed(range(self.horizon or ENDLESS_STEPS)):
            rows, target = logged[step if self.horizon else 0], self.reward[..., None] + self.gamma * value
            q = (rows * (to_grade * target).sum(axis=-1)).sum(axis=1, keepdims=True)
            q /= rows.sum(axis=1, keepdims=True)
            residuals.insert(0, target - q[..., None])
            value = (self._chances(policy, step)[0] * q).sum(axis=(1, 2))
        by_next = np.array(residuals[: len(logged)])
        return (to_grade * by_next).sum(axis=-1), by_next

    def _mean_square(self, by_next: Floats, noise: float = NOISE) -> Floats:
        return np.asarray((self.moves.sum(axis=-1) * by_next**2).sum(axis=-1) + noise**2)
