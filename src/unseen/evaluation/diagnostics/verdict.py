"""From a figure to a check's status, and from the checks that bind an estimate to its verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from unseen.evaluation.diagnostics.thresholds import FAMILIES, THRESHOLDS, check_name
from unseen.evaluation.results import DIAGNOSTIC_COLUMNS, NO_CHECK, VERDICTS
from unseen.evaluation.settings import NAIVE

USE_KNOWN_RATES = "Use `corrected` with known rates or a validated sample, or read the sensitivity map."


@dataclass(frozen=True)
class CheckResult:
    id: str
    measure: str
    value: float
    status: str
    meaning: str
    advice: str
    estimators: tuple[str, ...]
    policy: str = ""
    """Empty when the check binds every policy."""

    @property
    def family(self) -> str:
        return FAMILIES[self.id.partition(".")[0]]

    @property
    def place(self) -> int:
        return list(FAMILIES.values()).index(self.family)

    def only_for(self, policy: str, estimators: Sequence[str]) -> "CheckResult":
        """For a figure that binds these estimators, and one policy or, if that is empty, all."""
        return replace(self, policy=policy, estimators=tuple(estimators))


def judge(
    check_id: str, measure: str, value: float, *, passed: str, failed: str, advice: str, size: float = np.inf
) -> CheckResult:
    """Hold ``value`` against the check's limits. ``size`` is the flaw's, where there is a ``slight``."""
    limits = THRESHOLDS[check_id]
    bounds = [limits.weak] if limits.violated is None else [limits.weak, limits.violated]
    sign = 1 if limits.worse == "above" else -1
    grade = sum(not sign * value <= sign * bound for bound in bounds)  # a figure that is NaN passes none
    excuse = ""
    if grade == len(bounds) and limits.slight is not None and size <= limits.slight:
        grade, excuse = (
            grade - 1,
            f" The figure is past the limit for {VERDICTS[grade]}, but the flaw is slight.",
        )
    meaning, advice = (failed, advice) if grade else (passed, "Nothing to do.")
    return CheckResult(
        check_id, measure, float(value), VERDICTS[grade], meaning + excuse, advice, limits.binds
    )


class Verdict(NamedTuple):
    verdict: str
    reason: str
    check_id: str
    """Of the check that decided it."""


@dataclass(frozen=True)
class Verdicts:
    """All the checks of one analysis."""

    checks: tuple[CheckResult, ...]
    record_is_exact: bool = False

    def of(self, estimator: str, *policies: str) -> Verdict:
        """The worst status among the checks that bind this estimator and these policies."""
        if estimator in NAIVE and not self.record_is_exact:
            return Verdict(
                "naive", "This estimator trusts the record, so errors in the record bias it.", NO_CHECK
            )
        binding = [c for c in self.checks if estimator in c.estimators and c.policy in ("", *policies)]
        worst = max(binding, key=lambda c: (VERDICTS.index(c.status), -c.place), default=None)
        if worst is None or worst.status == "supported":
            return Verdict("supported", "No check objected.", NO_CHECK)
        return Verdict(worst.status, f"{check_name(worst.id).capitalize()}: {worst.meaning}", worst.id)

    def status(self, check_id: str) -> str | None:
        """Of a check that binds every policy; None if it was not made."""
        return next((c.status for c in self.checks if c.id == check_id), None)

    def without(self, check_id: str) -> "Verdicts":
        return replace(self, checks=tuple(c for c in self.checks if c.id != check_id))

    def inheriting(self, check_id: str) -> "Verdicts":
        """With what this check found for any one policy binding all of them."""
        return replace(
            self, checks=(*self.checks, *(replace(c, policy="") for c in self.checks if c.id == check_id))
        )


def diagnostics_table(checks: Iterable[CheckResult]) -> pd.DataFrame:
    rows = []
    for check in sorted(checks, key=lambda check: check.place):
        limits = THRESHOLDS[check.id]
        rows.append(
            vars(check)
            | {
                "check": check.family,
                "estimators": ", ".join(check.estimators),
                "threshold": limits.weak,
                "weak_limit": limits.weak,
                "violated_limit": np.nan if limits.violated is None else limits.violated,
            }
        )
    return pd.DataFrame(rows, columns=DIAGNOSTIC_COLUMNS)
