"""The error matrix that `corrected` uses: known, or estimated from a validated sample (ours)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.regression import total_by
from unseen.evaluation.views import recorded
from unseen.transitions import Transitions

NEAR_CHANCE = 0.02


@dataclass(frozen=True, eq=False)
class ErrorRates:
    matrix: Floats
    """P(recorded | true), as [true, recorded]."""
    estimated: bool

    @classmethod
    def find(cls, log: Transitions, known: Sequence[Sequence[float]] | None) -> "ErrorRates":
        rates = cls(_checked(known, log.n_actions), False) if known is not None else cls(_estimate(log), True)
        if np.linalg.svd(rates.matrix, compute_uv=False).min() < NEAR_CHANCE:
            raise InputError(
                f"The error rates {rates.matrix.round(3).tolist()} make the record no better than chance, so "
                "nothing can be corrected. Check that the matrix is [true][recorded], or validate more rows."
            )
        return rates

    def influence(self, log: Transitions, by_record: Floats) -> Floats:
        """Per subject, the validated rows' influence on Σ H[ã, a]·by_record[ã, a]; H is the inverse."""
        if not self.estimated:
            return np.zeros(log.n_subjects)
        record, inverse = recorded(log), np.linalg.inv(self.matrix)
        counts, shares = validated_counts(log), np.bincount(record) / len(log)
        true_given_record = counts / counts.sum(axis=0)
        by_rate = -inverse.T @ by_record @ inverse.T
        by_rate -= (by_rate * self.matrix).sum(axis=1, keepdims=True)
        by_joint = by_rate / (true_given_record @ shares)[:, None]
        by_share = (by_joint * true_given_record).sum(axis=0)
        terms = (by_share[record] - by_share @ shares) / len(log)
        checked = log.validated_action >= 0
        surprise = (by_joint - by_share) * shares / counts.sum(axis=0)
        terms[checked] += surprise[log.validated_action[checked], record[checked]]
        return total_by(log.subject, terms, log.n_subjects)


def validated_counts(log: Transitions) -> Ints:
    checked, k = log.validated_action >= 0, log.n_actions
    keys = log.validated_action[checked] * k + recorded(log)[checked]
    return np.bincount(keys, minlength=k * k).reshape(k, k)


def _estimate(log: Transitions) -> Floats:
    """Through P(true | recorded), so the sample may be random or drawn at different rates for each record."""
    counts = validated_counts(log)
    if not counts.any():
        raise InputError(
            "`corrected` needs error_rates, or a validated_action column with some rows checked."
        )
    if not (counts.sum(axis=0).all() and counts.sum(axis=1).all()):
        absent = log.action_labels[int(np.argmin(counts.sum(axis=0) * counts.sum(axis=1)))]
        raise InputError(
            f"The validated sample lacks action {absent!r} as a recorded or as a true action. "
            "Validate more rows, or give error_rates."
        )
    joint = counts / counts.sum(axis=0) * np.bincount(recorded(log))
    return np.asarray(joint / joint.sum(axis=1, keepdims=True))


def _checked(known: Sequence[Sequence[float]], k: int) -> Floats:
    if len(known) != k or any(len(row) != k for row in known):
        raise InputError(f"error_rates must be a {k} by {k} matrix[true][recorded], one row for each action.")
    matrix = np.array(known, dtype=float)
    if not ((matrix >= 0).all() and np.allclose(matrix.sum(axis=1), 1, atol=1e-6)):
        raise InputError("Each row of error_rates is P(recorded | one true action), so it must sum to 1.")
    return matrix
