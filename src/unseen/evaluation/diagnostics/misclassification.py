"""What the log can say against the misclassification matrix in use."""

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.diagnostics.score_tests import presence_p_value
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.further_views import ActionMeans
from unseen.evaluation.measurement.two_views import ViewRates
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.nuisances.presence import with_steps
from unseen.evaluation.numerics import NO_SPREAD, one_hot, total_by


def implied_shares(log: FollowedLog, error_rates: Floats) -> Floats:
    """How often each action must truly be taken, for these rates to give the record."""
    shares = np.bincount(recorded(log), minlength=log.n_actions) / len(log)
    return np.linalg.solve(error_rates.T, shares)


def implied_shares_check(log: FollowedLog, error_rates: Floats) -> CheckResult:
    return judge(
        "record.implied_shares",
        "smallest share of an action that the error rates imply",
        implied_shares(log, error_rates).min(),
        passed="The error rates are compatible with how often each action is recorded.",
        failed="The error rates would produce more records of an action than the log has, or nearly so.",
        advice="Check the rates, and that the matrix is [true][recorded].",
    )


def persistence_check(shortfall: float, is_vouched: bool) -> CheckResult:
    """Made where the true previous action is needed."""
    errors = "independent errors" if is_vouched else "errors that last"
    return judge(
        "record.persistence",
        "z-score of a negative share of some pair of actions, as the error rates imply it",
        shortfall,
        passed=f"How often the record changes from step to step is compatible with {errors} at these rates.",
        failed=f"The record changes from step to step less often than {errors} at these rates would make it.",
        advice="Leave out errors: random, since the errors last." if is_vouched else "Check the rates.",
    )


def diverged_check(policy: str) -> CheckResult:
    """Made only where it has."""
    return judge(
        "record.diverged",
        "the correction has diverged",
        1.0,
        passed="The correction gives a possible value.",
        failed=f"The correction for misclassification diverged, so there is no estimate for '{policy}'.",
        advice="The record is too wrong for so few rows, or does not err as supposed. Validate some charts, "
        "or look less far ahead.",
    )


def previous_action_check() -> CheckResult:
    """Made only where the state or a rule holds an earlier record, for which the true one cannot be had."""
    return judge(
        "record.previous_action",
        "the state holds a previous action that may be wrong",
        1.0,
        passed="The previous action in the state is the true one.",
        failed="The state or a rule reads the earlier record, which may be wrong. If the future depends on "
        "the true treatment so far, as when that or its effect lasts, the correction does not undo that.",
        advice="Validate whole subjects, for `corrected`. Single rows cannot reveal a history, and error "
        "rates reach only the previous action.",
    )


def view_checks(log: FollowedLog, summary: LogSummary, learned: ViewRates) -> list[CheckResult]:
    """Of rates that were learned from a second record or a proxy."""
    source, record = learned.source, one_hot(recorded(log), log.n_actions)[1:]
    given, patterns = (
        np.vstack([summary.design, with_steps(summary.outcomes)]),
        np.unique(learned.presence > 0, axis=0),
    )
    p_absence = min(presence_p_value(present, record, given, log.subject) for present in patterns)
    return [
        variation_check(learned.variation),
        precision_check(learned.relative_error),
        copy_check(source, learned.rates.matrix, learned.se),
        constant_rates_check(source, learned.misfit, learned.degrees, learned.n_rows),
        absence_check(source, min(1.0, p_absence * len(patterns))),
        shared_noise_check(source, *_shared_noise(log, summary, learned)),
    ]


def _shared_noise(log: FollowedLog, summary: LogSummary, learned: ViewRates) -> tuple[float, float]:
    """The p-value that no view is correlated with an outcome given the state and the true action, and the
    clearest correlation. Errors in the rates would show as one too, so their influence is in the test."""
    rates, weights, everywhere = learned.rates, learned.missing_weights, np.ones(len(log))
    bridge = rates.bridge(log)
    real = summary.outcome_residuals.any(axis=1)
    outcomes = [
        ActionMeans.fit(y / y.std(), everywhere, bridge, summary.design, weights).noise
        for y in summary.outcomes[real]
    ]
    z_scores, correlations = [0.0], [0.0]
    for column, present in zip(view_columns(log), learned.presence, strict=True):
        view = ActionMeans.fit(column, present, bridge, summary.design, weights)
        for noise in outcomes:
            products = view.noise * noise * weights
            terms = total_by(log.subject, (bridge * products).sum(axis=0), log.n_subjects)
            influence = terms - terms.mean() + rates.influence_on(log, products)
            spreads = np.vdot(bridge, view.noise**2) * np.vdot(bridge * view.present, noise**2)
            z_scores.append(abs(terms.sum()) / float(np.linalg.norm(influence) + NO_SPREAD))
            correlations.append(abs(terms.sum()) / np.sqrt(max(float(spreads), NO_SPREAD)))
    clearest = int(np.argmax(z_scores))
    return min(1.0, float(2 * ndtr(-z_scores[clearest])) * max(len(z_scores) - 1, 1)), min(
        correlations[clearest], 1.0
    )


def variation_check(variation: float) -> CheckResult:
    return judge(
        "record.treatment_varies",
        "z-score of the chance of treatment varying between states",
        variation,
        passed="The chance of treatment varies between states, which is what tells the error rates apart.",
        failed="The chance of treatment hardly varies, so two views cannot give the error rates.",
        advice=f"Add the columns on which treatment was decided, or try lure. {USE_KNOWN_RATES}",
    )


def precision_check(relative_error: float) -> CheckResult:
    return judge(
        "record.rates_precision",
        "largest standard error of a rate, over the record's distance from chance",
        relative_error,
        passed="The error rates are known precisely enough to correct by.",
        failed="The error rates are too uncertain to correct by.",
        advice="Validate some charts, find a larger validation study, or collect more rows with a second "
        "record or a strong proxy.",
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
        failed=f"The {source} follows the outcome beyond the action (correlation {correlation:.2f}). It "
        "stands beside the record in the bridge, so that biases the value.",
        advice=f"If the {source} is not copied from the record, the learned rates still hold: give "
        "result.error_rates as error_rates to `corrected`, which then reads the record alone.",
        size=correlation,
    )
