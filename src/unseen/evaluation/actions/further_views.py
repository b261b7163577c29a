"""A second record and the proxies, as numbers x whose mean μₐ(S) differs by the true action (ours).

The record's bridge H has mean 1{A = a}, so u = x − Σₐ Hₐ·μₐ(S) has mean zero whatever the action. Taking out
of H all that u predicts of it leaves a bridge with less noise: h = H + K·u. That needs the views' means alone,
and neither their shape nor the behaviour policy.
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.features.encoding import ColumnLevels
from unseen.evaluation.latent.bridges import SHRINKAGE
from unseen.evaluation.learners.linear import LIGHT_RIDGE, residuals
from unseen.evaluation.numerics import centre_and_scale, cross_product, one_hot
from unseen.transitions import Transitions

MOST_LEVELS = 12
"""Of a categorical proxy. Rarer ones count as its commonest."""


def second_record_columns(log: Transitions) -> Floats:
    """(actions − 1, rows), missing where the second record is. No rows if the log has none."""
    if log.second_record is None or (log.second_record < 0).all():
        return np.empty((0, len(log)))
    return np.where(log.second_record < 0, np.nan, one_hot(log.second_record, log.n_actions)[1:])


def proxy_columns(log: Transitions) -> Floats:
    """Standardised values, or indicators of levels, with missing ones left so."""
    columns = [np.empty((0, len(log)))]
    for name, values in log.proxies.items():
        if (column := ColumnLevels.describe(str(name), values.dropna())) is None:
            continue
        if column.levels is None:
            centre, scale = centre_and_scale(values.to_numpy())
            columns.append((values.to_numpy()[None] - centre) / scale)
        else:
            levels = one_hot(column.codes(values), min(len(column.levels), MOST_LEVELS))[1:]
            columns.append(np.where(values.isna(), np.nan, levels))
    return np.vstack(columns)


@dataclass(frozen=True, eq=False)
class ActionMeans:
    """μₐ(S) = αₐ + β·φ(S) for one column, fitted with the record's bridge in place of the true action."""

    present: Flags
    left: Floats
    """x − β·φ(S), and zero where x is missing."""
    levels: Floats
    """α."""
    gram: Floats

    @classmethod
    def fit(cls, column: Floats, bridge: Floats, design: Floats) -> "ActionMeans":
        present, k = ~np.isnan(column), len(bridge)
        values, own, slopes = np.nan_to_num(column), bridge * present, design[1:]
        mixed = own @ slopes.T
        gram = np.block(
            [[np.diag(own.sum(axis=1)), mixed], [mixed.T, cross_product(slopes, present * 1.0, slopes)]]
        )
        gram += LIGHT_RIDGE * np.eye(len(gram))
        solution = np.linalg.solve(gram, np.append(own @ values, slopes @ values))
        return cls(present, (values - solution[k:] @ slopes) * present, solution[:k], gram)

    @property
    def noise(self) -> Floats:
        """(actions, rows): x − μₐ(S)."""
        return (self.left - self.levels[:, None]) * self.present

    def surprise(self, bridge: Floats) -> Floats:
        """u."""
        return np.asarray((bridge * self.noise).sum(axis=0))


@dataclass(frozen=True, eq=False)
class FurtherViews:
    """On the whole log."""

    record_bridge: Floats
    design: Floats
    means: tuple[ActionMeans, ...]
    gains: Floats
    """K, as (actions, columns)."""
    bridge: Floats
    """h."""
    own_bridge: Floats
    """LURE's B, from the further views alone. It is shrunk towards one, and is one where they are missing."""

    @classmethod
    def fit(cls, columns: Floats, record_bridge: Floats, design: Floats) -> "FurtherViews":
        k = len(record_bridge)
        means = tuple(ActionMeans.fit(column, record_bridge, design) for column in columns)
        surprises = np.array([mean.surprise(record_bridge) for mean in means])
        ridge = LIGHT_RIDGE * np.eye(len(means))
        gains = -np.linalg.solve(surprises @ surprises.T + ridge, surprises @ record_bridge.T).T

        left, own_bridge = residuals(design, columns), np.ones_like(record_bridge)
        present = np.array([mean.present for mean in means])
        keys = np.packbits(present, axis=0).T.copy().view(f"V{-(-len(means) // 8)}")[:, 0]
        for key in np.unique(keys):  # each way of being partly missing has its own discriminants
            rows = keys == key
            if not len(seen := np.flatnonzero(present[:, rows.argmax()])):
                continue
            rows_with = present[seen].all(axis=0)
            spread = (
                left[seen][:, rows_with] @ left[seen][:, rows_with].T + ridge[: len(seen), : len(seen)]
            ) / rows_with.sum()
            levels = np.array([means[j].levels for j in seen])
            for a in range(k):
                gaps = np.delete(levels, a, axis=1) - levels[:, [a]]
                slopes = np.linalg.solve(gaps @ gaps.T + SHRINKAGE * spread, gaps.sum(axis=1))
                own_bridge[a, rows] -= slopes @ (
                    np.array([means[j].left[rows] for j in seen]) - levels[:, [a]]
                )
        return cls(record_bridge, design, means, gains, record_bridge + gains @ surprises, own_bridge)

    def influence(self, residuals: Floats) -> tuple[Floats, Floats]:
        """For the sum Σ h·residuals: each row's influence through the means, and what then multiplies H."""
        by_row, on_bridge = np.zeros(residuals.shape[1]), residuals.copy()
        k, bridge, slopes = len(residuals), self.record_bridge, self.design[1:]
        for mean, pull in zip(self.means, self.gains.T @ residuals, strict=True):
            pull = pull * mean.present
            through = np.linalg.solve(mean.gram, np.append(bridge @ pull, slopes @ pull))
            taken_back = through[:k, None] + through[k:] @ slopes
            by_row -= (taken_back * bridge * mean.noise).sum(axis=0)
            on_bridge += (pull - taken_back) * mean.noise
        return by_row, on_bridge
