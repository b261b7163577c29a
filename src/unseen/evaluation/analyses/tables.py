"""Estimates as rows with intervals and verdicts."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from unseen.evaluation.checks.verdict import Verdict, Verdicts
from unseen.evaluation.conclusions import Estimates
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.settings import Question

_JUDGED = ["se", "lower", "upper", *Verdict._fields]


@dataclass(frozen=True)
class ResultTables:
    verdicts: Verdicts
    question: Question

    def asked_for(self, estimates: Estimates) -> Estimates:
        """In the user's order, and without an estimator that ran only as a check."""
        keys = ((policy, name) for policy in self.question.policies for name in self.question.estimators)
        return {key: estimates[key] for key in keys if key in estimates}

    def values(self, estimates: Estimates) -> pd.DataFrame:
        rows = [self._row(estimate, "value", name, policy) for (policy, name), estimate in estimates.items()]
        return pd.DataFrame(rows, columns=["policy", "estimator", "value", *_JUDGED])

    def differences(self, pairs: Iterable[tuple[str, str, str, Estimate]]) -> pd.DataFrame:
        rows = [self._row(gap, "difference", name, a, b) | {"versus": b} for a, b, name, gap in pairs]
        return pd.DataFrame(rows, columns=["policy", "versus", "estimator", "difference", *_JUDGED])

    def contrasts(self, estimates: Estimates) -> pd.DataFrame:
        return self.differences(
            (a, b, name, estimates[a, name] - estimates[b, name])
            for a, b in combinations(self.question.policies, 2)
            for name in dict.fromkeys(self.question.estimators)
            if (a, name) in estimates and (b, name) in estimates
        )

    def _row(self, estimate: Estimate, column: str, estimator: str, *policies: str) -> dict[str, object]:
        numbers, verdict = (
            estimate.summary(self.question.level, column),
            self.verdicts.of(estimator, *policies),
        )
        return {"policy": policies[0], "estimator": estimator, **numbers, **verdict._asdict()}
