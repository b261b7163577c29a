"""Contrasts within subgroups, and tests of interaction. They are means of the same scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from unseen.evaluation.analyses.tables import Pair, ResultTables
from unseen.evaluation.crossfit import CrossFit
from unseen.evaluation.diagnostics.diagnose import subgroup_checks
from unseen.evaluation.inference import Estimate, Estimates, estimate_each, estimate_usual_care
from unseen.evaluation.measurement.models import Measurement
from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.task import Task


def subgroup_table(
    task: Task,
    measurement: Measurement,
    fits: Sequence[CrossFit],
    tables: ResultTables,
) -> pd.DataFrame:
    """`Evaluation.subgroups`. A level takes the whole study's verdict, and is checked by itself too."""
    found = []
    for subgroup, levels in task.subgroups.items():
        parts, differences = [], list[Estimate]()
        for level, members in levels.items():
            within = replace(task, log=replace(task.log, weight=task.log.episode_weights * members))
            estimates = estimate_each(within, measurement, [fit.policies for fit in fits])
            checks = (*tables.verdicts.checks, *subgroup_checks(within, measurement, fits, estimates))
            own = replace(tables, verdicts=replace(tables.verdicts, checks=checks))
            pairs = list(
                _pairs(own, own.asked_for(estimates), estimate_usual_care(within, measurement, fits))
            )
            parts.append(own.differences(pairs))
            parts[-1].insert(0, "level", pd.Series([level] * len(pairs), dtype=object))
            differences += [first - second for *_, first, second in pairs]
        table = pd.concat(parts, ignore_index=True).assign(p_interaction=np.nan)
        table.insert(0, "subgroup", subgroup)
        for _, rows in table.groupby(["policy", "versus", "estimator"]):
            standing = rows.index[(rows["verdict"] != "violated") & rows["se"].notna()]
            table.loc[rows.index, "p_interaction"] = interaction_p_value([differences[i] for i in standing])
        found.append(table)
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def _pairs(tables: ResultTables, estimates: Estimates, usual_care: Estimate) -> Iterator[Pair]:
    yield from tables.pairs(estimates)
    question = tables.question
    if len(question.policies) == 1 or USUAL_CARE in (question.primary or ()):
        yield from ((policy, USUAL_CARE, name, own, usual_care) for (policy, name), own in estimates.items())


def interaction_p_value(by_level: Sequence[Estimate]) -> float:
    """Wald's test that a difference is the same in all levels, referred to Hotelling's T².

    Levels are correlated through shared clusters, subjects and error rates. Where the record's errors leave a
    range, it is the largest p-value of its ends.
    """
    if len(by_level) < 2:
        return np.nan
    return max(map(_wald, zip(*(own.suppositions for own in by_level), strict=True)))


def _wald(by_level: Sequence[Estimate]) -> float:
    values, k = np.array([own.value for own in by_level]), len(by_level) - 1
    apart = np.array([[(first - second).se ** 2 for first in by_level] for second in by_level])
    covariance = (apart[1:, :1] + apart[:1, 1:] - apart[1:, 1:]) / 2  # of the differences from the first
    statistic = (gaps := values[1:] - values[0]) @ np.linalg.pinv(covariance, hermitian=True) @ gaps
    degrees = min(own.degrees_of_freedom for own in by_level)
    left = max(degrees - k + 1, 1)
    return float(fdtrc(k, left, max(statistic, 0) * left / (k * (left + k - 1))))
