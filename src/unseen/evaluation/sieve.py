"""The basis in which Q and the density ratio are fitted. It grows slowly with the number of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.encoding import Encoder
from unseen.evaluation.regression import chunks, total_by
from unseen.evaluation.views import rewards
from unseen.transitions import Transitions

Rule: TypeAlias = Callable[[pd.DataFrame], Floats]
"""A policy, from states to an (actions, rows) array of probabilities."""

SMOOTH_RIDGE = 3.0
ROWS_PER_FEATURE = 60
_PILOT_ROWS = 2_000
_MOST_DOUBLE_PRECISION = 30_000_000


@dataclass(frozen=True, eq=False)
class Steps:
    """Transitions in the basis, with the target policy at both ends. A terminal step has no next state."""

    now: Floats
    following: Floats
    policy_now: Floats
    policy_next: Floats
    reward: Floats
    terminal_reward: Floats

    def known_return(self, gamma: float) -> Floats:
        """The reward, plus γ·c/(1 − γ) where the step ends in an absorbing state."""
        return self.reward + gamma / (1 - gamma) * self.terminal_reward


@dataclass(frozen=True, eq=False)
class Penalty:
    """Ridge penalties per feature, in rows' worth, and which features lie beyond the design."""

    values: Floats
    smooth: Flags
    noise: float
    """Σw² / Σw of the weights that it is for, and at least one: above one only for signed weights."""


@dataclass(frozen=True, eq=False)
class Sieve:
    """The design, a saturating square of each continuous column, radial bumps, and the policy itself.

    A threshold policy bends Q near its threshold, so in many dimensions the bumps go on the few columns
    that the policy follows most.
    """

    encoder: Encoder
    n_squares: int
    bump_columns: Ints
    centres: Floats
    sharpness: float
    policy_rows: Ints
    shift: Floats
    scale: Floats
    penalty: Floats
    dtype: type

    @classmethod
    def fit(cls, encoder: Encoder, states: pd.DataFrame, rule: Rule, bumps: bool = True) -> "Sieve":
        form, n_rows = encoder.form, len(states)
        pilot = states.iloc[np.random.default_rng(0).permutation(n_rows)[:_PILOT_ROWS]]
        design, policy = encoder.design(pilot), rule(pilot)
        d, room = len(form.continuous), n_rows // ROWS_PER_FEATURE - form.size
        varies = np.flatnonzero(policy[1:].std(axis=1) > 1e-6) + 1
        varies = varies[:0] if form.cells else varies
        columns = np.arange(1, 1 + d)
        if d > 4:
            centred = policy[varies] - policy[varies].mean(axis=1, keepdims=True)
            ties = np.abs(design[columns] @ centred.T).sum(axis=1) / (np.linalg.norm(centred) + 1e-9)
            leading = np.argsort(-ties, kind="stable")[:3]
            columns = columns[leading[ties[leading] > max(0.5 * ties.max(), 4.0)]]
        n_squares = d if room >= d else 0
        count = (
            int(min(n_rows ** (1 / 3), 6 ** len(columns), 40, max(room - n_squares, 0)))
            if len(columns)
            else 0
        )
        count *= bumps
        centres = _spread_out(design[columns], count)
        sharpness = 0.5 * max(count, 1) ** (2 / max(len(columns), 1)) / (6.0 * max(len(columns), 1))
        extra = n_squares + count + len(varies)
        penalty = np.full(form.size + extra, SMOOTH_RIDGE)
        penalty[: form.size] = 1e-3 + (0 if form.cells else 100 * form.size**2 / n_rows)
        penalty[0] = 1e-6
        dtype = np.float64 if n_rows * len(penalty) < _MOST_DOUBLE_PRECISION else np.float32
        shift, scale = np.zeros((extra, 1)), np.ones((extra, 1))
        sieve = cls(encoder, n_squares, columns, centres, sharpness, varies, shift, scale, penalty, dtype)
        raw = sieve.features(pilot, policy)[form.size :]
        shift[:], scale[:] = raw.mean(axis=1, keepdims=True), np.maximum(raw.std(axis=1, keepdims=True), 0.05)
        return sieve

    def penalty_for(self, weights: Floats, scale: float = 1.0) -> Penalty:
        """Signed weights make the Gram matrix noisy, above all in the smooth features' small directions."""
        noise = max(1.0, float(np.vdot(weights, weights) / (weights.sum() + 1e-9)))
        smooth = np.arange(len(self.penalty)) >= self.encoder.form.size
        return Penalty(
            scale * self.penalty * np.where(smooth, min(noise**4, 300 * noise), noise), smooth, noise
        )

    def features(self, states: pd.DataFrame, policy: Floats) -> Floats:
        size, squares, count = self.encoder.form.size, self.n_squares, len(self.centres)
        features = self.encoder.design(states, spare=len(self.shift), dtype=self.dtype)
        for rows in chunks(len(states) if len(self.shift) else 0):
            part = features[:, rows]
            extra, squared = part[size:], part[1 : 1 + squares] ** 2
            extra[:squares] = squared / (1 + squared / 9)
            if count:
                points = part[self.bump_columns]
                distances = (points**2).sum(axis=0) - 2 * self.centres @ points
                distances += (self.centres**2).sum(axis=1)[:, None]
                distances *= self.sharpness
                distances += 1
                np.divide(1, distances * distances, out=extra[squares : squares + count])
            extra[squares + count :] = policy[self.policy_rows, rows]
            extra -= self.shift
            extra /= self.scale
        return features

    def steps(self, log: Transitions, rule: Rule) -> Steps:
        policy_now, live = rule(log.state), ~log.terminal
        policy_next = np.zeros_like(policy_now)
        if live.any():  # a policy is never shown the blank state after an end
            policy_next[:, live] = rule(log.next_state if live.all() else log.next_state[live])
        following = self.features(log.next_state, policy_next)
        following[:, log.terminal] = 0
        now = self.features(log.state, policy_now)
        return Steps(now, following, policy_now, policy_next, rewards(log), log.terminal_reward)


def _spread_out(points: Floats, count: int) -> Floats:
    """Centres that cover the points: a little k-means from the first ones, which are in random order."""
    centres = points[:, :count].T.copy()
    for _ in range(3 if count else 0):
        nearest = ((centres**2).sum(axis=1) - 2 * points.T @ centres.T + 1e-9 * np.arange(count)).argmin(
            axis=1
        )
        sizes = np.bincount(nearest, minlength=count)[:, None]
        sums = np.stack([total_by(nearest, row, count) for row in points], axis=1)
        centres = (sums + 1e-3 * centres) / (sizes + 1e-3)
    return centres
