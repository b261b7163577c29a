"""What the checks of the pilot fit look at: the outcome and the trace, as plain (features, rows) numbers."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.latent.extensions import FittedMixture
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.logs import uses_proxies

LEAST_SPREAD, LEAST_VARIANCE = 1e-4, 1e-6
"""On a standardised scale: a feature, or a direction, with less is rounding error."""


@dataclass(frozen=True, eq=False)
class FittedViews:
    fit: FittedMixture
    raw: tuple[Floats, ...]
    """Standardised, with NaN where missing."""
    left: tuple[Floats, ...]
    """What the state leaves of them, with zero where missing."""
    white: tuple[Floats, ...]
    """The same, whitened."""

    @classmethod
    def of(cls, fit: FittedMixture) -> "FittedViews":
        raw = tuple(view.features(fit.log) for view in fit.structure.views)
        left = tuple(residuals(fit.sample.design, view) for view in raw)
        return cls(fit, raw, left, tuple(map(whiten, left)))

    @property
    def names(self) -> tuple[str, str]:
        return ("outcome", "proxy") if uses_proxies(self.fit.log) else ("next state", "reward")


def whiten(values: Floats) -> Floats:
    """Principal components of unit variance; directions without variance are dropped."""
    spread = np.sqrt(np.einsum("jn,jn->j", values, values) / values.shape[1])
    values = values[spread > LEAST_SPREAD] / spread[spread > LEAST_SPREAD, None]
    variances, directions = np.linalg.eigh(values @ values.T / values.shape[1])
    kept = variances > LEAST_VARIANCE
    return np.asarray((directions[:, kept] / np.sqrt(variances[kept])).T @ values)
