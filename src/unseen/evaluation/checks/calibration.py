"""Are EM's probabilities of the hidden action right? `posterior` needs them to be."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from unseen.evaluation.checks.fitted_views import FittedViews
from unseen.evaluation.checks.thresholds import CLEAR_SKEW_Z
from unseen.evaluation.checks.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.latent.extensions import FittedMixture
from unseen.evaluation.numerics import NO_ROWS, TINY, one_hot, total_by

BANDS = (0.015, 0.08, 0.25, 0.5, 0.75, 0.92, 0.985)
"""Quantiles, about evenly spaced on a normal scale, since a wrong model shows in the tails."""
QUANTILE_ROWS = 20_000
"""Enough to place the bands."""
CHANCE_SDS = 3
"""Of the χ² statistic's own spread, taken off before its excess is read as a size."""
LARGEST_NOISE = 3
"""In standard deviations, so that a few outliers cannot pass for skewness."""


def calibration_checks(views: FittedViews) -> Iterator[CheckResult]:
    """The record can tell: set it aside, predict it from everything else, and compare within bands of that
    prediction and of the trace."""
    sample, run, k = views.fit.sample, views.fit.run, views.fit.log.n_actions
    errors, record = run.model.error_matrices(sample), one_hot(sample.record, k)
    without = run.posterior.weights.sum(axis=0) / (errors * record).sum(axis=1) + TINY
    predicted = (errors * (without / without.sum(axis=0))[:, None]).sum(axis=0)
    statistic, degrees = 0.0, 0
    for a in range(1 if k == 2 else 0, k):
        for score in (np.log(without[a] / np.delete(without, a, axis=0).sum(axis=0)), *views.white[1][:1]):
            band = np.searchsorted(np.quantile(score[:QUANTILE_ROWS], BANDS), score)
            variance = total_by(band, predicted[a] * (1 - predicted[a]), len(BANDS) + 1)
            statistic += (total_by(band, record[a] - predicted[a], len(variance)) ** 2 / (variance + 1)).sum()
            degrees += int((variance > 1).sum())
    advice = "Transform skewed columns, for example by a logarithm."
    yield judge(
        "stability.miscalibration",
        "size of EM's miscalibration against the record, beyond chance",
        np.sqrt(max(statistic - degrees - CHANCE_SDS * np.sqrt(2 * degrees), 0) / len(sample.record)),
        passed="EM's model is close enough to the log for lure to correct what is left.",
        failed="EM's model fits the log badly, which biases the error rates and the bridges together.",
        advice=f"{advice} {USE_KNOWN_RATES}",
    )
    yield judge(
        "stability.calibration",
        "p-value of EM's probabilities predicting the record as they should",
        chdtrc(degrees, statistic) if degrees else 1.0,
        passed="EM's probabilities are well calibrated against the record.",
        failed="EM's probabilities are miscalibrated, as skewed noise makes them, "
        "and posterior rests on them.",
        advice=f"Prefer lure. {advice}",
        size=(statistic - degrees) / len(sample.record),
    )


def skewness_check(fit: FittedMixture) -> CheckResult:
    """Skewed noise along the action's effect shifts EM's probabilities, well before the record shows it."""
    skews, k = [0.0], fit.log.n_actions
    for model, view in zip(fit.run.model.vectors, fit.sample.views, strict=True):
        if model is None or view.vector is None:
            continue
        design, targets = view.vector.design.values, view.vector.targets
        for i, weights in enumerate(fit.run.posterior.weights * view.vector.complete):
            means, total = model.coefficients[i * k : (i + 1) * k], weights.sum() + NO_ROWS
            direction = np.linalg.solve(
                model.covariances[i * k], (means[-1] - means[0]) @ design.mean(axis=1)
            )
            noise = direction @ targets - direction @ means @ design
            noise /= np.sqrt(np.vdot(weights, noise**2) / total + TINY)
            noise = np.clip(noise, -LARGEST_NOISE, LARGEST_NOISE)
            hermite = noise * noise * noise - 3 * np.vdot(weights, noise**2) / total * noise
            terms = (weights * hermite).sum(axis=0)
            if abs(terms.sum()) > CLEAR_SKEW_Z * (np.linalg.norm(terms) + NO_ROWS):
                skews.append(abs(terms.sum()) / total)
    return judge(
        "stability.skewness",
        "skewness of the noise along the action's effect, where it is beyond chance",
        max(skews),
        passed="The noise is about symmetric, as EM's model assumes.",
        failed="The noise is skewed, which shifts the probabilities that posterior rests on.",
        advice="Prefer lure, or transform skewed columns, for example by a logarithm.",
    )
