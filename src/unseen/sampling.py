"""The sampling design: each subject's weight and cluster."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.columns import Cells
from unseen.errors import InputError


def read_weights(cells: Cells, name: str, subject: Ints) -> Floats:
    """By subject. ``subject`` is by row."""
    values = cells.numbers(name)
    cells.refuse(name, values < 0, "a sampling weight is not negative.")
    weights = values[_telling_rows(cells, name, subject)]
    if np.count_nonzero(weights) < 2:
        raise InputError(f"Fewer than two subjects have a weight above 0 in {name!r}. Check the column.")
    return weights


def read_clusters(cells: Cells, names: Sequence[str], subject: Ints) -> Ints:
    """By subject. Several columns name a cluster together, as a stratum and a unit within it do."""
    codes = [pd.factorize(cells.raw(name))[0][_telling_rows(cells, name, subject)] for name in names]
    clusters = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    if not clusters.any():
        raise InputError(
            f"Every subject has the same {names[0]!r}, and one cluster gives no interval. Leave cluster out."
        )
    return clusters


def _telling_rows(cells: Cells, name: str, subject: Ints) -> Ints:
    """For each subject, a row that has their value. It may stand on every row or on some."""
    codes, rows = pd.factorize(cells.raw(name))[0], np.full(subject.max() + 1, -1)
    np.maximum.at(rows, subject, np.where(codes < 0, -1, np.arange(len(codes))))
    cells.refuse(name, rows[subject] < 0, "every subject needs one. Fill it in.")
    problem = (
        "a subject has one value, and another of their rows differs. Give that of their first row on all."
    )
    cells.refuse(name, (codes >= 0) & (codes != codes[rows[subject]]), problem)
    return rows
