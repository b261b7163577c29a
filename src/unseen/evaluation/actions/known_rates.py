"""A record whose error matrix is given (ours)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.actions.protocol import ActionModel, FoldInputs
from unseen.evaluation.actions.record import RecordEvidence, RecordReader
from unseen.evaluation.actions.view_rates import ViewRates
from unseen.evaluation.checks.rates import implied_shares_check, validated_fit_checks
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.selection import LogFeatures
from unseen.transitions import Transitions

NEAR_CHANCE = 0.02
"""The matrix's smallest singular value. Below it, the correction would multiply every error by over 50."""
ROUNDING = 1e-6
"""By which a row of probabilities may miss 1."""


def require_better_than_chance(matrix: Floats) -> None:
    if np.linalg.svd(matrix, compute_uv=False).min() < NEAR_CHANCE:
        raise InputError(
            f"The error rates {matrix.round(3).tolist()} make the record no better than chance, so "
            "nothing can be corrected. Check that the matrix is [true][recorded], or validate more rows."
        )


def given_rates(rows: Sequence[Sequence[float]], k: int) -> Floats:
    if len(rows) != k or any(len(row) != k for row in rows):
        raise InputError(f"error_rates must be a {k} by {k} matrix[true][recorded], one row for each action.")
    matrix = np.array(rows, dtype=float)
    if not ((matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1, atol=ROUNDING)):
        raise InputError("Each row of error_rates is P(recorded | one true action), so it must sum to 1.")
    require_better_than_chance(matrix)
    return matrix


@dataclass(frozen=True, eq=False)
class KnownRates(ActionModel):
    reader: RecordReader
    view_rates: ViewRates | None

    def fit(self, fold: FoldInputs) -> RecordEvidence:
        return self.reader.fit(fold, fold.types)

    def checks(self, log: Transitions, features: LogFeatures) -> Iterator[CheckResult]:
        yield implied_shares_check(log, self.reader.error_rates)
        yield from validated_fit_checks(log, features, self.reader.trust, self.reader.error_rates)
        if self.view_rates is not None:
            yield from self.view_rates.against(self.reader.error_rates)
