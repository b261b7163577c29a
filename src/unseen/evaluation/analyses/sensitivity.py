"""How wrong would the record have to be to change a conclusion? (Ours.)"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.analyses.tables import ResultTables, table_of
from unseen.evaluation.crossfit import Extras, StoredEM, cross_fit
from unseen.evaluation.diagnostics.diagnose import diagnose, diagnose_log
from unseen.evaluation.diagnostics.misclassification import implied_shares
from unseen.evaluation.diagnostics.thresholds import THRESHOLDS
from unseen.evaluation.diagnostics.verdict import Verdicts
from unseen.evaluation.followed import FollowedLog, follow
from unseen.evaluation.inference import Estimates, estimate_each
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.models import Corrections, Measurement
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.results import RATIO_COLUMNS, Sensitivity
from unseen.evaluation.settings import ModelSettings, Question, SensitivitySettings
from unseen.evaluation.task import Task
from unseen.evaluation.tipping import TippingPoint
from unseen.policy import parse_policy
from unseen.transitions import Transitions

EXACT = (0.0, 0.0)
AGAINST_THE_RATES, AGAINST_THE_VIEWS = "record.validated_fit", "record.against_views"
MOST_PREDICTED_ROWS = 4_000_000
"""Over all policies and points of one cross-fitting. Their predictions take about 1 GiB. A log with more
cells in its state may have as many, since its job's memory grows with them."""
MOST_TOTAL_ERROR = 0.9
"""At a sum of 1 the record is pure chance, and near it the correction magnifies every error."""

_PAIR, _RATES = ["policy", "versus"], ["miss_rate", "false_rate"]
_GRID = [*_PAIR, *_RATES, "difference", "se", "lower", "upper", "feasible", "verdict", "reason", "check_id"]
_CORRELATED = [*_PAIR, "correlation", *_RATES, "difference", "se", "lower", "upper", "feasible", "verdict"]
_TIPPING = [*_PAIR, "ahead", *_RATES, "sentence", "verdict", "reason", "check_id"]
_TIPPING += ["highest_miss_rate", "is_not_exact"]


def rate_matrix(n_actions: int, miss_rate: float, false_rate: float) -> Floats:
    """A missed dose is recorded as the first action; a false record is any other action, equally often."""
    matrix = (1 - miss_rate) * np.eye(n_actions)
    matrix[1:, 0] = miss_rate
    matrix[0] = [1 - false_rate, *[false_rate / (n_actions - 1)] * (n_actions - 1)]
    return matrix


def map_task(log: Transitions, question: Question, settings: ModelSettings) -> Task:
    """`corrected` for the policies that are not rules that name the type."""
    log = follow(log, question.horizon)
    policies = {
        name: spec
        for name, spec in question.policies.items()
        if not parse_policy(name, spec).names_type(log.action_labels, log.state.columns)
    }
    update = {
        "policies": policies,
        "estimators": ("corrected",),
        "curve": False,
        "error_rates": np.eye(log.n_actions).tolist(),
    }
    uncertain = settings.model_copy(update={"record": "uncertain"})
    return Task.from_log(log, question.model_copy(update=update), uncertain)


class _Point(NamedTuple):
    estimates: Estimates
    verdicts: Verdicts


def sensitivity(
    task: Task, survey: Survey, splits: Ints, settings: SensitivitySettings, stored_em: StoredEM | None = None
) -> Sensitivity:
    """Each point is one measurement model, and goes through the same folds and checks as `evaluate`'s."""
    log, rules = task.log, [name for name, own in task.rules(survey.n_types).items() if len(own) == 1]
    if not rules:
        return Sensitivity(pd.DataFrame(columns=_GRID), pd.DataFrame(columns=_TIPPING))
    points = list(product(sorted({0.0, *settings.miss_rates}), sorted({0.0, *settings.false_rates})))
    feasible = [point for point in points if point == EXACT or (len(rules) > 1 and _is_feasible(log, *point))]
    correlated = correlated_rates(survey) if len(rules) > 1 else {}
    feasible += [point for point in correlated.values() if point and _is_feasible(log, *point)]
    task = replace(task, policies={name: task.policies[name] for name in rules})
    found = dict(zip(feasible, _at_each(task, survey, splits, feasible, stored_em), strict=True))

    tables = ResultTables(found[EXACT].verdicts, task.question, task.is_risk)
    grids, tipping, shared = [], [], []
    for a, b in combinations(rules, 2):
        grid, supposed = [], []
        for point in points:
            row = {
                "policy": a,
                "versus": b,
                "miss_rate": point[0],
                "false_rate": point[1],
                "feasible": point in found,
            }
            if point not in found:
                grid.append(row)
                continue
            estimates, verdicts = found[point].estimates, found[point].verdicts
            row |= tables.difference(estimates[a, "corrected"], estimates[b, "corrected"])
            grid.append(row | verdicts.of("corrected", a, b)._asdict())
            supposed.append(
                row
                | verdicts.without(AGAINST_THE_RATES)
                .without(AGAINST_THE_VIEWS)
                .of("corrected", a, b)
                ._asdict()
            )
        # A tipping point supposes each pair of rates in turn, whatever the log says of them.
        is_refuted = found[EXACT].verdicts.status(AGAINST_THE_RATES) == "violated"
        tip = TippingPoint.find(pd.DataFrame(supposed), task.question.higher_is_better, is_refuted)
        grids += grid
        tipping.append(supposed[0] | vars(tip) | {"sentence": tip.sentence()})
        for correlation, rates in correlated.items():
            row = {"policy": a, "versus": b, "correlation": correlation, "feasible": rates in found}
            if rates in found:
                pair = (found[rates].estimates[name, "corrected"] for name in (a, b))
                row |= dict(zip(_RATES, rates, strict=True)) | tables.difference(*pair)
                verdict = found[rates].verdicts.of("corrected", a, b).verdict
                row["verdict"] = verdict if fits_every_stratum(log, survey, *rates) else "violated"
            shared.append(row)
    return Sensitivity(
        table_of(grids, [*_GRID, *RATIO_COLUMNS * task.is_risk]),
        pd.DataFrame(tipping, columns=_TIPPING),
        tables.values(found[EXACT].estimates).drop(columns="estimator"),
        table_of(shared, _CORRELATED),
    )


def _at_each(
    task: Task, survey: Survey, splits: Ints, points: list[tuple[float, float]], stored_em: StoredEM | None
) -> Iterator[_Point]:
    """As many points as memory allows share one cross-fitting."""
    log, of_log, corrections = task.log, None, Corrections(task, survey)
    validation = Validation.find(log)
    most = max(MOST_PREDICTED_ROWS, log.state.size)
    together = max(most // (len(log) * len(task.policies) * survey.n_types * len(splits)), 1)
    for first in range(0, len(points), together):
        matrices = (rate_matrix(log.n_actions, *point) for point in points[first : first + together])
        measurement = Measurement(
            survey, validation, tuple(corrections.at_stated(RateEstimate.stated(own)) for own in matrices)
        )
        fits = cross_fit(task, measurement, splits, Extras(), stored_em)
        of_log = diagnose_log(task, measurement, fits) if of_log is None else of_log
        for model in range(len(measurement.models)):
            own = [fit.of_model(model) for fit in fits]
            estimates = estimate_each(task, measurement, [fit.policies for fit in own])
            yield _Point(estimates, diagnose(task, measurement, own, estimates, of_log)[0])


def _is_feasible(log: FollowedLog, miss_rate: float, false_rate: float) -> bool:
    """Whether the record could have come from these rates, with every action truly taken now and then."""
    if miss_rate + false_rate >= MOST_TOTAL_ERROR:
        return False
    shares = implied_shares(log, rate_matrix(log.n_actions, miss_rate, false_rate))
    return bool(shares.min() > THRESHOLDS["record.implied_shares"].weak)


CORRELATIONS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5)
MIXTURES = 10_001
"""Places the rates to four decimals."""
STRATUM_SES = 3
"""By which a stratum's share of recorded doses may lie outside what the rates allow."""


def correlated_rates(survey: Survey) -> dict[float, tuple[float, float] | None]:
    """By the correlation, the miss and false rates, if there can be such. Empty without two such records."""
    views = survey.view_rates
    if views is None or views.second.shape != (2, 2) or not views.are_identified:
        return {}
    return {rho: rates_if_correlated(views.rates.matrix, views.second, rho) for rho in CORRELATIONS}


def fits_every_stratum(log: FollowedLog, survey: Survey, miss_rate: float, false_rate: float) -> bool:
    """No group of states can record doses less often than they are invented, or more than they are caught."""
    assert survey.view_rates is not None
    rows = np.bincount(strata := survey.view_rates.strata)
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
