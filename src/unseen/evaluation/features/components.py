"""What many columns have in common: the principal components that stand above noise."""

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.features.encoding import Component
from unseen.evaluation.numerics import centre_and_scale


def leading_components(states: pd.DataFrame, most: int) -> list[Component]:
    """Of these numeric columns, largest first."""
    values = states.to_numpy(dtype=float).T
    centres, scales = np.array([centre_and_scale(row) for row in values]).reshape(-1, 2).T
    directions = _above_noise(np.nan_to_num((values - centres[:, None]) / scales[:, None]))[0]
    return [
        Component(f"component {i + 1}", tuple(states.columns), centres, direction / scales)
        for i, direction in enumerate(directions[:most])
    ]


def flattened(features: Floats) -> Floats:
    """Standardised features, with each leading component shrunk to the size of noise, to drown no other."""
    directions, excess = _above_noise(features)
    return np.asarray(features - (directions.T * (1 - 1 / np.sqrt(excess))) @ (directions @ features))


def _above_noise(features: Floats) -> tuple[Floats, Floats]:
    """Directions, and their variance over the largest that independent features give (Marchenko–Pastur)."""
    count, n_rows = features.shape
    if count <= n_rows:
        squares, directions = np.linalg.eigh(features @ features.T)
    else:
        squares, scores = np.linalg.eigh(features.T @ features)
        directions = features @ scores
    excess = squares / (np.sqrt(count) + np.sqrt(n_rows)) ** 2
    leading = np.flatnonzero(excess > 1)[::-1]
    return (directions[:, leading] / np.linalg.norm(directions[:, leading], axis=0)).T, excess[leading]
