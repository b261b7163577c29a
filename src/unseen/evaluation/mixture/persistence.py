"""What stays the same about a subject from step to step, beyond the state: the mark of latent types."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, ndtr

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.learners.summary import LogSummary, within_records
from unseen.evaluation.logs import recorded, uses_proxies
from unseen.evaluation.mixture.em import EMRun
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import (
    LARGEST_RESIDUAL,
    NO_SPREAD,
    PRIOR_STEPS,
    earlier_sums,
    inverse_root,
    normalise,
    one_hot,
    totals_by,
)

NEGLIGIBLE_PERSISTENCE = 0.01
"""A correlation this small is not worth a type, however certain."""
MOSTLY_PRESENT = 0.5
"""Rows with fewer of their targets, such as terminal ones, are left out of the regressions."""
LEAST_VARIANCE = 1e-4
"""As a share of the largest: whitening a smaller direction would only blow up rounding."""
LEAST_PAIRS = 10
"""Of steps within subjects. With fewer there is nothing to test."""
LOOK_BACK_PARTS = 5
"""More parts would waste less of the log on the first, and cost an eigendecomposition each."""


@dataclass(frozen=True)
class Persistence:
    correlation: float
    """The largest correlation between two residuals of one subject that lowers the extended BIC."""
    p_value: float
    """For the diagnostics alone."""
    is_clear: bool = False
    """Whether a subject's earlier residuals predict the next one well enough to lower the BIC."""


def persistence_after(
    log: FollowedLog, structure: ModelStructure, sample: EMSample, run: EMRun
) -> Persistence:
    """What is left once the state and the fitted types are allowed for."""
    if structure.n_types == 1:
        return measure_persistence(log, whitened_residuals(log, structure, sample.design))
    model = run.model
    past = model.log_prior(sample)[:, log.subject] + earlier_sums(model.log_steps(sample), log.subject)
    filtered = normalise(past + normalise(model.log_recorded(sample), axis=1)[1], axis=0)[0]
    smoothed = run.posterior.weights.sum(axis=1)
    return measure_persistence(log, whitened_residuals(log, structure, sample.design, smoothed, filtered))


def something_lasts(log: FollowedLog, summary: LogSummary) -> bool:
    """In the outcomes, or in the action's effect on them. It needs no EM."""
    return measure_persistence(log, np.vstack(_levels_and_effects(log, summary))).is_clear


def lasting_response(log: FollowedLog, summary: LogSummary) -> float:
    """The correlation between two of a subject's steps in how much the action did, if it is clear."""
    found = (measure_persistence(log, own[None]) for own in _levels_and_effects(log, summary)[1])
    return max(own.correlation * own.is_clear for own in found)


def _levels_and_effects(log: FollowedLog, summary: LogSummary) -> tuple[Floats, Floats]:
    clipped = summary.outcome_residuals.clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
    levels = within_records(log, summary.design, clipped)  # clipping a skewed residual moves its mean
    return levels, levels * summary.record_residuals.sum(axis=0)


def whitened_residuals(
    log: FollowedLog,
    structure: ModelStructure,
    design: Floats,
    smoothed: Floats | None = None,
    filtered: Floats | None = None,
) -> Floats:
    """Whitened errors in predicting reward and next state from state and record, then the same errors times
    the record's own residual. Both are martingale differences if the state, and any fitted type, is all.

    With types, each type's regression is weighted by ``smoothed`` and the prediction mixes them by
    ``filtered``, which knows only the past and the record. Both are (types, rows).
    """
    targets = np.vstack([view.features(log) for view in structure.views[: 1 if uses_proxies(log) else 2]])
    present = ~np.isnan(targets)
    left, record = residuals(design, targets), one_hot(recorded(log), log.n_actions)
    if smoothed is None or filtered is None:
        smoothed = filtered = design[:1]
    mostly = present.mean(axis=0) >= MOSTLY_PRESENT if len(targets) else design[0] > 0
    classes = (smoothed[:, None] * record).reshape(-1, len(log))
    coefficients = regress(design, left, classes * mostly, structure.varying)
    for coefficient, weight in zip(
        coefficients, (filtered[:, None] * record).reshape(-1, len(log)), strict=True
    ):
        left -= (coefficient @ design) * weight * mostly
    left *= present
    white = inverse_root(left @ left.T / len(log), LEAST_VARIANCE) @ left
    treated = residuals(design, np.asarray(log.action, dtype=float)[None])
    return np.clip(
        np.vstack([white, white * treated / (treated.std() + NO_SPREAD)]), -LARGEST_RESIDUAL, LARGEST_RESIDUAL
    )


def subject_traits(log: FollowedLog, structure: ModelStructure, design: Floats) -> Floats:
    """Each subject's mean residuals, as (directions, subjects), the most persistent direction first."""
    values = whitened_residuals(log, structure, design)
    if not len(values):
        return np.zeros((1, log.n_subjects))
    sums = totals_by(log.subject, values, log.n_subjects)
    directions = _lasting_directions(values, sums)
    return np.asarray(
        directions.T @ sums / (np.bincount(log.subject, minlength=log.n_subjects) + PRIOR_STEPS)
    )


def _lasting_directions(values: Floats, sums: Floats) -> Floats:
    """As columns, from the direction in which a subject's different steps agree most."""
    return np.asarray(np.linalg.eigh(sums @ sums.T - values @ values.T)[1][:, ::-1])


def _most_lasting(log: FollowedLog, values: Floats) -> Floats:
    """Each row's residual along the most lasting direction of the subjects before its own part of the log.

    Looking only backwards keeps the terms of the test a martingale. The first part has zeros.
    """
    sums, result = totals_by(log.subject, values, log.n_subjects), np.zeros(len(log))
    cuts = np.searchsorted(log.subject, np.linspace(0, log.n_subjects, LOOK_BACK_PARTS + 1).astype(int))
    for begin, end in pairwise(cuts[1:]):
        if 0 < begin < end:
            direction = _lasting_directions(values[:, :begin], sums[:, : log.subject[begin]])[:, 0]
            result[begin:end] = direction @ values[:, begin:end]
    return result


def measure_persistence(log: FollowedLog, values: Floats) -> Persistence:
    """Test whether a residual follows the sum of the subject's earlier ones, or the one just before."""
    sizes = np.bincount(log.subject).astype(float)
    pairs = sizes * (sizes - 1) / 2
    if not len(values) or pairs.sum() < LEAST_PAIRS:
        return Persistence(0.0, 1.0)
    values = values - values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True) + NO_SPREAD
    values = np.vstack([values, _most_lasting(log, values)])
    lasting = values * earlier_sums(values, log.subject)
    lasting = np.vstack([lasting, lasting[:-1].sum(axis=0)])
    # The sum is a quadratic structure in subject totals, so its tail is that of a chi-square.
    degrees = np.append(np.ones(len(values)), len(values) - 1) * pairs.sum() ** 2 / (pairs**2).sum()
    p_lasting = chdtrc(degrees, np.maximum(degrees + _z(lasting) * np.sqrt(2 * degrees), 0))
    adjacent = log.episode[1:] == log.episode[:-1]
    recent = values[:, 1:] * values[:, :-1] * adjacent
    p_values = np.concatenate([p_lasting, 2 * ndtr(-np.abs(_z(recent)))]) * 2 * (2 * len(values))
    best = len(values) - 1
    p_values[best] /= 2 * len(values)  # the learned direction gets half of the error rate
    sizes = np.concatenate([lasting.sum(axis=1) / pairs.sum(), recent.sum(axis=1) / max(adjacent.sum(), 1)])
    sizes[best] /= (values[best] ** 2).mean() + NO_SPREAD
    sizes[best + 1] = sizes[: best + 1].max()
    z = np.append(np.maximum(_z(lasting), 0), _z(recent))
    clear = np.abs(sizes[z**2 > np.log(len(log) * len(z))]).max(initial=max(sizes[best], 0.0))
    is_clear = z[best : best + 2].max() ** 2 > np.log(len(log)) and clear > NEGLIGIBLE_PERSISTENCE
    return Persistence(float(clear), float(min(1.0, p_values.min())), bool(is_clear))


def _z(terms: Floats) -> Floats:
    return np.asarray(terms.sum(axis=1) / np.sqrt(np.einsum("jn,jn->j", terms, terms) + NO_SPREAD))
