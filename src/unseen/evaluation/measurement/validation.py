"""The misclassification matrix from the rows whose true action was validated (ours)."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.nuisances.presence import undo_selection_by_record
from unseen.evaluation.numerics import total_by


@dataclass(frozen=True, eq=False)
class Validation:
    trust: Floats
    """Per row, how far its validated action replaces its bridge.

    Validating one record more often than another changes the errors among the rows that are left. Using each
    record's charts only at the rarest one's rate keeps the bridge's mean.
    """
    chance: Floats
    """The mean of ``trust``, given the state and the outcome."""

    @classmethod
    def find(cls, log: FollowedLog, summary: LogSummary) -> "Validation | None":
        if not (checked := log.validated_action >= 0).any():
            return None
        return cls(*undo_selection_by_record(checked, log, summary, view_columns(log)))

    def rates(self, log: FollowedLog) -> RateEstimate:
        """From P(true | recorded) in the validated rows, and P(recorded) in all rows that are like them.

        That holds even if they were chosen by the state or the outcome.
        """
        record, k = recorded(log), log.n_actions
        joint = np.zeros((k, k, log.n_subjects))
        for true, seen in np.ndindex(k, k):
            is_true, (checked, alike) = (
                log.validated_action == true,
                (record == seen) * [self.trust, self.chance],
            )
            share = checked @ is_true / checked.sum()
            terms = share * alike + checked * (is_true - share) * alike.sum() / checked.sum()
            joint[true, seen] = total_by(log.subject, terms, log.n_subjects)
        totals = joint.sum(axis=(1, 2), keepdims=True)
        matrix = joint.sum(axis=2, keepdims=True) / totals
        return RateEstimate(matrix[:, :, 0], (joint - matrix * joint.sum(axis=1, keepdims=True)) / totals)
