"""A second record and the proxies, as numbers x whose mean μₐ(S) differs by the true action (ours).

The record's bridge H has mean 1{A = a}, so each uₐ = Hₐ·(x − μₐ(S)) has mean zero whatever the action. Taking
out of H all that u predicts of it leaves a bridge with less noise: h = H + K(S)·u. That needs the views'
means alone. It holds whatever their shape, the propensity and the gains K are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.learners.linear import LIGHT_RIDGE, residuals
from unseen.evaluation.mixture.bridges import SHRINKAGE
from unseen.evaluation.numerics import cross_product, one_hot

POOLED_ROWS = 100
"""A stratum's gains are shrunk to the pooled ones by so many rows' worth, which steadies a small one."""


class Views(NamedTuple):
    columns: Floats
    presence: Floats
    """Per column, `ActionMeans.present`."""
    strata: Ints
    """Per row, its group of states with like chances of each record."""


@dataclass(frozen=True, eq=False)
class ActionMeans:
    """μₐ(S) = αₐ + β·φ(S) for one column, fitted with the record's bridge in place of the true action."""

    present: Floats
    """Per row, its weight: zero where x is missing, and such that presence does not follow the record."""
    left: Floats
    """x − β·φ(S), and zero where x is missing."""
    levels: Floats
    """α."""
    gram: Floats

    @classmethod
    def fit(
        cls, column: Floats, present: Floats, bridge: Floats, design: Floats, training: Floats
    ) -> "ActionMeans":
        values, weights, slopes, k = np.nan_to_num(column), present * training, design[1:], len(bridge)
        own = bridge * weights
        mixed = own @ slopes.T
        gram = np.block(
            [[np.diag(own.sum(axis=1)), mixed], [mixed.T, cross_product(slopes, weights, slopes)]]
        )
        gram += LIGHT_RIDGE * np.eye(len(gram))
        solution = np.linalg.solve(gram, np.append(own @ values, slopes @ (weights * values)))
        return cls(present, (values - solution[k:] @ slopes) * (present > 0), solution[:k], gram)

    @property
    def noise(self) -> Floats:
        """(actions, rows): x − μₐ(S), times the weight."""
        return (self.left - self.levels[:, None]) * self.present


@dataclass(frozen=True, eq=False)
class FurtherViews:
    """Fitted on the training subjects, for every row of the log."""

    record_bridge: Floats
    design: Floats
    weights: Floats
    means: tuple[ActionMeans, ...]
    group: Ints
    """Per row, its stratum, with its half of the training subjects."""
    gains: Floats
    """K, as (groups, actions, columns × actions)."""
    bridge: Floats
    """h."""
    own_bridge: Floats
    """LURE's B, from the further views alone. It is shrunk towards one, and is one where they are missing."""

    @classmethod
    def fit(
        cls, views: Views, record_bridge: Floats, design: Floats, weights: Floats, half: Flags
    ) -> "FurtherViews":
        """The best gains differ with the chance of treatment, so each stratum has its own. They come from the
        other half of the subjects, or they would take some of the action itself out of the bridge.

        The ``weights`` are zero on held-out rows. Elsewhere they make up for missing steps, without which the
        record's bridge would not have its mean.
        """
        (columns, presence, strata), training = views, weights > 0
        means = tuple(
            ActionMeans.fit(*own, record_bridge, design, weights)
            for own in zip(columns, presence, strict=True)
        )
        u, group = np.vstack([record_bridge * mean.noise for mean in means]), 2 * strata + half
        members, stacked = one_hot(group, 2 * strata.max() + 2) * weights, np.vstack([u, record_bridge])
        sums: Floats = np.array([cross_product(u, flags, stacked) for flags in members])
        sums = sums.reshape(-1, 2, len(u), len(stacked))
        sums += sums.sum(axis=0) * POOLED_ROWS / (weights.sum() / 2)
        sums = sums[:, ::-1].reshape(len(members), len(u), -1)
        gains = -np.linalg.solve(
            sums[..., : len(u)] + LIGHT_RIDGE * np.eye(len(u)), sums[..., len(u) :]
        ).transpose(0, 2, 1)
        # A held-out row is in neither half, so it gets the mean of their gains.
        gains = np.concatenate([gains, (gains[::2] + gains[1::2]) / 2])
        group = np.where(training, group, len(members) + strata)
        bridge = record_bridge + _by_group(gains, u, group)
        return cls(
            record_bridge,
            design,
            weights,
            means,
            group,
            gains,
            bridge,
            _own_bridge(columns, means, design, training),
        )

    def influence(self, terms: Floats) -> tuple[Floats, Floats]:
        """For the sum Σ h·terms: each row's influence through the means, and what then multiplies H."""
        by_row, on_bridge = np.zeros(terms.shape[1]), terms.copy()
        k, bridge, slopes = len(terms), self.record_bridge, self.design[1:]
        pulls = _by_group(self.gains.transpose(0, 2, 1), terms, self.group).reshape(len(self.means), k, -1)
        for mean, pull in zip(self.means, pulls, strict=True):
            moved = pull * bridge * mean.present
            through = np.linalg.solve(mean.gram, np.append(moved.sum(axis=1), slopes @ moved.sum(axis=0)))
            taken_back = (through[:k, None] + through[k:] @ slopes) * self.weights
            by_row -= (taken_back * bridge * mean.noise).sum(axis=0)
            on_bridge += (pull - taken_back) * mean.noise
        return by_row, on_bridge


def _by_group(matrices: Floats, values: Floats, group: Ints) -> Floats:
    result = np.empty((matrices.shape[1], len(group)))
    for i, matrix in enumerate(matrices):
        result[:, group == i] = matrix @ values[:, group == i]
    return result


def _own_bridge(columns: Floats, means: tuple[ActionMeans, ...], design: Floats, training: Flags) -> Floats:
    """Bₐ = 1 − κ·(x − μₐ), where a ridge regression brings its mean under each other action near zero."""
    spreads, left = (
        residuals(design, np.where(training, columns, np.nan)),
        np.array([mean.left for mean in means]),
    )
    present, levels = ~np.isnan(columns), np.array([mean.levels for mean in means])
    weights = np.array([mean.present for mean in means])
    bridge = np.ones((levels.shape[1], columns.shape[1]))
    ways = pd.DataFrame(present.T).groupby(list(range(len(present)))).indices
    for rows in map(np.asarray, ways.values()):  # each way of being partly missing has its own κ
        seen = np.flatnonzero(present[:, rows[0]])
        noise = spreads[seen][:, present[seen].all(axis=0) & training]
        covariance = (noise @ noise.T + LIGHT_RIDGE * np.eye(len(seen))) / max(noise.shape[1], 1)
        for a, own in enumerate(levels[seen].T):
            gaps = np.delete(levels[seen], a, axis=1) - own[:, None]
            slopes = np.linalg.solve(gaps @ gaps.T + SHRINKAGE * covariance, gaps.sum(axis=1))
            bridge[a, rows] -= slopes @ (
                (left[np.ix_(seen, rows)] - own[:, None]) * weights[np.ix_(seen, rows)]
            )
    return bridge
