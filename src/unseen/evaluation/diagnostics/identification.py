"""Is there enough in the log to tell the hidden actions apart?"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtri

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.logs import recorded, rewards, uses_proxies
from unseen.evaluation.mixture.extensions import FittedMixture
from unseen.evaluation.numerics import NO_ROWS, TINY, inverse_root, one_hot

LEAST_SPREAD, LEAST_VARIANCE = 1e-4, 1e-6
"""On a standardised scale: a feature, or a direction, with less is rounding error."""


@dataclass(frozen=True, eq=False)
class FittedViews:
    fit: FittedMixture
    white: tuple[Floats, ...]
    """What the state leaves of each view, whitened, with zero where missing."""

    @classmethod
    def of(cls, fit: FittedMixture) -> "FittedViews":
        left = (residuals(fit.sample.design, view.features(fit.log)) for view in fit.structure.views)
        return cls(fit, tuple(map(whiten, left)))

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


LEAST_MEMBERSHIP = 0.05
"""Rows less likely than this to be of a type stay out of that type's regression of the record."""
INTERACTIONS = 12
"""An effect may change sign with the state, so it is also sought along this many of the design's features."""
WORST_STATES = 0.05
"""Where the error rates vary, the quantile of the states that is judged: the worst, short of outliers."""


def reward_checks(views: FittedViews) -> Iterator[CheckResult]:
    log = views.fit.log
    if uses_proxies(log) and not log.terminal.all():
        reward = rewards(log)[~log.terminal]
        left = residuals(views.fit.sample.design[:, ~log.terminal], reward[None] - reward.mean())
        yield judge(
            "structure.reward_variance",
            "share of the reward's variance that the state leaves",
            left.var() / reward.var() if np.ptp(reward) else 1.0,
            passed="The reward is not a copy of the state.",
            failed="The reward is a copy of the current state, so a step's action cannot change it.",
            advice="Use the value after the action as the reward.",
        )


def strength_checks(views: FittedViews) -> Iterator[CheckResult]:
    """A first-stage test, as for instruments. It rests on the record, since EM can invent separation."""
    fit, ids = views.fit, ("strength.outcome", "strength.trace")
    for check_id, name, view in zip(ids, views.names, views.white, strict=True):
        yield judge(
            check_id,
            f"z-score of the {name}'s association with the record",
            association(fit.log, fit.sample.design, view, fit.run.posterior.weights.sum(axis=1))[0],
            passed=f"The {name} clearly responds to the action.",
            failed=f"The action barely moves the {name}, so EM has little to find the true action with."
            if len(view)
            else f"The {name} is constant, missing or fixed by the state, so it cannot show the action.",
            advice=f"Collect more subjects, or name a stronger proxy. {USE_KNOWN_RATES}",
        )


def association(log: FollowedLog, design: Floats, view: Floats, types: Floats) -> tuple[float, float]:
    """For the two recorded actions that differ least in a whitened view: a z-score, and their distance."""
    if not len(view):
        return 0.0, 0.0
    record = one_hot(recorded(log), log.n_actions)
    results = []
    for a, b in combinations(range(log.n_actions), 2):
        statistic, degrees, sum_of_squares = np.zeros(2), np.zeros(2), 0.0
        for of_type in types:
            weights = of_type * (record[a] + record[b])
            taken = np.where(weights > LEAST_MEMBERSHIP, record[a], np.nan)
            residual = weights * residuals(design, taken[None])[0]
            for i, instrument in enumerate((residual[None], residual * design[:INTERACTIONS])):
                root = inverse_root(instrument @ instrument.T)
                statistic[i] += ((root @ (instrument @ view.T)) ** 2).sum()
                degrees[i] += len(view) * len(instrument)
            sum_of_squares += float(residual @ residual)
        z = -ndtri(np.clip(chdtrc(degrees, statistic), TINY, 0.5))
        distance = np.sqrt(max(*(statistic - degrees), 0) / (sum_of_squares + NO_ROWS))
        results.append((float(z.max()), float(distance)))
    return min(results)


def learned_matrix_check(errors: Floats) -> CheckResult:
    """``errors`` is (true, recorded, states)."""
    diagonal = np.einsum("aan->an", errors)
    rivals = np.where(np.eye(len(errors), dtype=bool)[:, :, None], 0, errors).max(axis=0)
    return judge(
        "record.learned_matrix",
        "how far the learned error matrix is from chance (1 is exact, 0 is chance)",
        np.quantile((diagonal - rivals).min(axis=0), WORST_STATES),
        passed="The hidden classes agree with the record far more often than chance.",
        failed="The hidden classes hardly agree with the record. EM has probably found something else, "
        "such as who got better, or the record is nearly useless.",
        advice=USE_KNOWN_RATES,
    )
