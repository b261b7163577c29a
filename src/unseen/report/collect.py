"""What to collect when no correction can be believed."""

import math

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.thresholds import THRESHOLDS
from unseen.report.comparisons import Row
from unseen.report.study import Study

PLANNED_ERROR = 0.1
"""The share of each recorded action that is supposed wrong. The true one is what the rows are to find."""
SHARE_OF_SE = 0.5
"""The rates' uncertainty is held to this share of the contrast's standard error: a 12% wider interval."""
FINEST_PRECISION = 0.05
"""As a share of the contrast. However large the log, a margin of a tenth of the effect is enough."""
SAMPLING_MARGIN = 2
"""Standard deviations by which a random sample may fall short of its expected rows of the rarest action."""
TO_NARROW_A_RANGE = (
    "Validating the charts of some subjects would replace each range by one number. So would "
    "“errors: random”, if you know that the errors are unrelated to the outcome and to each other."
)


def rows_to_validate(shares: Floats, z: float) -> int:
    """Random rows, given each action's recorded share and a contrast that is ``z`` standard errors from 0.

    Errors shrink a contrast by J = P(A = 1 | Ã = 1) − P(A = 1 | Ã = 0), so a corrected one inherits J's
    relative error. With a share e of each record wrong, J = 1 − 2e, and Var Ĵ = e(1 − e)(1/q₀ + 1/q₁)/n.
    """
    rarest, next_rarest = np.sort(shares)[:2]
    precision = max(SHARE_OF_SE / abs(z), FINEST_PRECISION) if z else math.inf
    variance = PLANNED_ERROR * (1 - PLANNED_ERROR) * (1 / rarest + 1 / next_rarest)
    for_precision = variance / ((1 - 2 * PLANNED_ERROR) * precision) ** 2
    # The expected count λ for which λ − margin·√λ still passes the check on the sample's size.
    half, least = SAMPLING_MARGIN / 2, THRESHOLDS["record.validated_count"].weak
    for_the_check = (half + math.sqrt(half**2 + least)) ** 2 / rarest
    return math.ceil(float(max(for_precision, for_the_check)))


def what_to_collect(study: Study, contrasts: list[Row]) -> str:
    """``contrasts`` are those of the answer if the record is exact. Empty if the log has all there is."""
    log, evaluation = study.log, study.evaluation
    has_rates = study.question.error_rates is not None or evaluation.counts["validated"]
    traces = {"a second record of the action": log.second_record is not None}
    traces["a proxy (a trace that the action leaves)"] = bool(log.proxies.shape[1])
    if (has_rates or any(traces.values())) and "corrected" not in study.estimators:
        return "Nothing yet: the study already has what the corrected estimator needs. Add it to estimators."
    lines = _validate(study, contrasts)
    checks = evaluation.diagnostics
    like_a_coin = ((checks["id"] == "record.treatment_varies") & (checks["status"] == "violated")).any()
    if (lacking := [name for name, has in traces.items() if not has]) and not like_a_coin:
        lines.append(
            f"{'Or add' if lines else 'Add'} {', or '.join(lacking)}; that works only where the chance of "
            "treatment depends on the state."
        )
    return " ".join(lines)


def _validate(study: Study, contrasts: list[Row]) -> list[str]:
    log, done = study.steps, study.evaluation.counts["validated"]
    shares = np.bincount(log.action.astype(int), minlength=log.n_actions) / len(log)
    z = max((abs(row["difference"]) / row["se"] for row in contrasts if row["se"] > 0), default=0.0)
    wanted = min(_rounded_up(rows_to_validate(shares, z)), len(log))
    if done >= wanted:
        return []
    steps = (
        f"all {wanted:,}" if wanted == len(log) else f"about {wanted:,} random"
    ) + f" {study.terms.step}s"
    return [f"Check {steps} against the truth{f' ({done:,} are checked so far)' if done else ''}."]


def _rounded_up(rows: int) -> int:
    """To two significant digits, since it is only a plan."""
    unit: int = 10 ** max(len(str(rows)) - 2, 0)
    return -(-rows // unit) * unit
