"""The rows whose true action was checked: how they were chosen, and what they say of the error rates (ours)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.actions.rate_estimate import RateEstimate
from unseen.evaluation.features.presence import TIED, presence_model, tie_p_value
from unseen.evaluation.features.summary import LogSummary
from unseen.evaluation.logs import recorded, validated_counts
from unseen.evaluation.numerics import one_hot, total_by
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Validation:
    weights: Floats
    """Per row, for the rates: zero if it was not checked, and larger where rows like it seldom were."""
    trust: Floats
    """Per row, how far its checked action replaces its bridge: wholly, unless its record was oversampled.

    Checking one record more often than another changes the errors among the rows that are left. Using each
    record's checks only at the rarest one's rate keeps the bridge's mean.
    """

    @classmethod
    def find(cls, log: Transitions, summary: LogSummary) -> "Validation | None":
        checked, k = log.validated_action >= 0, log.n_actions
        if not checked.any():
            return None
        record = recorded(log)
        flags, weights = one_hot(record, k)[1:], checked * 1.0
        by_record = (
            tie_p_value(checked, flags, np.vstack([summary.design, summary.outcomes]), log.subject) < TIED
        )
        others = np.vstack([summary.design[1:], summary.outcomes])
        if tie_p_value(checked, others, np.vstack([summary.design[:1], flags]), log.subject) < TIED:
            log_odds, slopes = presence_model(checked, summary.design, np.vstack([summary.outcomes, flags]))
            of_record = np.append(0, slopes[len(summary.outcomes) :])
            chances = expit(log_odds - of_record[record] + of_record[:, None])
            weights = checked / expit(log_odds)
        else:
            chances = (total_by(record, checked, k) / np.bincount(record))[:, None] * np.ones(len(log))
        own = chances[record, np.arange(len(log))]
        return cls(weights, checked * (chances.min(axis=0) / np.where(checked, own, 1) if by_record else 1.0))

    def rates(self, log: Transitions) -> RateEstimate:
        """The joint table P(true | recorded)·P(recorded), with its rows normalised.

        So the sample may be drawn at a rate for each record. Every row moves the records' shares, and each
        checked row moves P(true | recorded).
        """
        record, k, checked = recorded(log), log.n_actions, log.validated_action >= 0
        counts = total_by(
            log.validated_action[checked] * k + record[checked], self.weights[checked], k * k
        ).reshape(k, k)
        true_given_record, shares = counts / counts.sum(axis=0), np.bincount(record) / len(log)
        joint = true_given_record * shares
        matrix, moves = joint / joint.sum(axis=1, keepdims=True), np.zeros((k, k, log.n_subjects))
        for true, seen in np.ndindex(k, k):
            of_share = true_given_record[true, seen] * ((record == seen) - shares[seen]) / len(log)
            surprise = (record == seen) * ((log.validated_action == true) - true_given_record[true, seen])
            terms = of_share + shares[seen] * self.weights * surprise / counts[:, seen].sum()
            moves[true, seen] = total_by(log.subject, terms, log.n_subjects) / joint[true].sum()
        return RateEstimate(matrix, moves - matrix[:, :, None] * moves.sum(axis=1, keepdims=True))


def require_every_action(log: Transitions) -> None:
    counts = validated_counts(log)
    if not (counts.sum(axis=0).all() and counts.sum(axis=1).all()):
        absent = log.action_labels[int(np.argmin(counts.sum(axis=0) * counts.sum(axis=1)))]
        raise InputError(
            f"The validated sample lacks action {absent!r} as a recorded or as a true action. "
            "Validate more rows, or give error_rates."
        )
