"""Would other starts, folds, splits or a less trusting estimator have said the same?"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

import numpy as np

from unseen.evaluation.diagnostics.thresholds import LEAST_GAP_SE
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.inference import INTERVAL_SES, LEAST_RANGE, LEAST_RELATIVE_RANGE, Estimate
from unseen.evaluation.numerics import NO_SPREAD

ROUNDING_OF_SPLITS, ROUNDING_OF_ESTIMATORS = 1e-9, 1e-6
"""As shares of the value: differences this small are rounding, even if the standard error is zero."""


def em_checks(folds: Sequence[Mapping[str, float]]) -> Iterator[CheckResult]:
    more = f"The log does not pin the hidden classes down. {USE_KNOWN_RATES}"
    yield judge(
        "stability.convergence",
        "share of folds in which EM converged",
        fmean(fold["converged"] for fold in folds),
        passed="EM converged in every fold.",
        failed="EM was still moving when it stopped, so the likelihood is nearly flat.",
        advice=f"Raise max_iterations. {more}",
    )
    yield judge(
        "stability.agreement",
        "least agreement on the classes, between equally good EM starts or between a fold and all rows",
        min(min(fold["start_agreement"], fold["fold_agreement"]) for fold in folds),
        passed="Other starts and other subjects give the same classes.",
        failed="The hidden classes change with EM's start, or with the subjects that they are fitted to.",
        advice=f"Raise n_starts. {more}",
    )


def split_check(policy: str, estimate: Estimate) -> CheckResult:
    return judge(
        "stability.splits",
        "spread of the value between splits, in standard errors",
        estimate.split_sd / (estimate.se + ROUNDING_OF_SPLITS * abs(estimate.value) + NO_SPREAD),
        passed="The value hardly depends on how the subjects were split.",
        failed=f"The value of '{policy}' depends on how the subjects were split into folds.",
        advice="Raise n_repeats and n_folds, or use fewer state columns.",
    )


def range_check(policy: str, estimate: Estimate, low: float, high: float) -> CheckResult:
    each = estimate.suppositions
    width = np.ptp([own.value + side * INTERVAL_SES * own.se / 2 for own in each for side in (-1, 1)])
    beyond = max(own.beyond(low, high) for own in each)
    return judge(
        "stability.range",
        "width of the interval, and any distance outside, as a share of all possible values",
        (width + beyond) / (high - low + LEAST_RELATIVE_RANGE * abs(high) + LEAST_RANGE),
        passed="The interval is much narrower than the range of possible values.",
        failed=f"The estimate for '{policy}' says little more than that it lies between {low:.3g} and "
        f"{high:.3g}.",
        advice="Collect more subjects, use fewer state columns, or look less far ahead.",
    )


def possible_check(policy: str, estimate: Estimate, low: float, high: float) -> CheckResult:
    return judge(
        "stability.possible",
        "distance of the value outside its possible range, in standard errors",
        max(own.beyond(low, high) / (own.se + NO_SPREAD) for own in estimate.suppositions),
        passed="The value is one that the rewards allow.",
        failed=f"The estimate for '{policy}' is impossible: the rewards allow only {low:.3g} to {high:.3g}.",
        advice="Check which rows were left out, and that the state holds what the treatment was decided on.",
    )


def single_model_check(estimator: str) -> CheckResult:
    """Made only for such an estimator."""
    return judge(
        "stability.single_model",
        "the estimator rests on one model alone",
        1.0,
        passed="The estimator is doubly robust.",
        failed=f"{estimator} rests on one model alone, and its interval leaves out that model's bias.",
        advice="Prefer drl.",
    )


def lure_check(policy: str, estimator: str, estimate: Estimate, lure: Estimate) -> CheckResult:
    """A Hausman test: `lure` stays right under flaws of EM's model that would bias `posterior`."""
    gap = estimate - lure
    se = max(gap.se, LEAST_GAP_SE * estimate.se) + ROUNDING_OF_ESTIMATORS * abs(lure.value) + NO_SPREAD
    return judge(
        "stability.against_lure",
        "distance from lure, in standard errors of the difference",
        abs(gap.value) / se,
        passed="The estimate agrees with lure, which leans less on EM's model.",
        failed=f"For '{policy}', {estimator} and lure disagree, so EM's model is probably wrong.",
        advice="Prefer lure, or choose a more flexible outcome_learner.",
    )


def user_learners_check() -> CheckResult:
    """Made only when EM has used them."""
    return judge(
        "stability.user_learners",
        "EM uses the user's learners",
        1.0,
        passed="EM uses the built-in models.",
        failed="EM's share of this interval comes from the built-in model, "
        "and your learners may be less precise.",
        advice="Prefer lure, whose interval does not depend on the learners to first order.",
    )


def smallest_type_check(subjects: float) -> CheckResult:
    return judge(
        "stability.smallest_type",
        "subjects in the smallest type",
        subjects,
        passed="Every type has enough subjects to be fitted.",
        failed="The smallest type has too few subjects to support it.",
        advice="Lower n_types, or set it to auto.",
    )
