"""What the error rates would be if two yes/no records tended to be wrong together (ours)."""

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.pilot import Pilot
from unseen.transitions import Transitions

CORRELATIONS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
MIXTURES = 10_001
"""Places the rates to four decimals."""
STRATUM_SES = 3
"""By which a stratum's share of recorded doses may lie outside what the rates allow."""


def correlated_rates(pilot: Pilot) -> dict[float, tuple[float, float] | None]:
    """By the correlation, the miss and false rates, if there can be such. Empty without two such records."""
    views = pilot.view_rates
    if views is None or views.second.shape != (2, 2) or not views.are_identified:
        return {}
    return {rho: rates_if_correlated(views.rates.matrix, views.second, rho) for rho in CORRELATIONS}


def fits_every_stratum(log: Transitions, pilot: Pilot, miss_rate: float, false_rate: float) -> bool:
    """No group of states can record doses less often than they are invented, or more than they are caught."""
    assert pilot.view_rates is not None
    rows = np.bincount(strata := pilot.view_rates.strata)
    shares = np.bincount(strata, log.action) / rows
    allowed = shares.clip(false_rate, 1 - miss_rate)
    return bool((np.abs(shares - allowed) <= STRATUM_SES * np.sqrt(allowed * (1 - allowed) / rows)).all())


def rates_if_correlated(first: Floats, second: Floats, correlation: float) -> tuple[float, float] | None:
    """The first record's miss and false rates, if the two records are so correlated given the true action.

    Every state's table of the two records is a mixture of the two classes in which they are independent,
    whose matrices are ``first`` and ``second``. The true actions are then mixtures too: those nearest to
    each end that have this correlation.
    """
    shares = np.linspace(0, 1, MIXTURES)
    one, two = (matrix[0, 1] + shares * (matrix[1, 1] - matrix[0, 1]) for matrix in (first, second))
    covariance = shares * (1 - shares) * (one[-1] - one[0]) * (two[-1] - two[0])
    enough = np.flatnonzero(covariance >= correlation * np.sqrt(one * (1 - one) * two * (1 - two)))
    return (float(1 - one[enough[-1]]), float(one[enough[0]])) if len(enough) else None
