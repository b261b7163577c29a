"""Bridges: functions of one view whose mean, given the state and the true action A, is 1{A = a}."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.mixture.model import ClassMixture
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.numerics import NO_ROWS, inverse_root

SHRINKAGE = 0.1
"""Halves a bridge where the action moves the view by a third of a standard deviation. That bounds the
bridge's variance at 2.5 wherever the effect crosses zero."""
QUADRATIC_WEIGHT = 0.25
"""The second-order feature is heavy-tailed, so it counts for less than the linear one."""
SINGULAR = 1e-3
"""An error matrix with a singular value below this is at chance."""
FAR_FROM_AVERAGE = 0.2
"""A state's own matrix is not used if its bridge would be five times the size of the average one's."""


def record_bridge(errors: Floats, record: Ints) -> Floats:
    """The paper's H_a(ã), as (actions, rows): entry [ã, a] of the inverse of the error matrix.

    ``errors`` is (true, recorded, rows), or has one row for all. A matrix at chance has no inverse; it gets
    the pseudo-inverse, and the record-quality check calls the estimate violated. A state whose own matrix
    is extrapolated to near chance gets the average one, and the other view's bridge covers the difference.
    """
    if errors.shape[2] == 1:
        return np.linalg.pinv(errors[:, :, 0], rcond=SINGULAR).T.take(record, axis=1)
    matrices = errors.transpose(2, 0, 1).copy()
    average = matrices.mean(axis=0)
    matrices[np.linalg.det(matrices) < FAR_FROM_AVERAGE ** (len(errors) - 1) * np.linalg.det(average)] = (
        average
    )
    exists = np.abs(np.linalg.det(matrices)).min() > SINGULAR ** (len(errors) - 1)
    inverse = np.linalg.inv(matrices) if exists else np.linalg.pinv(matrices, rcond=SINGULAR)
    return np.ascontiguousarray(inverse[np.arange(len(record)), record].T)


@dataclass(frozen=True, eq=False)
class ViewBridge:
    values: Floats
    """B_a, as (actions, rows)."""
    leak: Floats
    """E[B_a | S, A = b] for b ≠ a, as (a, b, rows): zero for an exact bridge, one for no bridge at all."""


def view_bridge(model: ClassMixture, sample: EMSample, view_index: int, latent_type: int) -> ViewBridge:
    """The shrunk bridge of one view (the shrinkage is ours).

    For each rival action b, g_b is the view's best discriminant of b against a, with mean 0 under a and mean
    K_bc under c. Then B_a = 1 − gᵀ(K + 0.1·I)⁻¹·1. With two actions this is λB + (1 − λ), where B is the
    paper's bridge and λ = gap² / (gap² + 0.1·variance). Where the view is missing, B = 1.
    """
    k, n_rows = sample.n_actions, len(sample.record)
    view, first = sample.views[view_index], latent_type * k
    category, vector = model.categories[view_index], model.vectors[view_index]
    if vector is not None and view.vector is not None:
        means = [vector.mean(view.vector, first + a) for a in range(k)]
    if category is not None:
        table, unit = category.by_unit(view.covariates)
        table = table[first : first + k]
    values, leak = np.ones((k, n_rows)), np.zeros((k, k, n_rows))
    for a in range(k):
        rivals = [b for b in range(k) if b != a]
        features, kernel = np.zeros((k - 1, n_rows)), np.zeros((k - 1, k - 1, n_rows))
        if category is not None and view.category is not None:
            gaps = table[rivals] - table[a]
            scores = gaps / (table.mean(axis=0) + NO_ROWS)
            scores -= (scores * table[a]).sum(axis=1, keepdims=True)
            at = np.arange(n_rows) if isinstance(unit, slice) else unit
            features += view.shown * scores[:, view.category, at]
            kernel += view.shown * np.einsum("bmu,cmu->bcu", scores, gaps)[:, :, unit]
        if vector is not None and view.vector is not None:
            whiten, complete = inverse_root(vector.covariances[first + a], 0.0), view.vector.complete
            noise = whiten @ (view.vector.targets - means[a])
            gaps = np.stack([whiten @ (means[b] - means[a]) for b in rivals])
            along = np.einsum("bmn,mn->bn", gaps, noise) * complete
            products = np.einsum("bmn,cmn->bcn", gaps, gaps) * complete
            features += along
            kernel += products
            if k > 2:  # the likelihood ratio's second-order term tells apart actions that lie on one line
                features += QUADRATIC_WEIGHT * (along**2 - np.einsum("bbn->bn", products)) / 2
                kernel += QUADRATIC_WEIGHT * products**2 / 2
        if k == 2:
            weights = 1 / (kernel[0] + SHRINKAGE)
        else:
            system = kernel.transpose(2, 0, 1) + SHRINKAGE * np.eye(k - 1)
            weights = np.linalg.solve(system, np.ones((n_rows, k - 1, 1)))[:, :, 0].T
        values[a] -= (weights * features).sum(axis=0)
        leak[a, rivals] = SHRINKAGE * weights
    return ViewBridge(values, leak)
