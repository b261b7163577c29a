"""The sampling design: each subject's weight and cluster."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions.columns import Cells


def read_weights(cells: Cells, name: str, subject: Ints, enters: Flags) -> Floats:
    """By subject, as is ``enters``. ``subject`` is by row."""
    values = cells.numbers(name)
    cells.refuse(name, values < 0, "a sampling weight is not negative.")
    weights = values[_telling_rows(cells, name, subject, enters)]
    if np.count_nonzero(weights[enters]) < 2:
        raise InputError(
            f"Fewer than two eligible subjects have a weight above 0 in {name!r}. Check the column."
        )
    return weights


def read_clusters(cells: Cells, names: Sequence[str], subject: Ints, enters: Flags) -> Ints:
    """By subject. Several columns name a cluster together, as a stratum and a unit within it do."""
    codes = [pd.factorize(cells.raw(name))[0][_telling_rows(cells, name, subject, enters)] for name in names]
    clusters = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    if not np.ptp(clusters[enters]):
        raise InputError(
            f"Every eligible subject has the same {names[0]!r}, and one cluster gives no interval. "
            "Leave cluster out."
        )
    return clusters


def _telling_rows(cells: Cells, name: str, subject: Ints, enters: Flags) -> Ints:
    """For each subject who ``enters``, a row that has their value. It may stand on every row or on some."""
    codes, rows = pd.factorize(cells.raw(name))[0], np.full(subject.max() + 1, -1)
    np.maximum.at(rows, subject, np.where(codes < 0, -1, np.arange(len(codes))))
    cells.refuse(name, (enters & (rows < 0))[subject], "every subject needs one. Fill it in.")
    problem = (
        "a subject has one value, and another of their rows differs. Give that of their first row on all."
    )
    cells.refuse(name, (codes >= 0) & (codes != codes[rows[subject]]), problem)
    return rows
