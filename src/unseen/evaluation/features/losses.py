"""Steps that are no transitions, and weights by which the transitions stand in for them (ours).

A step may lack its action, its reward or its next state because of what happened in it. A survivor's last
row has no next state, while a death's needs none. Such rows are compared with the transitions on all that
they do hold, and each transition is weighted by P(complete | state) / P(complete | state, outcome).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats, Ints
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
        outcomes, design = summary.outcomes_of(lost), summary.encoder.design(lost.state)
        kinds = [
            _compare(log, summary, lost, kind, pattern == kind, outcomes, design)
            for kind in np.unique(pattern[steps])
        ]
        weights = (1 + sum(kind.given_all for kind in kinds)) / (
            1 + np.sum([kind.given_state for kind in kinds], axis=0)
        )
        doubt = min(1.0, min(kind.doubt for kind in kinds) * len(kinds))
        return cls(weights / weights.mean(), sum(kind.n_weighted for kind in kinds), doubt)


class _LostKind(NamedTuple):
    given_state: Floats
    """Per transition, the odds that a step in its state, and with its record, is lost in this way."""
    given_all: Floats
    """The same, given what happened too."""
    n_weighted: int
    doubt: float


def _compare(
    log: Transitions,
    summary: LogSummary,
    lost: IncompleteRows,
    kind: int,
    rows: Flags,
    outcomes: Floats,
    design: Floats,
) -> _LostKind:
    """The transitions against the lost ``rows`` of one kind. The last two are of all lost rows."""
    given = np.hstack([summary.design, design[:, rows]])
    if not kind & NO_RECORD:
        given = np.vstack([given, one_hot(np.append(recorded(log), lost.action[rows]), log.n_actions)[1:]])
    are_held = [not kind & NO_REWARD, not kind & NO_NEXT]
    held = np.hstack([summary.outcomes, outcomes[:, rows]])[are_held]
    ended = np.append(log.terminal, lost.terminal[rows])[None] * 1.0
    kept, subject = np.arange(given.shape[1]) < len(log), np.append(log.subject, lost.subject[rows])

    def odds(further: Floats) -> Floats:
        return np.exp(-presence_log_odds(kept, given, further)[0][kept])

    p_value = doubt = tie_p_value(kept, np.vstack([ended, held]), given, subject)
    if kind == NO_NEXT:  # that ends are never among them is no surprise
        doubt = tie_p_value(kept, held, np.vstack([given, ended]), subject)
    plain = odds(ended[:0])
    if p_value >= WORTH_WEIGHTING:
        return _LostKind(plain, plain, 0, doubt)
    return _LostKind(plain, odds(np.vstack([ended, with_steps(held)])), int(rows.sum()), doubt)


def _patterns(log: Transitions, lost: IncompleteRows) -> Ints:
    """Zero for a last row that only carries a state: it has no reward, or lies beyond every transition."""
    assert lost.reward is not None
    is_last, no_reward = lost.reason == REASONS.index(NO_NEXT_ROW), np.isnan(lost.reward)
    no_next = is_last | (lost.reason == REASONS.index(GAP))
    is_step = ~is_last | ~(no_reward | (lost.step > log.step.max()))
    return np.asarray(is_step * (NO_RECORD * (lost.action < 0) + NO_REWARD * no_reward + NO_NEXT * no_next))
