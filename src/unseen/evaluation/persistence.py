"""What stays the same about a subject from step to step, beyond the state: the mark of latent types."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.regression import inverse_root, one_hot, regress, total_by
from unseen.evaluation.views import recorded, uses_proxies
from unseen.transitions import Transitions


@dataclass(frozen=True)
class Persistence:
    correlation: float
    """The clearest correlation between two surprises of one subject."""
    p_value: float


def surprises(
    log: Transitions,
    form: Form,
    design: Floats,
    smoothed: Floats | None = None,
    filtered: Floats | None = None,
) -> Floats:
    """Whitened errors in predicting reward and next state from state and record, then the same errors times
    the record's own surprise. Both are martingale differences if the state, and any fitted type, is all.

    With types, each type's regression is weighted by ``smoothed`` and the prediction mixes them by
    ``filtered``, which knows only the past and the record. Both are (types, rows).
    """
    targets = np.vstack([view.features(log) for view in form.views[: 1 if uses_proxies(log) else 2]])
    present = ~np.isnan(targets)
    left, record = residuals(design, targets), one_hot(recorded(log), log.n_actions)
    if smoothed is None or filtered is None:
        smoothed = filtered = design[:1]
    mostly = present.mean(axis=0) >= 0.5 if len(targets) else design[0] > 0
    classes = (smoothed[:, None] * record).reshape(-1, len(log))
    coefficients = regress(design, left, classes * mostly, form.varying)
    for coefficient, weight in zip(
        coefficients, (filtered[:, None] * record).reshape(-1, len(log)), strict=True
    ):
        left -= (coefficient @ design) * weight * mostly
    left *= present
    white = inverse_root(left @ left.T / len(log), 1e-4) @ left
    treated = residuals(design, np.asarray(log.action, dtype=float)[None])
    return np.clip(np.vstack([white, white * treated / (treated.std() + 1e-12)]), -4, 4)


def subject_traits(log: Transitions, form: Form, design: Floats) -> Floats:
    """Each subject's mean surprises, as (directions, subjects), the most persistent direction first."""
    values = surprises(log, form, design)
    if not len(values):
        return np.zeros((1, log.n_subjects))
    sums = _totals(values, log.subject, log.n_subjects)
    directions = _lasting_directions(values, sums)
    return np.asarray(directions.T @ sums / (np.bincount(log.subject, minlength=log.n_subjects) + 2))


def _totals(values: Floats, subject: Ints, n_subjects: int) -> Floats:
    return np.stack([total_by(subject, row, n_subjects) for row in values])


def _lasting_directions(values: Floats, sums: Floats) -> Floats:
    """As columns, from the direction in which a subject's different steps agree most."""
    return np.asarray(np.linalg.eigh(sums @ sums.T - values @ values.T)[1][:, ::-1])


def _most_lasting(log: Transitions, values: Floats) -> Floats:
    """Each row's surprise along the most lasting direction of the subjects before its own fifth of the log.

    Looking only backwards keeps the terms of the test a martingale. The first fifth has zeros.
    """
    sums, result = _totals(values, log.subject, log.n_subjects), np.zeros(len(log))
    cuts = np.searchsorted(log.subject, np.linspace(0, log.n_subjects, 6).astype(int))
    for begin, end in pairwise(cuts[1:]):
        if 0 < begin < end:
            direction = _lasting_directions(values[:, :begin], sums[:, : log.subject[begin]])[:, 0]
            result[begin:end] = direction @ values[:, begin:end]
    return result


def earlier_sums(values: Floats, group: Ints) -> Floats:
    """For each row, the sum over the earlier rows of its group."""
    before = np.cumsum(values, axis=1) - values
    return np.asarray(before - before.take(np.searchsorted(group, group), axis=1))


def measure_persistence(log: Transitions, values: Floats) -> Persistence:
    """Test whether a surprise follows the sum of the subject's earlier ones, or the one just before."""
    from scipy.special import chdtrc, ndtr

    sizes = np.bincount(log.subject).astype(float)
    pairs = sizes * (sizes - 1) / 2
    if not len(values) or pairs.sum() < 10:
        return Persistence(0.0, 1.0)
    values = values - values.mean(axis=1, keepdims=True)
    values /= values.std(axis=1, keepdims=True) + 1e-12
    values = np.vstack([values, _most_lasting(log, values)])
    lasting = values * earlier_sums(values, log.subject)
    lasting = np.vstack([lasting, lasting[:-1].sum(axis=0)])
    # The sum is a quadratic form in subject totals, so its tail is that of a chi-square.
    degrees = np.append(np.ones(len(values)), len(values) - 1) * pairs.sum() ** 2 / (pairs**2).sum()
    p_lasting = chdtrc(degrees, np.maximum(degrees + _z(lasting) * np.sqrt(2 * degrees), 0))
    adjacent = log.episode[1:] == log.episode[:-1]
    recent = values[:, 1:] * values[:, :-1] * adjacent
    p_values = np.concatenate([p_lasting, 2 * ndtr(-np.abs(_z(recent)))]) * 2 * (2 * len(values))
    best = len(values) - 1
    p_values[best] /= 2 * len(values)  # the learned direction gets half of the error rate
    sizes = np.concatenate([lasting.sum(axis=1) / pairs.sum(), recent.sum(axis=1) / max(adjacent.sum(), 1)])
    sizes[best] /= (values[best] ** 2).mean() + 1e-12
    sizes[best + 1] = sizes[: best + 1].max()
    clear = np.abs(sizes[p_values < 1e-3]).max(initial=max(sizes[best], 0.0))
    if p_values.min() < 0.01:
        clear = max(clear, abs(sizes[p_values.argmin()]))
    return Persistence(float(clear), float(min(1.0, p_values.min())))


def _z(terms: Floats) -> Floats:
    return np.asarray(terms.sum(axis=1) / np.sqrt(np.einsum("jn,jn->j", terms, terms) + 1e-12))
