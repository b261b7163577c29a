"""Estimates as rows with intervals and verdicts."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from unseen.evaluation.checks.verdict import Verdict, Verdicts
from unseen.evaluation.conclusions import Estimates
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.results import RATIO_COLUMNS
from unseen.evaluation.settings import Question

_JUDGED = ["se", "lower", "upper", *Verdict._fields]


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
        return estimate.summary(self.question.level, "value", (0, 1) if self.is_risk else None)

    def difference(self, first: Estimate, second: Estimate) -> dict[str, float]:
        level = self.question.level
        if not self.is_risk:
            return (first - second).summary(level, "difference")
        return (first - second).summary(level, "difference", (-1, 1)) | first.ratio_to(second, level)

    def values(self, estimates: Estimates) -> pd.DataFrame:
        rows = [
            self._row(self.numbers(estimate), name, policy) for (policy, name), estimate in estimates.items()
        ]
        return pd.DataFrame(rows, columns=["policy", "estimator", "value", *_JUDGED])

    def differences(self, pairs: Iterable[tuple[str, str, str, Estimate, Estimate]]) -> pd.DataFrame:
        """Each pair is two policies, an estimator, and their estimates."""
        rows = [self._row(self.difference(*both), name, a, b) | {"versus": b} for a, b, name, *both in pairs]
        ratios = RATIO_COLUMNS * self.is_risk
        return pd.DataFrame(rows, columns=["policy", "versus", "estimator", "difference", *_JUDGED, *ratios])

    def contrasts(self, estimates: Estimates) -> pd.DataFrame:
        return self.differences(
            (a, b, name, estimates[a, name], estimates[b, name])
            for a, b in combinations(self.question.policies, 2)
            for name in dict.fromkeys(self.question.estimators)
            if (a, name) in estimates and (b, name) in estimates
        )

    def _row(self, numbers: dict[str, float], estimator: str, *policies: str) -> dict[str, object]:
        verdict = self.verdicts.of(estimator, *policies)
        return {"policy": policies[0], "estimator": estimator, **numbers, **verdict._asdict()}
