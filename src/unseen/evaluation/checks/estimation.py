"""Checks on what the folds found: overlap, stability, and the error rates that `corrected` was given."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.checks.independence import P_LIMITS
from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, Check, judge
from unseen.evaluation.encoding import Encoder
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.inference import Estimate
from unseen.evaluation.known_rates import ErrorRates, validated_counts
from unseen.evaluation.regression import inverse_root, one_hot
from unseen.evaluation.settings import NAIVE
from unseen.evaluation.views import recorded, rewards
from unseen.transitions import Transitions


def describe_weights(log: Transitions, weights: Floats) -> dict[str, float]:
    size = np.abs(weights).astype(float) + 1e-300
    per_subject = np.bincount(log.subject, size / size.max())
    effective = float(size.sum() ** 2 / max(size @ size, 1e-300)) if size.max() > 1e-200 else 0.0
    quantiles = np.quantile(weights, (0.5, 0.9, 0.99))
    return {
        "effective_size": effective,
        "effective_share": effective / len(weights),
        "effective_subjects": float(per_subject.sum() ** 2 / (per_subject @ per_subject)),
        "mean_weight": float(weights.mean()),
        "max_weight": float(size.max()),
        "negative_share": float(size[weights < 0].sum() / size.sum()),
        **dict(zip(("q50", "q90", "q99"), quantiles.tolist(), strict=True)),
    }


def overlap_checks(
    policy: str, estimators: tuple[str, ...], figures: dict[str, float], added: float
) -> list[Check]:
    if estimators[0] in NAIVE:
        return []
    advice = "Evaluate a policy closer to usual care, lower the discount, or collect more subjects."
    rows = [
        (
            "share of the policy's steps that the log hardly has",
            figures["unsupported_share"],
            (0.05, 0.2),
            "The log has the actions that this policy takes, in the states that it reaches.",
            f"'{policy}' takes actions, or reaches states, that the log hardly has, so its value is a guess.",
        ),
        (
            "effective number of transitions",
            figures["effective_size"],
            (100, 20),
            "The weights are spread over enough transitions.",
            f"A few heavily weighted transitions decide the value of '{policy}'.",
        ),
        (
            "effective number of subjects",
            figures["effective_subjects"],
            (20, 6),
            "The weights are spread over enough subjects.",
            f"A few subjects decide the value of '{policy}', too few for its interval to be trusted.",
        ),
        (
            "share of the weight that is negative",
            figures["negative_share"],
            (0.2, 0.4),
            "The density ratio interpolates between logged states.",
            f"'{policy}' leads away from the logged states, so its value is extrapolated.",
        ),
        (
            "extra penalty needed for Q and the ratio to converge, per transition",
            added,
            (0.03, 0.5),
            "Q and the density ratio converged with little or no extra penalty.",
            f"Q or the density ratio of '{policy}' diverged until heavily shrunk, which biases the value.",
        ),
    ]
    return [
        judge(
            "overlap",
            measure,
            value,
            limits,
            passed=ok,
            failed=bad,
            advice=advice,
            estimators=estimators,
            policy=policy,
        )
        for measure, value, limits, ok, bad in rows
    ]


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


def rate_checks(log: Transitions, form: Form, rates: ErrorRates) -> Iterator[Check]:
    """What the log itself can say against the matrix that `corrected` uses."""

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
