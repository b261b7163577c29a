"""The misclassification matrix P(recorded | true): stated by the user, or estimated with its influence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import recorded
from unseen.evaluation.mixture.bridges import record_bridge
from unseen.evaluation.numerics import NO_SPREAD, totals_by


@dataclass(frozen=True, eq=False)
class RateEstimate:
    matrix: Floats
    """P(recorded | true), as [true, recorded]."""
    influence: Floats
    """(true, recorded, subjects)."""

    @property
    def se(self) -> Floats:
        return np.asarray(np.linalg.norm(self.influence, axis=2))

    def bridge(self, log: FollowedLog) -> Floats:
        return record_bridge(self.matrix[:, :, None], recorded(log))

    def influence_on(self, log: FollowedLog, residuals: Floats) -> Floats:
        """Per subject, on Σ H·residuals. H is the inverse matrix, so dH = −H·d(matrix)·H."""
        inverse = np.linalg.pinv(self.matrix)
        by_record = totals_by(recorded(log), residuals, log.n_actions).T
        return np.asarray(np.tensordot(-inverse.T @ by_record @ inverse.T, self.influence, axes=2))

    def intervals(self, labels: tuple[object, ...], level: float) -> pd.DataFrame:
        """On the scale of log-odds, so that they stay between 0 and 1."""
        rates, se = self.matrix.ravel(), self.se.ravel()
        margin = ndtri((1 + level) / 2) * se / (rates * (1 - rates) + NO_SPREAD)
        pairs = pd.MultiIndex.from_product([list(map(str, labels))] * 2, names=["true", "recorded"])
        bounds = {"lower": expit(logit(rates) - margin), "upper": expit(logit(rates) + margin)}
        return pd.DataFrame({"rate": rates, "se": se, **bounds}, index=pairs).reset_index()
