"""Do the state and the fitted types hold all that lasts about a subject?"""

from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.latent.persistence import Persistence


def heterogeneity_check(persistence: Persistence, n_types: int) -> CheckResult:
    beyond = "the state" if n_types == 1 else f"the state and the {n_types} fitted types"
    return judge(
        "heterogeneity.residuals",
        "p-value of a subject's residuals being correlated over time",
        persistence.p_value,
        passed=f"Subjects show no lasting differences beyond {beyond}.",
        failed=f"A subject's residuals are correlated over time ({persistence.correlation:.2f}), so "
        f"something beyond {beyond} shapes what happens next.",
        advice="Set n_types to auto or raise it, or add what is missing, such as earlier values, "
        "to the state.",
        size=persistence.correlation,
    )
