"""Does the state hold all that lasts about a subject?"""

from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.mixture.persistence import Persistence


def heterogeneity_check(persistence: Persistence, n_types: int) -> CheckResult:
    beyond = "the state" if n_types == 1 else f"the state and the {n_types} fitted types"
    return judge(
        "heterogeneity.residuals",
        "p-value of a subject's residuals being correlated over time",
        persistence.p_value,
        passed=f"Subjects show no lasting differences beyond {beyond}.",
        failed=f"A subject's residuals are correlated over time ({persistence.correlation:.2f}), so "
        f"something beyond {beyond} shapes what happens next.",
        advice="Set n_types to auto or raise it, or add what is missing to the state, as `lags` does.",
        size=persistence.correlation,
    )


def response_check(correlation: float) -> CheckResult:
    return judge(
        "heterogeneity.response",
        "correlation between a subject's steps in how much the action did",
        correlation,
        passed="Subjects show no large lasting differences in their response to the action.",
        failed="Subjects differ lastingly in their response to the action, so the value averages over "
        "some whom the policy suits and some whom it may not.",
        advice="Set n_types to auto, or add to the state what tells such subjects apart.",
    )
