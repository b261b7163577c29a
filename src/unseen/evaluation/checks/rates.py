"""What the log can say against the error matrix that `corrected` uses."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.checks.thresholds import LEAST_VALIDATED
from unseen.evaluation.checks.verdict import CheckResult, judge
from unseen.evaluation.features.encoding import StateEncoder
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.logs import recorded, validated_counts
from unseen.evaluation.numerics import NO_ROWS, inverse_root, total_by
from unseen.transitions import Transitions

LARGEST_SCORE = 2
"""In standard deviations, so that one outlying row cannot fail the test."""
LEAST_VARIANCE = 1e-4
"""As a share of the largest: a smaller direction is collinear among the validated rows."""


def implied_shares(log: Transitions, error_rates: Floats) -> Floats:
    """How often each action must truly be taken, for these rates to give the record."""
    shares = np.bincount(recorded(log), minlength=log.n_actions) / len(log)
    return np.linalg.solve(error_rates.T, shares)


def implied_shares_check(log: Transitions, error_rates: Floats) -> CheckResult:
    return judge(
        "record.implied_shares",
        "smallest share of an action that the error rates imply",
        implied_shares(log, error_rates).min(),
        passed="The error rates are compatible with how often each action is recorded.",
        failed="The error rates would produce more records of an action than the log has, or nearly so.",
        advice="Check the rates, and that the matrix is [true][recorded].",
    )


def validated_count_check(log: Transitions, trust: Floats) -> CheckResult:
    """Rows of a record that was oversampled count by their ``trust``."""
    return judge(
        "record.validated_count",
        "fewest validated rows of one true action",
        total_by(log.validated_action + 1, trust, log.n_actions + 1)[1:].min(),
        passed="The validated sample has enough rows of every action.",
        failed="The validated sample is too small to estimate the error rates, or their uncertainty.",
        advice="Validate more rows, of every kind of record.",
    )


def validated_fit_checks(
    log: Transitions,
    features: LogFeatures,
    trust: Floats | None,
    given: Floats | None,
    se: Floats | None = None,
) -> Iterator[CheckResult]:
    """One check, if enough rows are validated. ``given`` are rates that did not come from those rows,
    with their standard errors if they were learned."""
    if trust is not None and validated_counts(log).sum(axis=1).min() >= LEAST_VALIDATED:
        p_values = list(_validated_p_values(log, features, trust, given, se))
        yield judge(
            "record.validated_fit",
            "p-value of the validated errors following the matrix, whatever the state and outcome",
            min(1.0, min(p_values) * len(p_values)) if p_values else 1.0,  # Bonferroni
            passed="Errors in the validated sample follow one matrix, whatever the state and the outcome.",
            failed="Errors in the validated sample depend on the state or the outcome, or are not at the "
            "rates in use.",
            advice="One matrix does not describe this record. Try lure with error_model: state, or a "
            "narrower cohort.",
        )


def _validated_p_values(
    log: Transitions, features: LogFeatures, trust: Floats, given: Floats | None, se: Floats | None
) -> Iterator[float]:
    """Within each true action, score tests of the record against its given rate, the state and the views."""
    design = StateEncoder.fit(features.state, log.state).design(log.state)
    views = residuals(design, np.vstack([view.features(log) for view in features.views]))
    record = recorded(log)
    for true in range(log.n_actions):
        rows = np.flatnonzero(log.validated_action == true)
        w, wrong = trust[rows] / trust[rows].mean(), (record[rows] != true) * 1.0
        rate = float(np.mean(w * wrong))
        if given is not None:
            assumed = 1 - given[true, true]
            variance = (max(assumed * (1 - assumed), rate * (1 - rate)) + 1 / len(rows)) * (w @ w)
            variance += 0.0 if se is None else (se[true, true] * len(rows)) ** 2
            yield 2 * ndtr(-abs(rate - assumed) * len(rows) / np.sqrt(variance))
        if min(wrong.sum(), (1 - wrong).sum()) < LEAST_VALIDATED:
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


def previous_action_check() -> CheckResult:
    """Made only where the state holds the previous record, and that may be wrong."""
    return judge(
        "record.previous_action",
        "the state holds a previous action that may be wrong",
        1.0,
        passed="The previous action in the state is the true one.",
        failed="The state holds the recorded previous action, which may be wrong. If the future depends on "
        "the true one, as it does when a treatment or its effect lasts, the correction does not undo that.",
        advice="Verify when each treatment began, or leave previous_action out if nothing outlasts a step.",
    )
