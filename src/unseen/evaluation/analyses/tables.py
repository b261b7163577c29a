"""Estimates as rows with intervals and verdicts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import pandas as pd

from unseen.evaluation.diagnostics.verdict import Verdict, Verdicts
from unseen.evaluation.inference import Estimate, Estimates
from unseen.evaluation.results import RANGE_COLUMNS, RATIO_COLUMNS, USUAL_CARE, VARIANCE_COLUMNS
from unseen.evaluation.settings import Question

Pair: TypeAlias = tuple[str, str, str, Estimate, Estimate]
"""Two policies, an estimator, and their estimates."""
_JUDGED = ["se", "lower", "upper", *Verdict._fields]


def table_of(rows: Sequence[Mapping[str, object]], columns: Sequence[str]) -> pd.DataFrame:
    """With the ends of ranges, if a row has any."""
    has_range = any(RANGE_COLUMNS[0] in row for row in rows)
    return pd.DataFrame(rows, columns=[*columns, *RANGE_COLUMNS * has_range])


@dataclass(frozen=True)
class ResultTables:
    verdicts: Verdicts
    question: Question
    is_risk: bool = False

    def asked_for(self, estimates: Estimates) -> Estimates:
        """In the user's order, and without an estimator that ran only as a check."""
        keys = ((policy, name) for policy in self.question.policies for name in self.question.estimators)
        return {key: estimates[key] for key in keys if key in estimates}

    def numbers(self, estimate: Estimate) -> dict[str, float]:
        return estimate.summary(
            self.question.level, "value", (0, 1) if self.is_risk else (-math.inf, math.inf)
        )

    def difference(self, first: Estimate, second: Estimate) -> dict[str, float]:
        level = self.question.level
        if not self.is_risk:
            return (first - second).summary(level, "difference")
        return (first - second).summary(level, "difference", (-1, 1)) | first.ratio_to(second, level)

    def values(self, estimates: Estimates) -> pd.DataFrame:
        rows = [
            self._row(self.numbers(estimate), name, policy) for (policy, name), estimate in estimates.items()
        ]
        return table_of(rows, ["policy", "estimator", "value", *_JUDGED])

    def differences(self, pairs: Iterable[Pair]) -> pd.DataFrame:
        rows = [self._row(self.difference(*both), name, a, b) | {"versus": b} for a, b, name, *both in pairs]
        ratios = RATIO_COLUMNS * self.is_risk
        return table_of(rows, ["policy", "versus", "estimator", "difference", *_JUDGED, *ratios])

    def contrasts(self, estimates: Estimates) -> pd.DataFrame:
        return self.differences(self.pairs(estimates))

    def variances(self, estimates: Estimates, usual_care: Estimate) -> pd.DataFrame:
        """`Evaluation.variance`."""
        found = [
            *((policy, "", name, own) for (policy, name), own in estimates.items()),
            *((a, b, name, first - second) for a, b, name, first, second in self.pairs(estimates)),
            *((policy, USUAL_CARE, name, own - usual_care) for (policy, name), own in estimates.items()),
        ]
        rows = [
            (
                a,
                b,
                name,
                *own.variance.values(),
                self.numbers(own)["se"] ** 2 - own.se**2 if own.ends else 0.0,
            )
            for a, b, name, own in found
        ]
        return pd.DataFrame(rows, columns=VARIANCE_COLUMNS)

    def pairs(self, estimates: Estimates) -> list[Pair]:
        return [
            (a, b, name, estimates[a, name], estimates[b, name])
            for a, b in combinations(self.question.policies, 2)
            for name in dict.fromkeys(self.question.estimators)
            if (a, name) in estimates and (b, name) in estimates
        ]

    def _row(self, numbers: dict[str, float], estimator: str, *policies: str) -> dict[str, object]:
        verdict = self.verdicts.of(estimator, *policies)
        return {"policy": policies[0], "estimator": estimator, **numbers, **verdict._asdict()}
