"""Is the validated sample enough, and what does it say of error rates that came from elsewhere?"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.thresholds import THRESHOLDS
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import LEAST_VALIDATED, follows_on, has_enough_charts, recorded
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.measurement.validation import Validation
from unseen.evaluation.numerics import NO_ROWS, inverse_root, one_hot, total_by, totals_by

LARGEST_SCORE = 2
"""In standard deviations, so that one outlying row cannot fail the test."""
LEAST_VARIANCE = 1e-4
"""As a share of the largest: a smaller direction is collinear among the validated rows."""


def count_check(log: FollowedLog, validation: Validation) -> CheckResult:
    """Among those who have any weight, as in a subgroup."""
    unit, units = (log.episode, "episodes") if validation.is_whole else (np.arange(len(log)), "rows")
    if log.is_repeat is not None:
        unit, units = log.subject, "subjects"
    counted = one_hot(log.validated_action, log.n_actions) * (log.episode_weights != 0)[log.episode]
    by_unit = totals_by(unit, counted, 0)
    return judge(
        "record.validated_count",
        f"fewest validated {units} with one true action",
        (by_unit > 0).sum(axis=1).min(),
        passed=f"The validated sample has enough {units} with every action.",
        failed="The validated sample is too small to correct by, or to give an interval.",
        advice=f"Validate more {units}, of every kind of record.",
    )


def sample_checks(log: FollowedLog, validation: Validation) -> Iterator[CheckResult]:
    """For the two-phase estimator, unless everything is validated."""
    if (checked := log.validated_action >= 0).all():
        return
    yield count_check(log, validation)
    # An estimated chance never quite reaches zero. A known one may lie just below the least drawn, by luck.
    is_known = False if log.validation_chance is None else ~np.isnan(log.validation_chance)
    records, least = recorded(log), validation.chance[checked].min()
    is_left_out = ~np.isin(records, records[checked]) | (
        validation.chance < np.where(is_known, least / 2, least)
    )
    yield judge(
        "record.validated_overlap",
        "share of the rows that had clearly less chance of being validated than any that was",
        is_left_out.mean(),
        passed="Every kind of row had a chance of being validated.",
        failed="Some kinds of row were never validated, so their errors are taken to be like the others'.",
        advice="Validate some of every record, outcome and site, or narrow the cohort to those that were.",
    )


def shows_pairs(log: FollowedLog) -> bool:
    """Whether enough validated rows follow one another to reveal the true previous action."""
    checked = log.validated_action >= 0
    return bool(
        (checked & np.roll(checked, 1) & follows_on(log)).sum() >= THRESHOLDS["record.validated_count"].weak
    )


def validated_fit_checks(
    log: FollowedLog,
    summary: LogSummary,
    validation: Validation | None,
    rates: RateEstimate,
    is_random: bool,
) -> Iterator[CheckResult]:
    """One check, if enough rows are validated. Unless the errors are taken to be random, only the
    ``rates`` themselves are tested."""
    if validation is not None and has_enough_charts(log):
        p_values = list(_validated_p_values(log, summary, validation.weight, rates, is_random))
        yield judge(
            "record.validated_fit",
            "p-value of the validated errors following the matrix",
            min(1.0, min(p_values) * len(p_values)) if p_values else 1.0,  # Bonferroni
            passed="Errors in the validated sample agree with the rates in use.",
            failed="Errors in the validated sample depend on the state or the outcome, or are not at the "
            "rates in use.",
            advice="Use `corrected` without error_rates. It then rests on the validated sample alone.",
        )


def _validated_p_values(
    log: FollowedLog, summary: LogSummary, weight: Floats, rates: RateEstimate, is_random: bool
) -> Iterator[float]:
    """Within each true action, score tests of the record against its rate, the state and the outcome."""
    design, views = summary.design, residuals(summary.design, summary.outcomes)
    record = recorded(log)
    for true in range(log.n_actions):
        rows = np.flatnonzero(log.validated_action == true)
        w, wrong = weight[rows] / weight[rows].mean(), (record[rows] != true) * 1.0
        rate = float(np.mean(w * wrong))
        assumed = 1 - rates.matrix[true, true]
        by_subject = total_by(log.subject[rows], w * (wrong - rate), 0)  # errors may last
        variance = (assumed * (1 - assumed) + 1 / len(rows)) * (w @ w)
        variance = max(variance, by_subject @ by_subject) + (rates.se[true, true] * len(rows)) ** 2
        yield 2 * ndtr(-abs(rate - assumed) * len(rows) / np.sqrt(variance))
        if not is_random or min(wrong.sum(), (1 - wrong).sum()) < LEAST_VALIDATED:
            continue
        for group in (design[1:, rows], views[:, rows]):
            scores = (group - group.mean(axis=1, keepdims=True)) / (
                group.std(axis=1, keepdims=True) + NO_ROWS
            )
            scores = np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)
            scores = (scores - np.average(scores, axis=1, weights=w)[:, None]) * w
            variance = np.mean((w * (wrong - rate)) ** 2)
            root = inverse_root(scores / w @ scores.T * variance, LEAST_VARIANCE)
            if degrees := (int(np.linalg.matrix_rank(root)) if len(root) else 0):
                yield chdtrc(degrees, ((root @ scores @ (wrong - rate)) ** 2).sum())
