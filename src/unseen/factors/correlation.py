"""Canonical correlation on individuals that the directions were not fitted to."""

import numpy as np

from unseen.arrays import Floats


def correlations(first: Floats, second: Floats) -> Floats:
    """Pearson's correlation of each column with its counterpart; zero where either is constant."""
    varies = (np.ptp(first, axis=0) > 1e-12) & (np.ptp(second, axis=0) > 1e-12)
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    size = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return np.asarray(np.divide((first * second).sum(axis=0), size, out=np.zeros(len(size)), where=varies))


def canonical_correlations(x: Floats, y: Floats, new_x: Floats, new_y: Floats) -> Floats:
    """Find the canonical directions in (x, y), and correlate the new individuals along them.

    One value per column of ``y``, in order of strength in training, and zero for a direction that ``x``
    lacks. Codes often span fewer directions than they have columns, which scikit-learn's CCA cannot take.
    """
    (white_x, to_x), (white_y, to_y) = _whiten(x), _whiten(y)
    left, _, right = np.linalg.svd(white_x.T @ white_y, full_matrices=False)
    found = correlations(new_x @ to_x @ left, new_y @ to_y @ right.T)
    return np.pad(found, (0, y.shape[1] - len(found)))


def _whiten(x: Floats) -> tuple[Floats, Floats]:
    """Orthonormal scores, and the matrix that gives them from centred ``x``."""
    scores, sizes, directions = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    kept = sizes > 1e-9 * np.linalg.norm(x)
    return scores[:, kept], directions[kept].T / sizes[kept]
