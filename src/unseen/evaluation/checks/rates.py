"""What the log can say against the error matrix that `corrected` uses."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.checks.independence import P_LIMITS
from unseen.evaluation.checks.verdict import Check, judge
from unseen.evaluation.encoding import Encoder
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.known_rates import ErrorRates, validated_counts
from unseen.evaluation.regression import inverse_root, one_hot
from unseen.evaluation.views import recorded
from unseen.transitions import Transitions


def rate_checks(log: Transitions, form: Form, rates: ErrorRates) -> Iterator[Check]:
    def check(
        measure: str, value: float, limits: tuple[float, float], ok: str, bad: str, advice: str
    ) -> Check:
        only = ("corrected",)
        return judge(
            "record quality", measure, value, limits, passed=ok, failed=bad, advice=advice, estimators=only
        )

    yield check(
        "smallest share of an action that the error rates imply",
        implied_shares(log, rates.matrix).min(),
        (0.02, 0.0),
        "The error rates are compatible with how often each action is recorded.",
        "The error rates would produce more records of an action than the log has, or nearly so.",
        "Check the rates, and that the matrix is [true][recorded].",
    )
    counts = validated_counts(log)
    if rates.estimated:
        yield check(
            "fewest validated rows of one true action",
            counts.sum(axis=1).min(),
            (30, 10),
            "The validated sample has enough rows of every action.",
            "The validated sample is too small to estimate the error rates, or their uncertainty.",
            "Validate more rows.",
        )
    if counts.sum(axis=1).min() >= 10:
        yield check(
            "p-value of the validated errors following the matrix, whatever the state and outcome",
            _validated_fit(log, form, rates),
            P_LIMITS,
            "Errors in the validated sample follow one matrix, whatever the state and the outcome.",
            "Errors in the validated sample depend on the state or the outcome, or are not at the given "
            "rates.",
            "One matrix does not describe this record. Try lure with error_model: state, or a narrower "
            "cohort.",
        )


def implied_shares(log: Transitions, error_rates: Floats) -> Floats:
    shares = np.bincount(recorded(log), minlength=log.n_actions) / len(log)
    return np.linalg.solve(error_rates.T, shares)


def _validated_fit(log: Transitions, form: Form, rates: ErrorRates) -> float:
    """Score tests of the record against state and views, within each true action, joined by Bonferroni."""
    design = Encoder.fit(form.state, log.state).design(log.state)
    views = residuals(design, np.vstack([view.features(log) for view in form.views]))
    record, counts = recorded(log), validated_counts(log)
    weights = (np.bincount(record) / np.maximum(counts.sum(axis=0), 1))[record]
    p_values = []
    for true in range(log.n_actions):
        rows = np.flatnonzero(log.validated_action == true)
        w = weights[rows] / weights[rows].mean()
        wrong = 1 - one_hot(record[rows], log.n_actions)[true]
        rate, assumed = float(np.mean(w * wrong)), 1 - rates.matrix[true, true]
        if not rates.estimated:
            variance = (max(assumed * (1 - assumed), rate * (1 - rate)) + 1 / len(rows)) * (w @ w)
            p_values.append(2 * ndtr(-abs(rate - assumed) * len(rows) / np.sqrt(variance)))
        if min(wrong.sum(), (1 - wrong).sum()) >= 10:
            for group in (design[1:, rows], views[:, rows]):
                centred = group - group.mean(axis=1, keepdims=True)
                centred = np.clip(centred / (centred.std(axis=1, keepdims=True) + 1e-9), -2, 2)
                centred = (centred - np.average(centred, axis=1, weights=w)[:, None]) * w
                root = inverse_root(centred @ centred.T * rate * (1 - rate), 1e-4)
                if degrees := (int(np.linalg.matrix_rank(root)) if len(root) else 0):
                    p_values.append(chdtrc(degrees, ((root @ centred @ (wrong - rate)) ** 2).sum()))
    return float(min(1.0, min(p_values, default=1.0) * max(len(p_values), 1)))
