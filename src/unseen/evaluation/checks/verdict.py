"""A check's result, and how the results that bind an estimate become its verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from unseen.evaluation.results import VERDICTS
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE

ALL_CORRECTING = (*HIDDEN_ACTION, "corrected")
USE_KNOWN_RATES = "Use `corrected` with known rates or a validated sample, or read the sensitivity map."
ORDER = (
    *("structure", "artefacts", "heterogeneity", "independence"),
    *("proxy strength", "record quality", "overlap", "stability"),
)
"""Causes before symptoms: the first failure is given as the reason."""


@dataclass(frozen=True)
class Check:
    check: str
    measure: str
    value: float
    threshold: float
    """Where the status stops being `supported`."""
    status: str
    meaning: str
    advice: str
    estimators: tuple[str, ...] = HIDDEN_ACTION
    policy: str = ""
    """Empty when the check binds every policy."""


def judge(
    check: str,
    measure: str,
    value: float,
    limits: tuple[float, float],
    *,
    passed: str,
    failed: str,
    advice: str,
    estimators: tuple[str, ...] = HIDDEN_ACTION,
    policy: str = "",
    worst: str = "violated",
) -> Check:
    """``limits`` are where the status becomes `weak` and `violated`; their order gives the direction."""
    weak, violated = limits
    sign = 1 if violated > weak else -1
    grade = 0 if sign * value <= sign * weak else 1 if sign * value <= sign * violated else 2
    status = VERDICTS[min(grade, VERDICTS.index(worst))]
    meaning, action = (passed, "Nothing to do.") if status == "supported" else (failed, advice)
    return Check(check, measure, float(value), weak, status, meaning, action, estimators, policy)


def verdict(checks: Iterable[Check], estimator: str, policies: Sequence[str]) -> tuple[str, str]:
    """The worst status among the checks that bind this estimator and these policies, and its reason."""
    if estimator in NAIVE:
        return "naive", "This estimator trusts the record, so errors in the record bias it."
    binding = [c for c in checks if estimator in c.estimators and c.policy in ("", *policies)]
    worst = max(binding, key=lambda c: (VERDICTS.index(c.status), -ORDER.index(c.check)), default=None)
    if worst is None or worst.status == "supported":
        return "supported", "No check objected."
    return worst.status, f"{worst.check.capitalize()}: {worst.meaning}"


def check_table(checks: Iterable[Check]) -> pd.DataFrame:
    columns = [
        "check",
        "measure",
        "policy",
        "estimators",
        "value",
        "threshold",
        "status",
        "meaning",
        "advice",
    ]
    ordered = sorted(checks, key=lambda c: ORDER.index(c.check))
    return pd.DataFrame(
        [asdict(c) | {"estimators": ", ".join(c.estimators)} for c in ordered], columns=columns
    )
