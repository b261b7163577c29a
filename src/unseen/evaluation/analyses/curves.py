"""Under a horizon: the value up to each step, and how many episodes were still there."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.conclusions import Estimates, pool_estimates
from unseen.evaluation.followed import FollowedLog, follow_up_table
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.inference.scores import FoldScores, PolicyScores
from unseen.evaluation.results import CURVE_COLUMNS
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions


def describe_horizon(
    log: Transitions,
    task: EvaluationTask,
    scores: Sequence[Sequence[FoldScores]],
    tables: ResultTables,
    estimates: Estimates,
    usual_care: Sequence[Estimate],
) -> dict[str, Any]:
    """The fields of `Evaluation`. ``usual_care`` is for each horizon, and ``estimates`` for the last."""
    if not isinstance(log, FollowedLog) or log.horizon is None:
        return {}
    steps = [horizon - 1 for horizon in (*task.earlier_horizons, log.horizon)]
    by_step = [
        *(pool_estimates(log, task, scores, partial(_earlier, i)) for i in range(len(steps) - 1)),
        estimates,
    ]
    curve = [
        {"policy": policy, "estimator": name, "step": step, **tables.numbers(own[policy, name])}
        for policy, name in estimates
        for step, own in zip(steps, by_step, strict=True)
    ]
    return {
        "horizon": log.horizon,
        "has_outcome": log.outcome is not None,
        "is_risk": task.is_risk,
        "curve": pd.DataFrame(curve, columns=CURVE_COLUMNS),
        "usual_care_curve": pd.DataFrame(
            [{"step": step, **tables.numbers(own)} for step, own in zip(steps, usual_care, strict=True)]
        ),
        "follow_up": follow_up_table(log),
    }


def _earlier(position: int, fold: FoldScores) -> list[PolicyScores]:
    return [replace(policy, scores=policy.earlier[position]) for policy in fold.policies]
