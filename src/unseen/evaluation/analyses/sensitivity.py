"""How wrong would the record have to be to change a conclusion? (Ours.)"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.analyses.correlated import correlated_rates, fits_every_stratum
from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.checks.rates import implied_shares
from unseen.evaluation.checks.thresholds import THRESHOLDS
from unseen.evaluation.conclusions import conclude
from unseen.evaluation.crossfit import StoredEM, cross_fit
from unseen.evaluation.readings import at_rates
from unseen.evaluation.results import RATIO_COLUMNS, Sensitivity
from unseen.evaluation.settings import ModelSettings, Question, SensitivitySettings
from unseen.evaluation.task import EvaluationTask
from unseen.evaluation.tipping import TippingPoint
from unseen.policy import parse_policy
from unseen.transitions import Transitions

EXACT = (0.0, 0.0)
AGAINST_THE_RATES, AGAINST_THE_VIEWS = "record.validated_fit", "record.against_views"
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


def map_task(log: Transitions, question: Question, settings: ModelSettings) -> EvaluationTask:
    """`corrected` for the policies that are not rules that name the type."""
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
    return EvaluationTask.make(log, question.model_copy(update=update), uncertain)


def sensitivity(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    assignments: Ints,
    settings: SensitivitySettings,
    stored_em: StoredEM | None = None,
) -> Sensitivity:
    """Each point is one reading of the record, and goes through the same folds and checks as `evaluate`'s."""
    rules = {name: own for name, own in task.rules.items() if not task.reads_type(name)}
    if not rules:
        return Sensitivity(pd.DataFrame(columns=_GRID), pd.DataFrame(columns=_TIPPING))
    points = list(product(sorted({0.0, *settings.miss_rates}), sorted({0.0, *settings.false_rates})))
    feasible = [point for point in points if point == EXACT or (len(rules) > 1 and _is_feasible(log, *point))]
    correlated = correlated_rates(pilot) if len(rules) > 1 else {}
    feasible += [point for point in correlated.values() if point and _is_feasible(log, *point)]
    readings = (at_rates(rate_matrix(log.n_actions, *point), pilot) for point in feasible)
    task = replace(task, rules=rules, readings=tuple(readings), with_usual_care=False, types_given=True)
    scores = cross_fit(log, task, pilot, assignments, stored_em=stored_em)
    found = {point: conclude(log, task, pilot, scores, only_reading=i) for i, point in enumerate(feasible)}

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
                row["verdict"] = verdict if fits_every_stratum(log, pilot, *rates) else "violated"
            shared.append(row)
    return Sensitivity(
        pd.DataFrame(grids, columns=[*_GRID, *RATIO_COLUMNS * task.is_risk]),
        pd.DataFrame(tipping, columns=_TIPPING),
        tables.values(found[EXACT].estimates).drop(columns="estimator"),
        pd.DataFrame(shared, columns=_CORRELATED),
    )


def _is_feasible(log: Transitions, miss_rate: float, false_rate: float) -> bool:
    """Whether the record could have come from these rates, with every action truly taken now and then."""
    if miss_rate + false_rate >= MOST_TOTAL_ERROR:
        return False
    shares = implied_shares(log, rate_matrix(log.n_actions, miss_rate, false_rate))
    return bool(shares.min() > THRESHOLDS["record.implied_shares"].weak)
