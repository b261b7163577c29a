"""The misclassification matrix P(recorded | true): stated by the user, or estimated with its influence."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import recorded
from unseen.evaluation.mixture.bridges import record_bridge
from unseen.evaluation.numerics import NO_SPREAD, totals_by
from unseen.evaluation.settings import Matrix, are_counts


@dataclass(frozen=True, eq=False)
class RateEstimate:
    matrix: Floats
    """P(recorded | true), as [true, recorded]."""
    influence: Floats
    """(true, recorded, subjects), or (true, recorded, cells of the user's table)."""
    is_stated: bool = False

    @classmethod
    def stated(cls, table: Matrix | Floats) -> "RateEstimate":
        """Counts are multinomial within each true action. Half a count more keeps some doubt of a zero."""
        counts, k = np.array(table, dtype=float), len(table)
        totals = counts.sum(axis=1, keepdims=True)
        if not are_counts(counts.tolist()):
            return cls(counts, np.empty((k, k, 0)), is_stated=True)
        chances = (counts + 0.5) / (totals + k / 2)
        by_cell = (np.eye(k) - chances[:, :, None]) * np.sqrt(chances / totals)[:, None]
        influence = np.einsum("ab,arc->arbc", np.eye(k), by_cell).reshape(k, k, -1)
        return cls(counts / totals, influence, is_stated=True)

    @property
    def is_estimated(self) -> bool:
        return bool(self.influence.size)

    @property
    def se(self) -> Floats:
        return np.asarray(np.linalg.norm(self.influence, axis=2))

    def bridge(self, log: FollowedLog) -> Floats:
        return record_bridge(self.matrix[:, :, None], recorded(log))

    def influence_on(self, log: FollowedLog, residuals: Floats) -> Floats:
        """`influence_through`, for Σ H·residuals. H is the inverse matrix, so dH = −H·d(matrix)·H."""
        inverse = np.linalg.pinv(self.matrix)
        by_record = totals_by(recorded(log), residuals, log.n_actions).T
        return influence_through(log, [self], [-inverse.T @ by_record @ inverse.T])

    def intervals(self, labels: tuple[object, ...], level: float) -> pd.DataFrame:
        """On the scale of log-odds, so that they stay between 0 and 1."""
        rates, se = self.matrix.ravel(), self.se.ravel()
        margin = ndtri((1 + level) / 2) * se / (rates * (1 - rates) + NO_SPREAD)
        pairs = pd.MultiIndex.from_product([list(map(str, labels))] * 2, names=["true", "recorded"])
        bounds = {"lower": expit(logit(rates) - margin), "upper": expit(logit(rates) + margin)}
        return pd.DataFrame({"rate": rates, "se": se, **bounds}, index=pairs).reset_index()


def relative_error(matrix: Floats, se: Floats) -> float:
    """The largest standard error of a rate, over the record's distance from chance."""
    return float(se.max() / (np.linalg.svd(matrix, compute_uv=False).min() + NO_SPREAD))


def influence_through(
    log: FollowedLog, rates: Sequence[RateEstimate], gradients: Sequence[Floats] | Floats
) -> Floats:
    """That of each subject on a function of the matrices, and then that of each cell of the user's tables."""
    parts = [np.tensordot(slope, own.influence, axes=2) for own, slope in zip(rates, gradients, strict=True)]
    return np.concatenate([np.zeros(log.n_subjects * rates[0].is_stated), *parts])
