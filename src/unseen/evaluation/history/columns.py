"""The log with its past in the state: what the policies read of it and, for an exact record, what matters.

A record that may be wrong gets no summaries, since its history is not the true one. Validated subjects show
the true one, and `measurement/two_phase.py` then adds them to copies of the log.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import Past, has_past, summarised
from unseen.evaluation.history.selection import Groups
from unseen.evaluation.history.summaries import WHOLE_PAST, Summary, in_own_row, run_length, total, treated
from unseen.evaluation.learners.features import room_for
from unseen.evaluation.logs import recorded
from unseen.evaluation.mixture.persistence import lasting_response
from unseen.expression import PREVIOUS_ACTION, STEPS_SINCE_CHANGE, STEPS_TREATED
from unseen.transitions.action_labels import require_no_treatment_first
from unseen.transitions.previous_action import previous_levels


def with_rule_columns(log: FollowedLog, names: Collection[str]) -> FollowedLog:
    """With the named ones of `PAST_VARIABLES`."""
    if STEPS_TREATED in names:
        require_no_treatment_first(log.action_labels, log.actions_ordered)
    columns: dict[str, tuple[Any, Any, Any]] = {}
    for name, after in (
        (STEPS_TREATED, total(log, treated(log))),
        (STEPS_SINCE_CHANGE, run_length(log, 1.0 * recorded(log))),
    ):
        if name in names:
            columns[name], log = (in_own_row(log, after), after, 0.0), replace(log, memory=WHOLE_PAST)
    if PREVIOUS_ACTION in names:
        codes, levels = (
            Summary("", lambda own: recorded(own) + 1.0).values(log),
            previous_levels(log.action_labels),
        )
        now, then, start = (
            pd.Categorical.from_codes(np.nan_to_num(own, nan=-1).astype(int), levels) for own in codes
        )
        columns[PREVIOUS_ACTION] = now, then, start
    return _widened(log, columns)


@dataclass(frozen=True, eq=False)
class History:
    summaries: tuple[Summary, ...] = ()
    memory: float = 0
    """As `FollowedLog.memory`."""

    def added_to(self, log: FollowedLog) -> FollowedLog:
        return replace(_with_summaries(log, self.summaries), memory=max(log.memory, self.memory))


def with_history(log: FollowedLog, follows_usual_care: bool = False, with_values: bool = True) -> FollowedLog:
    return choose_history(log, follows_usual_care, with_values).added_to(log)


def choose_history(
    log: FollowedLog, follows_usual_care: bool, with_values: bool = True, record: FollowedLog | None = None
) -> History:
    """The summaries that predict the outcomes, then any that predict those, and so on.

    Every column costs precision. Earlier values bias nothing unless they guide the treatment or carry its
    effect, so they compete only then. What predicts the record alone is added where the treatment so far
    matters, for the propensity, and where a policy follows usual care, which it defines.

    Imputed actions show less of a lasting effect than true ones. So where they show none, any that the
    ``record`` shows is allowed for.
    """
    if not has_past(log):
        return History()

    def values(past: Past, treatment_matters: bool) -> Groups:
        return [] if not with_values else past.values if treatment_matters else past.guiding_values

    past, chosen = Past.of(log), list[Summary]()
    found = past.of_outcomes(values(past, False))
    # Where subjects differ in their response, the past tells who they are without doing anything to them.
    if within_subjects := bool(found) and _responses_differ(_with_summaries(past.log, _new(log, found))):
        found = past.of_outcomes(values(past, False), within_subjects)
    if treatment_matters := bool(_memories(found)):
        found = past.of_outcomes(values(past, True), within_subjects)
    while found := _new(log, found) or _new(log, _shown_by(record, chosen, within_subjects)):
        log, chosen = _with_summaries(log, found), chosen + found
        past = Past.of(log)
        found = past.of_outcomes(values(past, treatment_matters), within_subjects)
    memories = _memories(chosen)
    if follows_usual_care or log.memory or memories:
        chosen += _new(log, past.guides if with_values else past.habits)
    return History(tuple(chosen), max([*memories, int(PREVIOUS_ACTION in log.state)]))


def _shown_by(record: FollowedLog | None, chosen: list[Summary], within_subjects: bool) -> list[Summary]:
    if record is None or any(_memories(chosen)):
        return []
    found = Past.of(_with_summaries(record, chosen)).of_outcomes([], within_subjects)
    return [own for own in found if own.memory]


def _memories(summaries: Iterable[Summary]) -> list[float]:
    return [own.memory for own in summaries if own.memory is not None]


def _responses_differ(log: FollowedLog) -> bool:
    return lasting_response(log := log.without_repeats(), summarised(log)) > 0


def _new(log: FollowedLog, chosen: Iterable[Summary]) -> list[Summary]:
    """With what they need, in order of choice, as far as the log has rows for more columns."""
    found: dict[str, Summary] = {}
    for own in chosen:
        wider = found | {each.name: each for each in (*own.needs, own) if each.name not in log.state}
        if len(log.history) + len(wider) <= room_for(len(log)):
            found = wider
    return list(found.values())


def _with_summaries(log: FollowedLog, summaries: Iterable[Summary]) -> FollowedLog:
    return _widened(log, {own.name: own.values(log) for own in summaries})


def _assigned(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As ``assign``, but new columns are added together: pandas warns of a hundred added one by one."""
    replaced = frame.assign(**{name: own for name, own in columns.items() if name in frame})
    added = pd.DataFrame({name: own for name, own in columns.items() if name not in frame}, frame.index)
    return pd.concat([replaced, added], axis=1) if added.shape[1] else replaced


def _widened(log: FollowedLog, columns: Mapping[str, tuple[Any, Any, Any]]) -> FollowedLog:
    """Each column has its values in the states, the next states and the initial states."""
    if not columns:
        return log
    state, next_state, initial_state = (
        _assigned(frame, {name: own[i] for name, own in columns.items()})
        for i, frame in enumerate((log.state, log.next_state, log.initial_state))
    )
    next_state.loc[~log.has_next, list(columns)] = np.nan
    return replace(
        log,
        state=state,
        next_state=next_state,
        initial_state=initial_state,
        history=(*log.history, *columns),
    )
