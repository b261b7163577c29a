"""Does the state hold all that matters of a subject's past, and of what lasts about them?"""

from unseen.evaluation.diagnostics.stability import ROUNDING_OF_ESTIMATORS
from unseen.evaluation.diagnostics.thresholds import CHANCE_SES
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.inference import Estimate
from unseen.evaluation.mixture.persistence import Persistence
from unseen.evaluation.nuisances.history import History
from unseen.evaluation.numerics import NO_SPREAD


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


def history_check(
    policy: str, history: History | None, estimate: Estimate, longer: Estimate | None
) -> CheckResult:
    """``longer`` is the same estimate with the ``history`` in the basis, if it predicts anything."""
    move, figure, found = 0.0, 0.0, ""
    if history is not None and longer is not None:
        gap = (longer - estimate).given_em()
        move = gap.value
        scale = estimate.given_em().se + ROUNDING_OF_ESTIMATORS * abs(estimate.value) + NO_SPREAD
        figure = max(abs(move) - CHANCE_SES * gap.se, 0) / scale
        found = "the previous step" if history.previous_step else "what lasts about each subject"
    return judge(
        "heterogeneity.history",
        "how far the value moves beyond chance when earlier steps join the state, in standard errors",
        figure,
        passed="Earlier steps add nothing to the state that changes the value.",
        failed=f"The state is not all that matters: with {found} added to it, "
        f"the value of '{policy}' moves by {move:+.3g}.",
        advice="Add earlier values to the state, or set n_types to auto.",
    )


def response_check(history: History | None) -> CheckResult:
    return judge(
        "heterogeneity.response",
        "correlation between a subject's steps in how much the action did",
        history.response if history else 0.0,
        passed="Subjects show no large lasting differences in their response to the action.",
        failed="Subjects differ lastingly in their response to the action, so the value averages over "
        "some whom the policy suits and some whom it may not.",
        advice="Set n_types to auto, or add to the state what tells such subjects apart.",
    )
