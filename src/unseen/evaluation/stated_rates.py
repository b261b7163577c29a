"""The user's `error_rates`, checked against the log: rates or counts, for all rows or by the event."""

import numpy as np

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.settings import Matrix, RatesByEvent, are_counts, rate_tables

NEAR_CHANCE = 0.02
"""The matrix's smallest singular value. Below it, the correction would multiply every error by over 50."""
ROUNDING = 1e-6
"""By which a row of probabilities may miss 1."""


def check_rates(given: Matrix | RatesByEvent, log: FollowedLog) -> None:
    k = log.n_actions
    if isinstance(given, RatesByEvent) and not log.is_risk:
        raise InputError(
            "error_rates by `event` need a log whose reward or outcome is an event, 1 or 0, that happens "
            "once at most. Give a horizon, or one matrix for all rows."
        )
    for rows in rate_tables(given):
        if len(rows) != k or any(len(row) != k for row in rows):
            raise InputError(
                f"error_rates must be a {k} by {k} matrix[true][recorded], one row for each action."
            )
        table = np.array(rows, dtype=float)
        totals = table.sum(axis=1, keepdims=True)
        if not (are_counts(rows) or ((table >= 0).all() and np.allclose(totals, 1, atol=ROUNDING))):
            raise InputError(
                "Each row of error_rates is P(recorded | one true action), so it must sum to 1. Or give the "
                "whole counts of a validation table, with some of each true action."
            )
        _require_better_than_chance(table / totals)


def _require_better_than_chance(matrix: Floats) -> None:
    if np.linalg.svd(matrix, compute_uv=False).min() < NEAR_CHANCE:
        raise InputError(
            f"The error rates {matrix.round(3).tolist()} make the record no better than chance, so "
            "nothing can be corrected. Check that the matrix is [true][recorded]."
        )
