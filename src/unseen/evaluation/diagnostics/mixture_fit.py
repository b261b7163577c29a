"""Does the mixture fit: are its probabilities calibrated, and its classes no artefacts of measurement?"""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.diagnostics.identification import FittedViews
from unseen.evaluation.diagnostics.thresholds import CLEAR_SKEW_Z
from unseen.evaluation.diagnostics.verdict import USE_KNOWN_RATES, CheckResult, judge
from unseen.evaluation.learners.linear import residuals
from unseen.evaluation.mixture.extensions import FittedMixture
from unseen.evaluation.mixture.views import NEXT, PROXY, RARE_REPEATS, carried_forward, view_values
from unseen.evaluation.numerics import NO_ROWS, TINY, one_hot, total_by

BANDS = (0.015, 0.08, 0.25, 0.5, 0.75, 0.92, 0.985)
"""Quantiles, about evenly spaced on a normal scale, since a wrong model shows in the tails."""
QUANTILE_ROWS = 20_000
"""Enough to place the bands."""
CHANCE_SDS = 3
"""Of the χ² statistic's own spread, taken off before its excess is read as a size."""
LARGEST_NOISE = 3
"""In standard deviations, so that a few outliers cannot pass for skewness."""


def calibration_check(views: FittedViews) -> CheckResult:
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
    return judge(
        "stability.miscalibration",
        "size of EM's miscalibration against the record, beyond chance",
        np.sqrt(max(statistic - degrees - CHANCE_SDS * np.sqrt(2 * degrees), 0) / len(sample.record)),
        passed="EM's model is close enough to the log for lure to correct what is left.",
        failed="EM's model fits the log badly, which biases the error rates and the bridges together.",
        advice=f"Transform skewed columns, for example by a logarithm. {USE_KNOWN_RATES}",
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


RARE_FLAG = 0.01
"""A flag that is almost never or almost always set cannot be what the classes follow."""
LEAST_NORM, LEAST_TIE = 1e-6, 0.01
"""Keep the correlations, and their ratio, finite where the state fixes a flag or the record."""

_ADVICE = f"Use only fresh measurements, or leave the column out. {USE_KNOWN_RATES}"


def artefact_checks(fit: FittedMixture) -> Iterator[CheckResult]:
    log, read = fit.log, (*fit.structure.outcome.continuous, *fit.structure.trace.continuous)
    flags = {f"'{name}'": np.nan_to_num(column.to_numpy()) for name, column in log.measured.items()}
    stale = [_carried_forward_check("", 0.0, is_read=False)]
    for name in (*read, *fit.structure.stale):
        if name.startswith((NEXT, PROXY)):
            label, (repeated, share) = name.partition(" ")[2], carried_forward(log, name)
            flags[f"whether '{label}' was missing"] = view_values(log, name).isna().to_numpy() & ~log.terminal
            if share > RARE_REPEATS:
                flags[f"whether '{label}' was carried forward"] = repeated
                stale.append(_carried_forward_check(label, share, is_read=name in read))
    yield _measurement_check(fit, flags)
    yield max(stale, key=lambda check: (check.status == "violated", check.value, check.meaning))


def _measurement_check(fit: FittedMixture, flags: dict[str, Flags | Floats]) -> CheckResult:
    flags = {name: flag for name, flag in flags.items() if RARE_FLAG < np.mean(flag != 0) < 1 - RARE_FLAG}
    ratio, culprit = 0.0, ""
    if flags:
        k, hidden = fit.log.n_actions - 1, fit.run.posterior.weights.sum(axis=0)[1:]
        record = one_hot(fit.sample.record, k + 1)[1:]
        left = residuals(fit.sample.design, np.vstack([hidden, record, *flags.values()]))
        left /= np.linalg.norm(left, axis=1, keepdims=True) + LEAST_NORM
        ties = np.abs(left[:k] @ left[k:].T).max(axis=0)
        ratio, culprit = ties[k:].max() / max(ties[:k].max(), LEAST_TIE), list(flags)[int(ties[k:].argmax())]
    return judge(
        "artefacts.measurement_tie",
        "the hidden class's association with measurement flags, over that with the record",
        ratio,
        passed="The hidden class follows the record more than it follows what was measured.",
        failed=f"The hidden class follows {culprit} about as much as the record, or more.",
        advice=_ADVICE,
    )


def _carried_forward_check(column: str, share: float, is_read: bool) -> CheckResult:
    return judge(
        "artefacts.carried_forward",
        "largest share of a column's values that are carried forward",
        share,
        passed="No column is often carried forward.",
        failed=f"Column '{column}' is often carried forward: a repeated value is stale, "
        "and cannot show the action.",
        advice=_ADVICE,
        size=share if is_read else 0.0,
    )
