"""Would other starts, folds, splits or a less trusting estimator have said the same?"""

import numpy as np
import pandas as pd

from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, Check, judge
from unseen.evaluation.inference import Estimate
from unseen.evaluation.views import rewards
from unseen.transitions import Transitions


def stability_checks(folds: pd.DataFrame, estimators: tuple[str, ...]) -> list[Check]:
    more = f"The log does not pin the hidden classes down. {USE_KNOWN_RATES}"
    rows = [
        (
            "share of folds in which EM converged",
            folds["converged"].mean(),
            (0.999, 0.5),
            "EM converged in every fold.",
            "EM was still moving when it stopped, so the likelihood is nearly flat.",
            f"Raise max_iterations. {more}",
        ),
        (
            "least agreement between equally good EM starts",
            folds["start_agreement"].min(),
            (0.85, 0.7),
            "Equally good starts found the same classes.",
            "Different starts found different classes that fit equally well.",
            f"Raise n_starts. {more}",
        ),
        (
            "least agreement between a fold's classes and those from all rows",
            folds["fold_agreement"].min(),
            (0.88, 0.75),
            "The folds found the same classes.",
            "The hidden classes change with the subjects that they are fitted to.",
            more,
        ),
    ]
    return [
        judge(
            "stability", measure, value, limits, passed=ok, failed=bad, advice=advice, estimators=estimators
        )
        for measure, value, limits, ok, bad, advice in rows
    ]


def split_check(policy: str, estimator: str, estimate: Estimate) -> Check:
    return judge(
        "stability",
        "spread of the value between splits, in standard errors",
        estimate.split_sd / (estimate.se + 1e-9 * abs(estimate.value) + 1e-12),
        (1.0, 1.5),
        passed="The value hardly depends on how the subjects were split.",
        failed=f"The value of '{policy}' depends on how the subjects were split into folds.",
        advice="Raise n_repeats and n_folds, or use fewer state columns.",
        estimators=(estimator,),
        policy=policy,
    )


def range_check(log: Transitions, policy: str, estimator: str, estimate: Estimate, gamma: float) -> Check:
    """No value lies beyond the lowest or the highest reward, earned for ever."""
    earned = np.concatenate([rewards(log), log.terminal_reward[log.terminal]]) / (1 - gamma)
    low, high = earned.min(), earned.max()
    beyond = max(low - estimate.value, estimate.value - high, 0.0)
    return judge(
        "stability",
        "width of the interval, and any distance outside, as a share of all possible values",
        (4 * estimate.se + beyond) / (high - low + 1e-3 * abs(high) + 1e-9),
        (0.5, 1.0),
        passed="The interval is much narrower than the range of possible values.",
        failed=f"The estimate for '{policy}' says little more than that it lies between {low:.3g} and "
        f"{high:.3g}.",
        advice="Collect more subjects, use fewer state columns, or lower the discount.",
        estimators=(estimator,),
        policy=policy,
    )


def model_check(policy: str, posterior: Estimate, lure: Estimate) -> Check:
    """A Hausman test: `lure` stays right under flaws of the model that would bias `posterior`."""
    gap = posterior - lure
    return judge(
        "stability",
        "distance from lure, in standard errors of the difference",
        abs(gap.value) / (max(gap.se, 0.5 * posterior.se) + 1e-6 * abs(lure.value) + 1e-12),
        (2.8, 4.0),
        passed="The estimate agrees with lure, which leans less on EM's model.",
        failed=f"For '{policy}', posterior and lure disagree, so EM's model is probably wrong.",
        advice="Prefer lure, or choose a more flexible outcome_learner.",
        estimators=("posterior",),
        policy=policy,
    )


def learner_check() -> Check:
    meaning = (
        "EM's share of this interval comes from the built-in model, and your learners may be less precise."
    )
    advice = "Prefer lure, whose interval does not depend on the learners to first order."
    return Check(
        "stability", "EM uses the user's learners", 1.0, 0.0, "weak", meaning, advice, ("posterior",)
    )
