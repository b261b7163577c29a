"""The basis in which Q and the density ratio are fitted. It grows slowly with the number of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.encoding import Encoder, StateForm
from unseen.evaluation.regression import chunks, total_by
from unseen.evaluation.views import rewards
from unseen.transitions import Transitions

Rule: TypeAlias = Callable[[pd.DataFrame], Floats]
"""A policy, from states to an (actions, rows) array of probabilities."""

SMOOTH_RIDGE = 3.0
ROWS_PER_FEATURE = 35
MOST_COLUMNS_CROSSED = 6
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

    def smoother(self, factor: float) -> "Penalty":
        return Penalty(self.values * np.where(self.smooth, factor, 1), self.smooth, self.noise)


@dataclass(frozen=True, eq=False)
class Sieve:
    """The design, saturating squares and products of its columns, radial bumps, and the policy itself.

    A threshold policy bends Q near its threshold, so in many dimensions the bumps go on the few columns
    that the policy follows most, and on those in which the model of the log is curved.
    """

    encoder: Encoder
    pairs: Ints
    """(2, products): the design's features that are multiplied."""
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
        columns = _bump_columns(form, design, policy[varies])
        pairs = np.array(np.triu_indices(d)) + 1
        if d > MOST_COLUMNS_CROSSED or room < pairs.shape[1]:
            pairs = np.tile(np.arange(1, 1 + d * (room >= d)), (2, 1))
        n_squares = pairs.shape[1]
        wanted = n_rows ** (1 / 3) * (2 if form.terms and d <= MOST_COLUMNS_CROSSED else 1)
        count = (
            int(min(wanted, 6 ** len(columns), 40, max(room - n_squares, 0))) if bumps and len(columns) else 0
        )
        centres = _spread_out(design[columns], count)
        sharpness = 0.5 * max(count, 1) ** (2 / max(len(columns), 1)) / (6.0 * max(len(columns), 1))
        extra = n_squares + count + len(varies)
        penalty = np.full(form.size + extra, SMOOTH_RIDGE)
        penalty[: form.size] = 1e-3 + (0 if form.cells else 100 * form.size**2 / n_rows)
        penalty[0] = 1e-6
        dtype = np.float64 if n_rows * len(penalty) < _MOST_DOUBLE_PRECISION else np.float32
        shift, scale = np.zeros((extra, 1)), np.ones((extra, 1))
        sieve = cls(encoder, pairs, columns, centres, sharpness, varies, shift, scale, penalty, dtype)
        raw = sieve.features(pilot, policy)[form.size :]
        shift[:], scale[:] = raw.mean(axis=1, keepdims=True), np.maximum(raw.std(axis=1, keepdims=True), 0.05)
        return sieve

    def penalty_for(self, weights: Floats, scale: float = 1.0) -> Penalty:
        """Signed weights make the Gram matrix noisy, above all in the smooth features' small directions."""
        noise = max(1.0, float(np.vdot(weights, weights) / (weights.sum() + 1e-9)))
        smooth = np.arange(len(self.penalty)) >= self.encoder.form.size
        return Penalty(scale * self.penalty * np.where(smooth, noise * min(noise, 300), noise), smooth, noise)

    def features(self, states: pd.DataFrame, policy: Floats) -> Floats:
        size, squares, count = self.encoder.form.size, self.pairs.shape[1], len(self.centres)
        features = self.encoder.design(states, spare=len(self.shift), dtype=self.dtype)
        # From [x; 1; |x|²] to 1 + sharpness·|x − centre|².
        to_distance = self.sharpness * np.column_stack(
            [-2 * self.centres, (self.centres**2).sum(axis=1) + 1 / self.sharpness, np.ones(count)]
        )
        for rows in chunks(len(states) if len(self.shift) else 0):
            part = features[:, rows]
            extra, columns = part[size:], part[: 1 + len(self.encoder.form.continuous)]
            saturated = columns / np.sqrt(1 + columns * columns / 9)
            extra[:squares] = saturated[self.pairs[0]] * saturated[self.pairs[1]]
            if count:
                points = part[self.bump_columns]
                distances = to_distance @ np.vstack([points, part[0], (points * points).sum(axis=0)])
                distances *= distances
                np.reciprocal(distances, out=extra[squares : squares + count])
            extra[squares + count :] = policy[self.policy_rows, rows]
            extra -= self.shift
            extra *= 1 / self.scale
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


def _bump_columns(form: StateForm, design: Floats, policy: Floats) -> Ints:
    """The features in which Q is likeliest to bend. Bumps in many dimensions are too thin to help."""
    columns = np.arange(1, 1 + len(form.continuous))
    if len(columns) <= 2:
        return columns
    centred = policy - policy.mean(axis=1, keepdims=True)
    ties = np.abs(design[columns] @ centred.T).sum(axis=1) / (np.linalg.norm(centred) + 1e-9)
    leading = np.argsort(-ties, kind="stable")[:3]
    followed = columns[leading[ties[leading] > max(0.5 * ties.max(), 4.0)]].tolist()
    if len(columns) > MOST_COLUMNS_CROSSED:
        return np.array(followed, dtype=int)
    curved = [term.i for term in form.terms if term.i in columns]
    chosen = list(dict.fromkeys([*followed[:2], *curved, *followed]))[:3]
    return np.array(chosen, dtype=int) if chosen or len(columns) > 4 else columns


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
