"""What the log can say against error rates that were learned from a second record or a proxy."""

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD


def variation_check(counts: Floats) -> CheckResult:
    """``counts`` is (strata, records). The figure is the root of their χ², beyond chance."""
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    excess = ((counts - expected) ** 2 / (expected + NO_ROWS)).sum() - (len(counts) - 1) * (
        counts.shape[1] - 1
    )
    return judge(
        "record.treatment_varies",
        "z-score of the chance of treatment varying between states",
        np.sqrt(max(excess, 0)),
        passed="The chance of treatment varies between states, which is what tells the error rates apart.",
        failed="The chance of treatment hardly varies, so two views cannot give the error rates.",
        advice=f"Add the columns on which treatment was decided, or try lure. {USE_KNOWN_RATES}",
    )


def precision_check(matrix: Floats, se: Floats) -> CheckResult:
    return judge(
        "record.rates_precision",
        "largest standard error of a learned rate, over the record's distance from chance",
        se.max() / (np.linalg.svd(matrix, compute_uv=False).min() + NO_SPREAD),
        passed="The error rates are learned precisely enough to correct by.",
        failed="The learned error rates are too uncertain to correct by.",
        advice=f"Collect more rows with a second record or a strong proxy. {USE_KNOWN_RATES}",
    )


def copy_check(source: str, matrix: Floats, se: Floats) -> CheckResult:
    errors = ~np.eye(len(matrix), dtype=bool)
    return judge(
        "record.copied_view",
        "largest learned error rate, in its standard errors",
        (matrix / (se + NO_SPREAD))[errors].max(),
        passed=f"The {source} shows errors in the record, so it is no mere copy of it.",
        failed=f"The {source} shows no error in the record. That is also how it would look if it were made "
        "from the record.",
        advice="If the record is known to be right, set record to exact. Otherwise find a separate view.",
    )


def claim_check(source: str, claimed: Floats, learned: Floats, se: Floats) -> CheckResult:
    """One-sided, since errors that the views share would make the learned matrix too good."""
    gaps = np.diag(claimed) - np.diag(learned)
    return judge(
        "record.against_views",
        f"p-value of the record being as good as stated, by the {source}",
        min(1.0, len(gaps) * ndtr(-gaps / (np.diag(se) + NO_SPREAD)).min()),
        passed=f"The {source} agrees with what was stated about the record.",
        failed=f"The {source} shows that the record is wrong more often than was stated.",
        advice="Leave out error_rates and record, and let `corrected` learn the rates.",
        size=gaps.max(),
    )


def constant_rates_check(source: str, misfit: float, degrees: int, n_rows: int) -> CheckResult:
    return judge(
        "record.constant_rates",
        f"p-value of one set of error rates fitting the record and the {source} in all states",
        chdtrc(degrees, max(misfit, 0)) if degrees > 0 else 1.0,
        passed="One set of error rates fits all states."
        if degrees > 0
        else "The log has too few kinds of state for this test, so it cannot object.",
        failed=f"The record's errors vary with the state, or go together with those of the {source}.",
        advice="Try lure with error_model: state, or a narrower cohort. Validated rows would show which.",
        size=(misfit - degrees) / n_rows,
    )


def absence_check(source: str, p_value: float) -> CheckResult:
    return judge(
        "record.absence",
        f"p-value of the {source} being missing whatever the record says",
        p_value,
        passed=f"Whether the {source} is there does not depend on the record.",
        failed=f"Whether the {source} is there depends on the record. That is allowed for, but it may "
        "depend on the true action instead, which is not.",
        advice=f"Find out why it is missing. {USE_KNOWN_RATES}",
    )


def shared_noise_check(source: str, p_value: float, correlation: float) -> CheckResult:
    return judge(
        "independence.views_and_outcome",
        f"p-value of the {source} being independent of the outcome, given the true action",
        p_value,
        passed=f"Given the true action, the {source} says nothing more about the outcome.",
        failed=f"The {source} follows the outcome beyond the action (correlation {correlation:.2f}), so "
        "it served only to learn the error rates. If it shares the record's errors, those rates are too low.",
        advice=f"Make sure that the {source} is not copied from the record. {USE_KNOWN_RATES}",
        size=correlation,
    )
