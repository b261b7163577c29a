"""A record whose error matrix is estimated from the rows whose true action was checked (ours)."""

from collections.abc import Iterator

import numpy as np

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.actions.known_rates import KnownRates
from unseen.evaluation.checks.rates import implied_shares_check, validated_count_check, validated_fit_checks
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.logs import recorded, validated_counts
from unseen.evaluation.numerics import total_by
from unseen.transitions import Transitions


class ValidatedRates(KnownRates):
    @classmethod
    def estimate(cls, log: Transitions) -> "ValidatedRates":
        """Through P(true | recorded), so the sample may be random or drawn at a rate for each record."""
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
        return cls(joint / joint.sum(axis=1, keepdims=True))

    def influence(self, log: Transitions, by_record: Floats) -> Floats:
        """On Σ H[ã, a]·by_record[ã, a], where H is the inverse matrix, by the chain rule.

        The matrix is the joint table P(a | ã)·P(ã) with its rows normalised, and dH = −H·d(matrix)·H. Every
        row moves the shares P(ã), and each validated row moves P(a | ã). A ``by_`` is a derivative.
        """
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

    def checks(self, log: Transitions, features: LogFeatures) -> Iterator[CheckResult]:
        yield implied_shares_check(log, self.matrix)
        yield validated_count_check(log)
        yield from validated_fit_checks(log, features, None)
