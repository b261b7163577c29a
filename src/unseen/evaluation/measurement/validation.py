"""The rows whose true action was checked: how they were chosen, and the error rates they give (ours)."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import recorded
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.nuisances.presence import TIED, RecordTie, tie_p_value
from unseen.evaluation.numerics import one_hot, total_by


@dataclass(frozen=True, eq=False)
class Validation:
    trust: Floats
    """Per row, how far its checked action replaces its bridge: wholly, unless its record was oversampled.

    Checking one record more often than another changes the errors among the rows that are left. Using each
    record's checks only at the rarest one's rate keeps the bridge's mean.
    """
    is_representative: bool
    """Whether, within each record, the checked rows are like the others in all else that they hold."""

    @classmethod
    def find(cls, log: FollowedLog, summary: LogSummary) -> "Validation | None":
        if not (checked := log.validated_action >= 0).any():
            return None
        records = np.vstack([summary.design[:1], one_hot(recorded(log), log.n_actions)[1:]])
        p_values = [
            tie_p_value(checked, part, records, log.subject)
            for part in (summary.design[1:], summary.outcomes)
        ]
        views = view_columns(log)
        tie = RecordTie.find(checked, log, summary, views)
        by_a_view = len(views) > 0 and tie.p_value < TIED
        return cls(checked * tie.weights, min(p_values) >= TIED and not by_a_view)

    def rates(self, log: FollowedLog) -> RateEstimate:
        """The joint table of true and recorded actions, with its rows normalised.

        From a representative sample it is P(true | recorded)·P(recorded), where every row of the log counts
        in the second factor. From another it is the checked rows' own table, weighted by their trust.
        """
        record, k = recorded(log), log.n_actions
        joint, moves = np.zeros((k, k)), np.zeros((k, k, log.n_subjects))
        for true, seen in np.ndindex(k, k):
            own, is_true = record == seen, log.validated_action == true
            if self.is_representative:
                checked = own & (log.validated_action >= 0)
                share = is_true[checked].mean()
                terms = share * own + checked * (is_true - share) * own.sum() / checked.sum()
            else:
                terms = self.trust * own * is_true
            joint[true, seen] = terms.sum()
            moves[true, seen] = total_by(log.subject, terms - terms.mean(), log.n_subjects)
        totals = joint.sum(axis=1, keepdims=True)
        matrix = joint / totals
        return RateEstimate(
            matrix, (moves - matrix[:, :, None] * moves.sum(axis=1, keepdims=True)) / totals[:, :, None]
        )
