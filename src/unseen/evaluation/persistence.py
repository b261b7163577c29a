"""What stays the same about a subject from step to step, beyond the state: the mark of latent types."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.regression import inverse_root, one_hot, regress
from unseen.evaluation.views import uses_proxies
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
    left, record = residuals(design, targets), one_hot(log.action, log.n_actions)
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
    sums = np.stack([np.bincount(log.subject, row, log.n_subjects) for row in values])
    directions = np.linalg.eigh(sums @ sums.T - values @ values.T)[1][:, ::-1]
    return np.asarray(directions.T @ sums / (np.bincount(log.subject, minlength=log.n_subjects) + 2))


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
    lasting = values * earlier_sums(values, log.subject)
    lasting = np.vstack([lasting, lasting.sum(axis=0)])
    # The sum is a quadratic form in subject totals, so its tail is that of a chi-square.
    degrees = np.append(np.ones(len(values)), len(values)) * pairs.sum() ** 2 / (pairs**2).sum()
    p_lasting = chdtrc(degrees, np.maximum(degrees + _z(lasting) * np.sqrt(2 * degrees), 0))
    adjacent = log.episode[1:] == log.episode[:-1]
    recent = values[:, 1:] * values[:, :-1] * adjacent
    p_values = np.concatenate([p_lasting, 2 * ndtr(-np.abs(_z(recent)))])
    sizes = np.concatenate([lasting.sum(axis=1) / pairs.sum(), recent.sum(axis=1) / max(adjacent.sum(), 1)])
    sizes[len(values)] = sizes[: len(values)].max()
    clear = p_values <= max(p_values.min(), 1e-6)
    return Persistence(float(np.abs(sizes[clear]).max()), float(min(1.0, p_values.min() * len(p_values))))


def _z(terms: Floats) -> Floats:
    return np.asarray(terms.sum(axis=1) / np.sqrt(np.einsum("jn,jn->j", terms, terms) + 1e-12))
