"""The log with its past in the state: what the policies read of it and, for an exact record, what matters.

A record that may be wrong gets no summaries, since its history is not the true one.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.selection import Groups, outcome_predictors, record_predictors
from unseen.evaluation.history.summaries import (
    WHOLE_PAST,
    Summary,
    in_own_row,
    run_length,
    stale_summaries,
    total,
    treated,
    treatment_summaries,
    value_summaries,
)
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.features import choose_state_features, room_for
from unseen.evaluation.learners.screening import rows_to_search
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import follows_on, recorded, subsample
from unseen.expression import PREVIOUS_ACTION, STEPS_SINCE_CHANGE, STEPS_TREATED
from unseen.previous_action import previous_actions


@dataclass(frozen=True, eq=False)
class Past:
    """The summaries that a log offers, and the rows on which they are tried."""

    log: FollowedLog
    """A large log lends random subjects."""
    rows: Flags
    """Which they are, of the whole log's."""
    summary: LogSummary
    treatment: Groups
    stale: Groups
    values: Groups

    @classmethod
    def of(cls, log: FollowedLog, features: StateFeatures | None = None) -> "Past":
        features = features or _features(log)
        some, subjects = subsample(log, rows_to_search(features))
        summary = LogSummary.of(some, StateEncoder.fit(features, some.state))
        own = replace(
            features,
            continuous=tuple(c for c in features.continuous if c.name not in log.history),
            discrete=tuple(c for c in features.discrete if c.name not in log.history),
        )
        groups = treatment_summaries(some), stale_summaries(some, own), value_summaries(some, own)
        return cls(
            some, subjects[log.subject], summary, *([group for group in kind if group] for kind in groups)
        )

    def of_outcomes(self, with_values: bool = True) -> list[Summary]:
        kinds = [self.treatment, self.stale, self.values if with_values else []]
        return outcome_predictors(self.log, self.summary, kinds)

    def of_record(self) -> list[Summary]:
        return record_predictors(self.log, self.summary, [self.treatment, self.stale, self.values])


def summarised(log: FollowedLog) -> LogSummary:
    return LogSummary.of(log, StateEncoder.fit(_features(log), log.state))


def _features(log: FollowedLog) -> StateFeatures:
    return choose_state_features(log, StateFeatures.describe(log), len(log))


def has_past(log: FollowedLog) -> bool:
    return bool(follows_on(log).any())


def with_rule_columns(log: FollowedLog, names: Collection[str]) -> FollowedLog:
    """With those of `PAST_VARIABLES` that are named, and that the state lacks."""
    counts = {
        STEPS_TREATED: total(log, treated(log)),
        STEPS_SINCE_CHANGE: run_length(log, 1.0 * recorded(log)),
    }
    columns: dict[str, tuple[Any, Any, Any]] = {
        name: (in_own_row(log, after), after, 0.0) for name, after in counts.items() if name in names
    }
    if PREVIOUS_ACTION in names:
        gap = ~np.roll(follows_on(log), -1)
        now, after = previous_actions(log.action, log.action_labels, log.step == 0, gap)
        columns[PREVIOUS_ACTION] = (
            now,
            after,
            pd.Categorical([now.categories[0]] * log.n_episodes, dtype=now.dtype),
        )
    columns = {name: own for name, own in columns.items() if name not in log.state}
    return replace(
        _widened(log, columns), memory=WHOLE_PAST if columns.keys() & counts.keys() else log.memory
    )


def with_history(log: FollowedLog, follows_usual_care: bool = False, with_values: bool = True) -> FollowedLog:
    """With the summaries that predict the outcomes, then any that predict those, and so on.

    Those that predict only the record would cost precision, and remove no bias. They are added where the
    treatment so far matters, so that the propensity is right, and where a policy follows usual care, which
    they define.
    """
    if not has_past(log):
        return log
    past, needs_propensity = Past.of(log), follows_usual_care or log.memory > 0
    while found := _new(log, past.of_outcomes(with_values)):
        memories = [own.memory for own in found if own.memory is not None]
        log = replace(_with_summaries(log, found), memory=max([log.memory, *memories]))
        past, needs_propensity = Past.of(log), needs_propensity or bool(memories)
    return _with_summaries(log, _new(log, past.of_record())) if needs_propensity else log


def _new(log: FollowedLog, chosen: Iterable[Summary]) -> list[Summary]:
    """With what they need, in order of choice, as far as the log has rows for more columns."""
    found: dict[str, Summary] = {}
    for own in chosen:
        wider = found | {each.name: each for each in (*own.needs, own) if each.name not in log.state}
        if len(log.history) + len(wider) <= room_for(len(log)):
            found = wider
    return list(found.values())


def _with_summaries(log: FollowedLog, summaries: Iterable[Summary]) -> FollowedLog:
    following = {own.name: own.following(log) for own in summaries}
    return _widened(log, {name: (in_own_row(log, after), after, 0.0) for name, after in following.items()})


def _widened(log: FollowedLog, columns: Mapping[str, tuple[Any, Any, Any]]) -> FollowedLog:
    """Each column has its values in the states, the next states and the initial states."""
    if not columns:
        return log
    now, after, start = ({name: own[i] for name, own in columns.items()} for i in range(3))
    next_state = log.next_state.assign(**after)
    next_state.loc[~log.has_next, list(columns)] = np.nan
    return replace(
        log,
        state=log.state.assign(**now),
        next_state=next_state,
        initial_state=log.initial_state.assign(**start),
        history=(*log.history, *columns),
    )
