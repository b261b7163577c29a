"""The basis in which Q and the density ratio are fitted. It grows slowly with the number of rows."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.learners.ridge import CURVE, DESIGN, FREE
from unseen.evaluation.logs import rewards
from unseen.evaluation.numerics import MOST_DOUBLE_PRECISION, NO_ROWS, VANISHING, chunks, pick

PolicyRule: TypeAlias = Callable[[pd.DataFrame], Floats]
"""A policy, from states to (actions, rows) probabilities. They are all zero where usual care decides."""

# How large the basis is.
ROWS_PER_FEATURE = 35
"""Features beyond the design are added only while each has this many rows to be fitted on."""
MOST_COLUMNS_SQUARED = 16
"""More columns get only the terms that were selected: all their squares would triple the time for little."""
SATURATION = 3
"""In standard deviations: squares level off beyond it, and so extrapolate no curve."""
MOST_BUMPS, BUMPS_PER_COLUMN = 40, 6
"""Bumps grow with the cube root of the rows, up to these numbers in all and along one column."""
BUMP_WIDTH = 12.0
"""Sets a bump's squared width, per column, to that of its share of the standardised states."""
MOST_BUMP_COLUMNS = 3
"""Bumps in more dimensions are too thin to help."""
FEW_COLUMNS, SEVERAL_COLUMNS, MANY_COLUMNS = 2, 4, 6
"""Few columns all get bumps, and several do if nothing singles out some. Past many, only the policy can."""
FOLLOWED_SHARE, FOLLOWED_Z = 0.5, 4.0
"""A policy follows a column whose association with it is half of the strongest, and beyond chance."""
LLOYD_ROUNDS = 3
"""Of k-means. The centres need only cover the states, not be optimal."""
CONSTANT = 1e-6
"""The standard deviation below which a policy's probability does not vary with the state."""
SCALING_ROWS = 2_000
"""Enough random rows to place the bumps, and to scale the features within a few percent."""
LEAST_SCALE = 0.05
"""A nearly constant feature is not blown up to unit variance."""


@dataclass(frozen=True, eq=False)
class BasisRows:
    """Transitions in the basis, with the target policy at both ends. A terminal step has no next state."""

    now: Floats
    following: Floats
    policy_now: Floats
    policy_next: Floats
    reward: Floats
    after_end: Floats
    """γ·V(S′) after a terminal step, and zero elsewhere."""
    weight: Floats
    """The inverse probability weight for missing steps, times the episode's own on the training side."""
    halves: Flags
    """(2, rows): the halves of the subjects. Only training rows have them."""

    @property
    def known_return(self) -> Floats:
        return self.reward + self.after_end

    @cached_property
    def extremes(self) -> Floats:
        """Each feature's largest square, and at least one."""
        largest: Floats = np.maximum(self.now.max(axis=1), -self.now.min(axis=1)).astype(float)
        return np.maximum(largest**2, 1)

    def take(self, rows: Ints) -> "BasisRows":
        return BasisRows(*(getattr(self, field.name).take(rows, axis=-1) for field in fields(self)))

    def products(self, with_now: Floats, with_next: Floats) -> tuple[Floats, Floats]:
        """Σ w·φ(s)·φ(s)ᵀ for each row w of ``with_now``, and Σ w·φ(s)·φ(s′)ᵀ for each of ``with_next``.

        Both are (halves, weights, features, features).
        """
        weights = np.vstack([with_now, with_next]).astype(self.now.dtype)
        sizes = np.abs(weights)
        counts = ~(sizes <= VANISHING * sizes.max(axis=1, keepdims=True, initial=0))
        weights *= counts
        sums = np.zeros((2, len(weights), len(self.now), len(self.now)))
        for half, flags in enumerate(self.halves):
            found = np.flatnonzero(flags & counts.any(axis=0))
            for rows in (found[part] for part in chunks(len(found))):
                now, following = pick(self.now, rows), pick(self.following, rows)
                for i, own in enumerate(pick(weights, rows)):
                    sums[half, i] += (now * own) @ (now if i < len(with_now) else following).T
        return sums[:, : len(with_now)], sums[:, len(with_now) :]

    def next_values(self, q: Callable[[Floats], Floats]) -> Floats:
        """V(S′) under ``q``, and zero after a terminal step."""
        return np.asarray((self.policy_next * q(self.following)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Basis:
    """The design, saturating squares of its columns, radial bumps, and the policy itself.

    A threshold policy bends Q near its threshold, so in many dimensions the bumps go on the few columns
    that the policy follows most, and on those in which the model of the log is curved.
    """

    state: StateFeatures
    n_squares: int
    """One for each continuous column, or none."""
    bump_columns: Ints
    centres: Floats
    sharpness: float
    policy_rows: Ints
    shift: Floats
    scale: Floats
    kinds: Ints
    """Per feature, which penalty falls on it."""
    dtype: type

    @classmethod
    def fit(cls, state: StateFeatures, design: Floats, policy: Floats, bumps: bool = True) -> "Basis":
        """On the training rows' design, and the policy's probabilities there."""
        n_rows = design.shape[1]
        some = np.random.default_rng(0).permutation(n_rows)[:SCALING_ROWS]
        design, policy = pick(design, some), pick(policy, some)
        room = n_rows // ROWS_PER_FEATURE - state.size
        varies = np.flatnonzero(policy.std(axis=1) > CONSTANT)
        if np.allclose(policy.sum(axis=0), 1):  # the rest imply the first
            varies = varies[varies > 0]
        varies = varies[:0] if state.cells else varies
        squares = len(state.continuous) * (len(state.continuous) <= min(room, MOST_COLUMNS_SQUARED))
        columns = _bump_columns(state, design, policy[varies])
        count = _bump_count(state, n_rows, len(columns), room - squares) if bumps else 0
        centres = _spread_out(design[columns], count)
        sharpness = count ** (2 / len(columns)) / (BUMP_WIDTH * len(columns)) if count else 1.0
        extra = squares + count + len(varies)
        kinds = np.repeat([FREE, DESIGN, CURVE], [1, state.size - 1, extra])
        dtype = np.float64 if n_rows * len(kinds) < MOST_DOUBLE_PRECISION else np.float32
        shift, scale = np.zeros((extra, 1)), np.ones((extra, 1))
        unscaled = cls(state, squares, columns, centres, sharpness, varies, shift, scale, kinds, dtype)
        raw = unscaled.features(design, policy)[state.size :]
        shift, scale = raw.mean(axis=1, keepdims=True), raw.std(axis=1, keepdims=True)
        return replace(
            unscaled, shift=shift.astype(float), scale=np.maximum(scale, LEAST_SCALE).astype(float)
        )

    @classmethod
    def design_only(cls, state: StateFeatures) -> "Basis":
        none, kinds = np.empty(0, dtype=np.intp), np.repeat([FREE, DESIGN], [1, state.size - 1])
        empty = np.empty((0, 1))
        return cls(state, 0, none, np.empty((0, 0)), 1.0, none, empty, empty, kinds, np.float64)

    def features(self, design: Floats, policy: Floats, further: Floats | None = None) -> Floats:
        """``further`` features, if there are any, are put after the basis's own."""
        further = design[:0] if further is None else further
        size, squares, count = self.state.size, self.n_squares, len(self.centres)
        features: Floats = np.empty((len(self.kinds) + len(further), design.shape[1]), dtype=self.dtype)
        features[:size], features[len(self.kinds) :] = design, further
        # From [x; 1; |x|²] to 1 + sharpness·|x − centre|².
        to_distance = self.sharpness * np.column_stack(
            [-2 * self.centres, (self.centres**2).sum(axis=1) + 1 / self.sharpness, np.ones(count)]
        )
        for rows in chunks(design.shape[1] if len(self.shift) else 0):
            part = features[: len(self.kinds), rows]
            extra = part[size:]
            extra[:squares] = saturating_squares(part[1 : 1 + squares])
            if count:
                points = part[self.bump_columns]
                distances = to_distance @ np.vstack([points, part[0], (points * points).sum(axis=0)])
                distances *= distances
                np.reciprocal(distances, out=extra[squares : squares + count])
            extra[squares + count :] = policy[self.policy_rows, rows]
            extra -= self.shift
            extra *= 1 / self.scale
        return features

    def rows(
        self,
        log: FollowedLog,
        rule: PolicyRule,
        estimand: Estimand,
        designs: tuple[Floats, Floats],
        further: tuple[Floats | None, Floats | None] = (None, None),
    ) -> BasisRows:
        """``designs`` and ``further`` features are those of the states, and of the next states."""
        policy_now, live = rule(log.state), ~log.terminal
        policy_next = np.zeros_like(policy_now)
        if live.any():  # a policy is never shown the blank state after an end
            policy_next[:, live] = rule(log.next_state if live.all() else log.next_state[live])
        following = self.features(designs[1], policy_next, further[1])
        following[:, log.terminal] = 0
        now = self.features(designs[0], policy_now, further[0])
        after_end, no_halves = (
            estimand.after_end(log.terminal_reward, log.step),
            np.zeros((2, len(log)), dtype=bool),
        )
        return BasisRows(
            now, following, policy_now, policy_next, rewards(log), after_end, np.ones(len(log)), no_halves
        )


def saturating_squares(values: Floats) -> Floats:
    return values**2 / (1 + values**2 / SATURATION**2)


def _bump_columns(state: StateFeatures, design: Floats, policy: Floats) -> Ints:
    """The features in which Q is likeliest to bend."""
    columns = np.arange(1, 1 + len(state.continuous))
    if len(columns) <= FEW_COLUMNS:
        return columns
    centred = policy - policy.mean(axis=1, keepdims=True)
    ties = np.abs(design[columns] @ centred.T).sum(axis=1) / (np.linalg.norm(centred) + NO_ROWS)
    leading = np.argsort(-ties, kind="stable")[:MOST_BUMP_COLUMNS]
    followed = columns[leading[ties[leading] > max(FOLLOWED_SHARE * ties.max(), FOLLOWED_Z)]].tolist()
    if len(columns) > MANY_COLUMNS:
        return np.array(followed, dtype=int)
    curved = [term.i for term in state.terms if term.i in columns]
    chosen = list(dict.fromkeys([*followed[: MOST_BUMP_COLUMNS - 1], *curved, *followed]))[:MOST_BUMP_COLUMNS]
    return np.array(chosen, dtype=int) if chosen or len(columns) > SEVERAL_COLUMNS else columns


def _bump_count(state: StateFeatures, n_rows: int, n_columns: int, room: int) -> int:
    """The cube root of the rows, and twice that where a small state has been seen to curve."""
    is_curved = bool(state.terms) and len(state.continuous) <= MANY_COLUMNS
    wanted = n_rows ** (1 / 3) * (2 if is_curved else 1)
    return int(min(wanted, BUMPS_PER_COLUMN**n_columns, MOST_BUMPS, max(room, 0))) if n_columns else 0


def _spread_out(points: Floats, count: int) -> Floats:
    """Centres that cover the points: k-means from the first ones, which are in random order."""
    if not count:
        return np.empty((0, len(points)))
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # a centre without points stays where it is
        return np.asarray(kmeans2(points.T, points[:, :count].T, LLOYD_ROUNDS, minit="matrix")[0])
