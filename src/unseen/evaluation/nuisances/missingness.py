"""Steps that are no transitions, and weights by which the transitions stand in for them (ours).

A step may lack its action, its reward or its next state because of what happened in it. A survivor's last
row has no next state, while a death's needs none. Such rows are compared with the transitions on all that
they do hold, and each transition is weighted by P(complete | state) / P(complete | state, outcome).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.nuisances.presence import presence_log_odds, tie_p_value, with_steps
from unseen.evaluation.numerics import one_hot
from unseen.transitions import GAP, NO_NEXT_ROW, REASONS, IncompleteRows

WORTH_WEIGHTING = 0.05
"""A lenient p-value: needless weights cost little, and missing ones bias the value."""
NO_RECORD, NO_REWARD, NO_NEXT = 1, 2, 4
"""What a lost step lacks, as bits."""


@dataclass(frozen=True, eq=False)
class Missingness:
    weights: Floats
    """Per transition, with mean one given the state."""
    n_rows: int
    """The lost steps for which they stand in."""
    n_unmatched: int
    """The ends that weigh nothing, since no survivor's step of the same number is complete."""
    doubt: float
    """The p-value of rows being lost whatever happened in them, beyond an end that needs no next state."""

    @classmethod
    def find(cls, log: FollowedLog, summary: LogSummary, is_exact: bool) -> "Missingness | None":
        """None if no step was lost."""
        if (lost := log.incomplete) is None or not len(lost):
            return None
        if log.closes.all() and not lost.terminal.all():
            raise InputError(
                "Only last steps are complete, so the log never shows one step leading to the next "
                f"({log.left_out}). Where the only reward comes at the end, name it as the outcome, or "
                "give 0 for the earlier steps."
            )
        # At the last step of follow-up only ends are complete, and nothing can stand in for the survivors.
        is_last = lost.reason == REASONS.index(NO_NEXT_ROW)
        last_steps = np.setdiff1d(lost.step[is_last], log.step[~log.terminal])
        matched, pattern = ~np.isin(log.step, last_steps), _patterns(lost) * ~np.isin(lost.step, last_steps)
        if matched.all() and not pattern.any():
            return None
        comparison = _Comparison(log, lost, summary, matched, is_exact)
        kinds = [comparison.of(kind, pattern == kind) for kind in np.unique(pattern[pattern > 0])]
        weights = matched * 1.0
        weights[matched] *= (1 + sum(kind.given_all for kind in kinds)) / (
            1 + sum(kind.given_state for kind in kinds)
        )
        doubt = min([1.0, *(kind.doubt * len(kinds) for kind in kinds)])
        return cls(
            weights / weights.mean(), sum(kind.n_weighted for kind in kinds), int((~matched).sum()), doubt
        )


class _LostKind(NamedTuple):
    given_state: Floats
    """Per transition, the odds that a step in its state is lost in this way."""
    given_all: Floats
    """The same, given what happened too."""
    n_weighted: int
    doubt: float


@dataclass(frozen=True, eq=False)
class _Comparison:
    log: FollowedLog
    lost: IncompleteRows
    summary: LogSummary
    matched: Flags
    is_exact: bool

    def of(self, kind: int, rows: Flags) -> _LostKind:
        """The transitions against the lost ``rows`` of one kind."""
        log, lost, summary = self.log, self.lost, self.summary

        def both(of_kept: NDArray[Any], of_lost: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([of_kept[..., self.matched], of_lost[..., rows]], axis=-1)

        given, subject = (
            both(summary.design, summary.encoder.design(lost.state)),
            both(log.subject, lost.subject),
        )
        held = both(summary.outcomes, summary.outcomes_of(log, lost))[
            [not kind & NO_REWARD, not kind & NO_NEXT]
        ]
        ended, kept = (
            both(log.closes, lost.terminal)[None] * 1.0,
            np.arange(len(subject)) < self.matched.sum(),
        )
        # Follow-up often stops at set steps, so each step's own odds of a loss are given too.
        step = both(log.step, lost.step)
        lost_at, kept_at = (np.bincount(step, flags) + 1 for flags in (~kept, kept))
        given = np.vstack([given, np.log(lost_at / kept_at)[step] - np.log(lost_at.sum() / kept_at.sum())])
        if not kind & NO_RECORD:
            # A loss that follows the action is harmless. One that follows its errors is not.
            record = one_hot(both(log.action, lost.action), log.n_actions)[1:]
            given, held = (
                (np.vstack([given, record]), held) if self.is_exact else (given, np.vstack([held, record]))
            )

        def odds(further: Floats) -> Floats:
            return np.asarray(np.exp(-presence_log_odds(kept, given, further)[0][kept]))

        p_value = doubt = tie_p_value(kept, np.vstack([ended, held]), given, subject)
        if kind & NO_NEXT:  # that ends are never among them is no surprise
            doubt = tie_p_value(kept, held, np.vstack([given, ended]), subject)
        plain = odds(ended[:0])
        if p_value >= WORTH_WEIGHTING:
            return _LostKind(plain, plain, 0, doubt)
        return _LostKind(plain, odds(np.vstack([ended, with_steps(held)])), int(rows.sum()), doubt)


def unfinished_steps_note(log: FollowedLog) -> Iterator[str]:
    """The log cannot tell whether such a step was survived or cut short, and the death rate hangs on it."""
    if (lost := log.incomplete) is None or lost.reward is None or not log.terminal.any():
        return
    unfinished = (lost.reason == REASONS.index(NO_NEXT_ROW)) & np.isnan(lost.reward) & (lost.action >= 0)
    if count := int((unfinished & np.isin(lost.step, log.step[~log.terminal])).sum()):
        yield (
            f"{count:,} last row(s) have an action and no reward, and are taken for steps that were not seen "
            "out. If they are known to have been survived, give their reward, or ends will seem too common."
        )


def _patterns(lost: IncompleteRows) -> Ints:
    """Zero for a last row without a reward: its step was not seen out, and it only carries a state."""
    assert lost.reward is not None
    is_last, no_reward = lost.reason == REASONS.index(NO_NEXT_ROW), np.isnan(lost.reward)
    no_next = is_last | (lost.reason == REASONS.index(GAP))
    return np.asarray(
        ~(is_last & no_reward) * (NO_RECORD * (lost.action < 0) + NO_REWARD * no_reward + NO_NEXT * no_next)
    )
