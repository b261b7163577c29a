"""How wrong would the record have to be to change a conclusion? (Ours.)"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.actions.known_rates import KnownRates
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.checks.rates import implied_shares
from unseen.evaluation.checks.thresholds import THRESHOLDS
from unseen.evaluation.conclusions import conclude
from unseen.evaluation.crossfit import StoredEM, cross_fit
from unseen.evaluation.results import Sensitivity
from unseen.evaluation.settings import ModelSettings, Question, SensitivitySettings
from unseen.evaluation.task import EvaluationTask, Reading
from unseen.evaluation.tipping import TippingPoint
from unseen.policy import parse_policy
from unseen.transitions import Transitions

EXACT = (0.0, 0.0)
MOST_TOTAL_ERROR = 0.9
"""At a sum of 1 the record is pure chance, and near it the correction magnifies every error."""

_PAIR, _RATES = ["policy", "versus"], ["miss_rate", "false_rate"]
_GRID = [*_PAIR, *_RATES, "difference", "se", "lower", "upper", "feasible", "verdict", "reason", "check_id"]
_TIPPING = [*_PAIR, "ahead", *_RATES, "sentence", "verdict", "reason", "check_id"]


def rate_matrix(n_actions: int, miss_rate: float, false_rate: float) -> Floats:
    """A missed dose is recorded as the first action; a false record is any other action, equally often."""
    matrix = (1 - miss_rate) * np.eye(n_actions)
    matrix[1:, 0] = miss_rate
    matrix[0] = [1 - false_rate, *[false_rate / (n_actions - 1)] * (n_actions - 1)]
    return matrix


def map_task(log: Transitions, question: Question, settings: ModelSettings) -> EvaluationTask | None:
    """`corrected` for the policies that do not read the type; None if fewer than two are left."""
    policies = {
        name: spec
        for name, spec in question.policies.items()
        if not parse_policy(name, spec).names_type(log.action_labels, log.state.columns)
    }
    if len(policies) < 2:
        return None
    update = {
        "policies": policies,
        "estimators": ("corrected",),
        "error_rates": np.eye(log.n_actions).tolist(),
    }
    return EvaluationTask.make(log, question.model_copy(update=update), settings)


def sensitivity(
    log: Transitions,
    task: EvaluationTask | None,
    pilot: Pilot,
    assignments: Ints,
    settings: SensitivitySettings,
    stored_em: StoredEM | None = None,
) -> Sensitivity:
    """Each point is one reading of the record, and goes through the same folds and checks as `evaluate`'s."""
    if task is None:
        return Sensitivity(pd.DataFrame(columns=_GRID), pd.DataFrame(columns=_TIPPING))
    points = list(product(sorted({0.0, *settings.miss_rates}), sorted({0.0, *settings.false_rates})))
    feasible = [point for point in points if point == EXACT or _is_feasible(log, *point)]
    readings = (Reading(KnownRates(rate_matrix(log.n_actions, *point)), ("corrected",)) for point in feasible)
    task = replace(task.with_types(log, pilot.n_types), readings=tuple(readings), is_map=True)
    scores = cross_fit(log, task, pilot, assignments, stored_em=stored_em)

    contrasts = {}
    for number, point in enumerate(feasible):
        found = conclude(log, task, pilot, scores, only_reading=number)
        contrasts[point] = (
            ResultTables(found.verdicts, task.question).contrasts(found.estimates).to_dict("records")
        )
    grids, tipping = [], []
    for i, exact in enumerate(contrasts[EXACT]):
        rows = [
            (contrasts[point][i] if point in contrasts else {key: exact[key] for key in _PAIR})
            | {"miss_rate": point[0], "false_rate": point[1], "feasible": point in contrasts}
            for point in points
        ]
        grids.append(pd.DataFrame(rows, columns=_GRID))
        tip = TippingPoint.find(grids[-1], task.question.higher_is_better)
        tipping.append(exact | vars(tip) | {"sentence": tip.sentence()})
    return Sensitivity(pd.concat(grids, ignore_index=True), pd.DataFrame(tipping, columns=_TIPPING))


def _is_feasible(log: Transitions, miss_rate: float, false_rate: float) -> bool:
    """Whether the record could have come from these rates, with every action truly taken now and then."""
    if miss_rate + false_rate >= MOST_TOTAL_ERROR:
        return False
    shares = implied_shares(log, rate_matrix(log.n_actions, miss_rate, false_rate))
    return bool(shares.min() > THRESHOLDS["record.implied_shares"].weak)
