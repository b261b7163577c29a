"""A hidden confounder's strength, and the bias that it allows (Chernozhukov et al., Long Story Short).

The strength is two shares: of the residual's variance, and of the mean square of the weights that would
adjust for it. The bias is at most the contrast's ``scale`` times `bias_factor`.
"""

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError


def bias_factor(outcome: Floats | float, treatment: Floats | float) -> Floats:
    """C_Y·C_D."""
    return np.asarray(np.sqrt(outcome * treatment / (1 - treatment)))


def equal_shares(factor: Floats | float) -> Floats:
    """The r for which `bias_factor` of r and r is ``factor``."""
    return np.asarray(2 * factor / (factor + np.sqrt(factor**2 + 4)))


def factor_to_reach_zero(size: Floats, margin: Floats, scale: Floats, scale_margin: Floats) -> Floats:
    """The least c with  size − c·scale = √(margin² + c²·scale_margin²);  0 if the margin reaches zero."""
    spare = np.maximum(size**2 - margin**2, 0)
    root = np.sqrt((margin * scale) ** 2 + spare * scale_margin**2)
    return np.asarray(np.divide(spare, size * scale + root, out=np.zeros_like(spare), where=spare > 0))


def quantile(level: float, degrees_of_freedom: float) -> float:
    """Student's, as for every interval."""
    from scipy.special import stdtrit  # a job that only reads results needs no SciPy

    return float(stdtrit(degrees_of_freedom, (1 + level) / 2))


def e_values(contrasts: pd.DataFrame) -> pd.DataFrame:
    """RR + √(RR·(RR − 1)), of the ratio or its inverse (VanderWeele and Ding, 2017)."""
    columns = ["ratio", "ratio_lower", "ratio_upper", "least"]
    ratio, lower, upper, least = contrasts.reindex(columns=columns).to_numpy(float).T
    point = np.where(np.isnan(least), np.maximum(ratio, 1 / ratio), np.nan)
    nearest = np.maximum(np.maximum(lower, 1 / upper), 1)
    point, nearest = (own + np.sqrt(own * (own - 1)) for own in (point, nearest))
    found = contrasts[["policy", "versus", "estimator"]]
    return found.assign(e_value=point, e_value_interval=nearest, verdict=contrasts["verdict"])


def half_range_and_se(table: pd.DataFrame, t: float) -> tuple[Floats, Floats]:
    """Of each contrast: half of any range that the record's errors allow, and its ends' standard error."""
    least, most = table.reindex(columns=["least", "most"]).to_numpy(float).T
    half = np.nan_to_num(most - least) / 2
    return half, table["se"].to_numpy(float) - half / t


def bounds(
    table: pd.DataFrame, outcome: float, treatment: float, correlation: float, t: float
) -> pd.DataFrame:
    """`Evaluation.confounding_bounds`, from `Evaluation.confounding`."""
    if not (0 <= outcome <= 1 and 0 <= treatment < 1 and abs(correlation) <= 1):
        raise InputError(
            "A confounder's strength is two shares, such as 0.05: `outcome` from 0 to 1, and `treatment` "
            "from 0 to below 1. `correlation` lies between -1 and 1."
        )
    factor = abs(correlation) * float(bias_factor(outcome, treatment))
    half, se = half_range_and_se(table, t)
    bias, margin = factor * table["scale"], t * np.hypot(se, factor * table["scale_se"])
    least, most = table["difference"] - half - bias, table["difference"] + half + bias
    found = table[["policy", "versus", "estimator", "difference"]]
    return found.assign(
        bias=bias, least=least, most=most, lower=least - margin, upper=most + margin, verdict=table["verdict"]
    )
