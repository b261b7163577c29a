"""Steps that are no transitions, and weights by which the transitions stand in for them (ours).

A step may lack its action, its reward or its next state because of what happened in it. A survivor's last
row has no next state, while a death's needs none. Such rows are compared with the transitions on all that
they do hold, and each transition is weighted by P(complete | state) / P(complete | state, outcome).
"""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.features.presence import presence_log_odds, tie_p_value, with_steps
from unseen.evaluation.features.summary import LogSummary
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import one_hot
from unseen.transitions import GAP, NO_NEXT_ROW, REASONS, IncompleteRows, Transitions

WORTH_WEIGHTING = 0.05
"""A lenient p-value: needless weights cost little, and missing ones bias the value."""
NO_RECORD, NO_REWARD, NO_NEXT = 1, 2, 4
"""What a lost step lacks, as bits."""


@dataclass(frozen=True, eq=False)
class Losses:
    weights: Floats
    """Per transition, with mean one given the state."""
    n_rows: int
    """The lost steps for which they stand in."""
    doubt: float
    """The p-value of rows being lost whatever happened in them, beyond an end that needs no next state."""

    @classmethod
    def find(cls, log: Transitions, summary: LogSummary) -> "Losses | None":
        """None if no step was lost."""
        lost = log.incomplete
        if lost is None or not len(steps := np.flatnonzero(pattern := _patterns(log, lost))):
            return None
        if log.terminal.all() and not lost.terminal[steps].all():
            raise InputError(
                "Only last steps are complete, so the log never shows one step leading to the next "
                f"({log.left_out}). Where the only reward comes at the end, give 0 for the earlier steps."
            )
        k, n_kept = log.n_actions, len(log)
        outcomes, design = summary.outcomes_of(lost), summary.encoder.design(lost.state)
        given_all, given_state = np.ones((2, n_kept))
        n_rows, p_values = 0, []
        for kind in np.unique(pattern[steps]):
            rows = np.flatnonzero(pattern == kind)
            given = np.hstack([summary.design, design[:, rows]])
            if not kind & NO_RECORD:
                given = np.vstack([given, one_hot(np.append(recorded(log), lost.action[rows]), k)[1:]])
            held = np.hstack([summary.outcomes, outcomes[:, rows]])[
                [not kind & NO_REWARD, not kind & NO_NEXT]
            ]
            ended = np.append(log.terminal, lost.terminal[rows])[None] * 1.0
            kept, subject = np.arange(given.shape[1]) < n_kept, np.append(log.subject, lost.subject[rows])
            happened = np.vstack([ended, held])
            p_value = tie_p_value(kept, happened, given, subject)
            p_values.append(
                tie_p_value(kept, held, np.vstack([given, ended]), subject) if kind == NO_NEXT else p_value
            )
            odds = np.exp(-presence_log_odds(kept, given, happened[:0])[0][:n_kept])
            given_state += odds
            if p_value < WORTH_WEIGHTING:
                odds, n_rows = (
                    np.exp(-presence_log_odds(kept, given, np.vstack([ended, with_steps(held)]))[0][:n_kept]),
                    n_rows + len(rows),
                )
            given_all += odds
        weights = given_all / given_state
        return cls(weights / weights.mean(), n_rows, min(1.0, min(p_values) * len(p_values)))


def _patterns(log: Transitions, lost: IncompleteRows) -> Ints:
    """Zero for a last row that only carries a state: it has no reward, or lies beyond every transition."""
    assert lost.reward is not None
    is_last, no_reward = lost.reason == REASONS.index(NO_NEXT_ROW), np.isnan(lost.reward)
    no_next = is_last | (lost.reason == REASONS.index(GAP))
    is_step = ~is_last | ~(no_reward | (lost.step > log.step.max()))
    return np.asarray(is_step * (NO_RECORD * (lost.action < 0) + NO_REWARD * no_reward + NO_NEXT * no_next))
