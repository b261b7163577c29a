"""Inverse probability weights for steps that are no transitions (ours).

A step may lack its action, its reward or its next state because of what happened in it. A survivor's last
row has no next state, while a death's needs none. Each kind of missing step is compared with the transitions
on all that it does hold. Each transition is weighted by P(complete | state) / P(complete | state, outcome).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.encoding import StateEncoder
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.nuisances.presence import Presence, with_steps
from unseen.evaluation.numerics import one_hot
from unseen.evaluation.stops import CENSORED
from unseen.expression import PREVIOUS_ACTION
from unseen.transitions import GAP, NO_NEXT_ROW, REASONS, IncompleteRows

NO_RECORD, NO_REWARD, NO_NEXT = 1, 2, 4
"""What a missing step lacks, as bits."""


def unmatched_steps(log: FollowedLog) -> Ints:
    """The steps at which follow-up stops. Only ends are complete there, and no survivor is."""
    if log.incomplete is None:
        return np.empty(0, dtype=np.intp)
    is_last = log.incomplete.reason == REASONS.index(NO_NEXT_ROW)
    return np.setdiff1d(log.incomplete.step[is_last], log.step[~log.terminal])


def missing_kinds(log: FollowedLog, unmatched: Ints) -> Ints:
    """Per incomplete row. Zero for a last row without a reward, which only carries a state."""
    if (rows := log.incomplete) is None or rows.reward is None:
        return np.empty(0, dtype=np.intp)
    is_last, no_reward = rows.reason == REASONS.index(NO_NEXT_ROW), np.isnan(rows.reward)
    no_next = is_last | (rows.reason == REASONS.index(GAP))
    counts = ~(is_last & no_reward) & ~np.isin(rows.step, unmatched)
    return np.asarray(counts * (NO_RECORD * (rows.action < 0) + NO_REWARD * no_reward + NO_NEXT * no_next))


class Observed(NamedTuple):
    """What some steps show, if they lack what one kind of missing step does. Each is (features, rows)."""

    given: Floats
    """The state, each step's own odds of being missing, and an exact record. Missingness may follow these."""
    ended: Floats
    outcomes: Floats
    """With any record that may be wrong."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The transitions of a log against its missing steps of one kind."""

    log: FollowedLog
    summary: LogSummary
    is_exact: bool
    kind: int
    complete: Flags
    """Per transition, whether it is compared."""
    missing: Flags
    """The same, per incomplete row."""

    @classmethod
    def each(
        cls, log: FollowedLog, summary: LogSummary, is_exact: bool, unmatched: Ints
    ) -> list["Comparison"]:
        kinds, complete = missing_kinds(log, unmatched), ~np.isin(log.step, unmatched)
        uncensored = complete & (log.stop < CENSORED)  # the others have no next state to compare
        return [
            cls(log, summary, is_exact, kind, complete if kind & NO_NEXT else uncensored, kinds == kind)
            for kind in np.unique(kinds[kinds > 0])
        ]

    @cached_property
    def is_complete(self) -> Flags:
        """Per row of `stacked`."""
        return np.repeat([True, False], [self.complete.sum(), self.missing.sum()])

    @cached_property
    def stacked(self) -> Observed:
        assert self.log.incomplete is not None
        pairs = zip(self.observed(self.log), self.observed(self.log.incomplete), strict=True)
        return Observed(*(np.hstack([own[:, self.complete], other[:, self.missing]]) for own, other in pairs))

    def observed(self, rows: FollowedLog | IncompleteRows) -> Observed:
        log, summary = self.log, self.summary
        assert log.incomplete is not None
        steps = (log.incomplete.step[self.missing], log.step[self.complete])
        size = max(rows.step.max(initial=0), *(own.max(initial=0) for own in steps)) + 1
        missing, complete = (np.bincount(own, minlength=size) + 1 for own in steps)
        by_step = np.log(missing / complete * (len(steps[1]) + 1) / (len(steps[0]) + 1))[rows.step]
        given = np.vstack([summary.encoder.design(rows.state), by_step])
        if self.kind & NO_RECORD and PREVIOUS_ACTION in rows.next_state:  # it is missing with the record
            unknown = rows.next_state[PREVIOUS_ACTION].mask(np.ones(len(rows), dtype=bool))
            rows = replace(rows, next_state=rows.next_state.assign(**{PREVIOUS_ACTION: unknown}))
        outcomes = summary.outcomes_of(log, rows)[[not self.kind & NO_REWARD, not self.kind & NO_NEXT]]
        if not self.kind & NO_RECORD:
            # Missingness that follows the action is harmless. Following the record's errors is not.
            record = one_hot(np.asarray(rows.action, dtype=np.intp), log.n_actions)[1:]
            given, outcomes = (
                (np.vstack([given, record]), outcomes)
                if self.is_exact
                else (given, np.vstack([outcomes, record]))
            )
        ended = rows.closes if isinstance(rows, FollowedLog) else rows.terminal
        return Observed(given, ended[None] * 1.0, outcomes)

    def odds(self, logs: Sequence[FollowedLog]) -> Iterator[Floats]:
        """For each log, (2, rows): the odds of being missing in this way given the state, and given all."""

        def happened(rows: Observed) -> Floats:
            return np.vstack([rows.ended, with_steps(rows.outcomes, like=self.stacked.outcomes)])

        further = happened(self.stacked)
        by_state, by_all = (
            Presence.fit(self.is_complete, self.stacked.given, own) for own in (further[:0], further)
        )
        for rows in map(self.observed, logs):
            further = happened(rows)
            yield np.exp(
                -np.array([by_state.log_odds(rows.given, further[:0]), by_all.log_odds(rows.given, further)])
            )


def missing_weights(
    whole: FollowedLog, logs: Sequence[FollowedLog], encoder: StateEncoder, is_exact: bool
) -> list[Floats]:
    """For the transitions of each of the ``logs``, from models that are fitted to the first."""
    unmatched = unmatched_steps(whole)
    odds = [np.ones((2, len(log))) for log in logs]
    if missing_kinds(logs[0], unmatched).any():
        for comparison in Comparison.each(logs[0], LogSummary.of(logs[0], encoder), is_exact, unmatched):
            for total, own in zip(odds, comparison.odds(logs), strict=True):
                total += own
    weights = [~np.isin(log.step, unmatched) * own[1] / own[0] for log, own in zip(logs, odds, strict=True)]
    return [own / weights[0].mean() for own in weights]


def unfinished_steps_note(log: FollowedLog) -> Iterator[str]:
    """The log cannot tell whether such a step was survived or cut short, and the death rate hangs on it."""
    if (lost := log.incomplete) is None or lost.reward is None or not log.terminal.any():
        return
    unfinished = (lost.reason == REASONS.index(NO_NEXT_ROW)) & np.isnan(lost.reward) & (lost.action >= 0)
    if (unfinished & np.isin(lost.step, log.step[~log.terminal])).any():
        yield (
            "Some last rows have an action and no reward, and are taken for steps that were not seen "
            "out. If they are known to have been survived, give their reward, or ends will seem too common."
        )
