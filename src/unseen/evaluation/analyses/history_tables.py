"""What a result says of the past: the summaries that were used, the followers, and what they alone give."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from unseen.evaluation.analyses.strategies import own_policies
from unseen.evaluation.analyses.tables import ResultTables
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.cumulative import Cumulative
from unseen.evaluation.history.followers import followers_table
from unseen.evaluation.history.past import has_past
from unseen.evaluation.results import CUMULATIVE_COLUMNS, FOLLOWER_COLUMNS
from unseen.evaluation.task import Task


def history_tables(
    task: Task,
    history: tuple[str, ...],
    fit: CrossFit,
    tables: ResultTables,
    cumulative: Sequence[Cumulative],
) -> dict[str, Any]:
    """The fields of `Evaluation`."""
    if not (has_past(task.log) and fit.policies):
        return {}
    followers = pd.concat(
        followers_table(task.log, own).assign(policy=name) for name, own in own_policies(fit).items()
    )

    rows = []
    for estimator in task.question.estimators:
        found = [own for own in cumulative if estimator in own.estimators and own.is_of_record]
        for own in found:
            rows.append(_row(estimator, tables.numbers(own.weighted), own))
        for first, second in combinations(found, 2):
            numbers = tables.difference(first.weighted, second.weighted)
            rows.append(_row(estimator, numbers | {"value": numbers["difference"]}, first, second))
    return {
        "history": history,
        "followers": followers[list(FOLLOWER_COLUMNS)].reset_index(drop=True),
        "cumulative_weights": pd.DataFrame(rows, columns=CUMULATIVE_COLUMNS),
    }


def _row(estimator: str, numbers: dict[str, float], *policies: Cumulative) -> dict[str, object]:
    return {
        "policy": policies[0].policy,
        "versus": policies[1].policy if len(policies) > 1 else "",
        "estimator": estimator,
        **numbers,
        "is_complete": all(own.is_complete for own in policies),
    }
