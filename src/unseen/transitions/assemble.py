"""From a frame and its columns' parts to the fields of a log: the body of `Transitions.from_frame`."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.expression import PREVIOUS_ACTION, lag_names
from unseen.transitions.action_labels import is_number
from unseen.transitions.columns import Cells, as_frame, require
from unseen.transitions.eligibility import enrol
from unseen.transitions.endings import AFTER_THE_END, rows_after_the_end, with_competing_ends
from unseen.transitions.entry import LATE_ENTRY, rows_of_late_entrants
from unseen.transitions.episodes import (
    GAP,
    NO_ACTION,
    NO_NEXT_ROW,
    NO_REWARD,
    Steps,
    count_steps,
    episode_outcomes,
    find_gaps,
    leave_out,
    pair_states,
    sort_rows,
    terminal_rewards,
)
from unseen.transitions.lags import with_lags
from unseen.transitions.periods import steps_of_periods
from unseen.transitions.previous_action import previous_actions
from unseen.transitions.propensity import propensity_columns, read_propensity
from unseen.transitions.roles import Roles
from unseen.transitions.sampling import read_clusters, read_weights

COMPETING_ENDS = "An end at which the event is empty is taken for a competing one."


def assemble(table: Any, roles: Roles) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of `Transitions`, and those of its `IncompleteRows`."""
    frame = as_frame(table, roles.names)
    require(frame, roles.names)
    roles.check()
    visits, subject_ids, subject_of, opens, times = sort_rows(frame, roles.subject, roles.time, roles.episode)
    if (is_late := rows_of_late_entrants(visits, opens, times, roles)).any():
        on_time = frame.iloc[visits.order[~is_late]]
        visits, subject_ids, subject_of, opens, times = sort_rows(on_time, roles.subject, roles.time, None)
    outcomes, notes = episode_outcomes(visits, roles.outcome, opens) if roles.outcome else (None, ())
    steps = (_steps_of_rows if roles.period is None else steps_of_periods)(visits, opens, times, roles)
    cells, first, ends, gap = steps.cells, steps.first, steps.ends, steps.gap
    episode_of, last = np.cumsum(first) - 1, np.append(first[1:], True)

    labels, ordered, recorded, no_action = _read_action(cells, roles)
    reasons = {} if roles.next_state else {NO_NEXT_ROW: last & ~ends, GAP: gap}
    reasons[NO_ACTION] = no_action
    if steps.rewards is not None:
        reasons[NO_REWARD] = np.isnan(steps.rewards)
    reason, left_out = leave_out(reasons, ends)
    keep = reason < 0
    breaks = ~keep | gap
    breaks_before: Ints = np.cumsum(breaks) - breaks
    unbroken: Flags = breaks_before == breaks_before[first][episode_of]

    name = roles.validated_action
    validated = cells.action_codes(name, labels) if name else np.full(len(keep), -1)
    name = roles.validation_requested
    requested = cells.flags(name, np.ones_like(keep)) | (validated >= 0) if name else None
    subject, is_time_zero, enrolment = subject_of[opens][episode_of], None, None
    if roles.eligibility or roles.time_zero == "every":
        is_time_zero, enrolment = enrol(steps, roles, subject, labels, ordered, recorded)
    opens_trial = first if is_time_zero is None else is_time_zero
    enters = np.bincount(subject, opens_trial) > 0
    per_step = {
        "subject": subject,
        "is_time_zero": is_time_zero,
        "episode": episode_of,
        "step": steps.number,
        "action": recorded,
        "reward": steps.rewards,
        "terminal": ends,
        "terminal_reward": steps.end_rewards,
        "validated_action": validated,
        "validation_chance": _validation_chance(cells, roles.validation_chance, validated >= 0),
        "validation_requested": requested,
        "second_record": _second_record(cells, roles.second_record, labels, keep),
        "propensity": _propensity(steps, roles, labels, ordered, keep, opens_trial),
    }
    proxies = {name: cells.state(name) for name in roles.proxies}
    measured = {name: np.where(steps.fresh, cells.numbers(name), 0.0) for name in roles.measured}
    columns: Iterable[tuple[str, Any, Any]] = (
        (name, cells.state(name), cells.state(then) if then else None)
        for name, then in zip_longest(roles.state, roles.next_state)
    )
    columns, derived = with_lags(columns, roles.lags, first, gap), roles.record_derived
    derived = [*derived, *lag_names({name: count for name, count in roles.lags.items() if name in derived})]
    if roles.previous_action:
        columns = chain(columns, [(PREVIOUS_ACTION, *previous_actions(recorded, labels, first, gap))])
        derived = list(dict.fromkeys([*derived, PREVIOUS_ACTION]))
    kept, others = np.flatnonzero(keep), np.flatnonzero(~keep)
    blank = ends if roles.next_state else ends | last | gap
    states, initial = pair_states(columns, (kept, others), blank, first)

    def per_row(rows: Ints, now: pd.DataFrame, then: pd.DataFrame) -> dict[str, Any]:
        def framed(named: dict[str, Any]) -> pd.DataFrame:
            return pd.DataFrame({name: named[name][rows] for name in named}, index=pd.RangeIndex(len(rows)))

        arrays = {name: None if values is None else values[rows] for name, values in per_step.items()}
        return arrays | {
            "state": now,
            "next_state": then,
            "proxies": framed(proxies),
            "measured": framed(measured),
        }

    weights = read_weights(visits, roles.weight, subject_of, enters) if roles.weight else None
    has_horizon = roles.outcome or roles.time is None
    unused = steps.unused | {LATE_ENTRY: int(is_late.sum())}
    whole = {
        "unbroken": unbroken[keep],
        "left_out": left_out | {reason: int(count) for reason, count in unused.items() if count},
        "subject_ids": subject_ids,
        "action_labels": labels,
        "actions_ordered": ordered,
        "initial_state": initial,
        "initial_subject": subject_of[opens],
        "record_derived": tuple(derived),
        "lagged": tuple(lag_names(roles.lags)),
        "outcome": outcomes,
        "horizon": int(steps.number[~no_action].max()) + 1 if has_horizon else None,
        "notes": (*steps.notes, *notes),
        "tally": {what: count for what, count in steps.tally.items() if count},
        "weight": None if weights is None else weights[subject_of[opens]],
        "cluster": read_clusters(visits, roles.cluster, subject_of, enters) if roles.cluster else None,
        "enrolment": enrolment,
    }
    return per_row(kept, *states[0]) | whole, per_row(others, *states[1]) | {"reason": reason[~keep]}


def _steps_of_rows(cells: Cells, first: Flags, times: Floats, roles: Roles) -> Steps:
    """Each row of the frame is a step."""
    after = rows_after_the_end(cells, first, roles.terminal) if roles.terminal else np.zeros_like(first)
    if after.any():
        warnings.warn(f"{after.sum():,} row(s) after the end of follow-up are left out.", stacklevel=4)
        cells, first, times = replace(cells, order=cells.order[~after]), first[~after], times[~after]
    last = np.append(first[1:], True)
    rewards = cells.numbers(roles.reward) if roles.reward else None
    ends, notes = np.zeros(len(first), dtype=bool), list[str]()
    if roles.terminal:
        # Of a last step that was not seen out, nobody knows whether it was an end.
        ends = cells.flags(roles.terminal, may_be_empty=last & (rewards is not None and np.isnan(rewards)))
        if rewards is not None and np.isnan(rewards[ends]).any():
            rewards = with_competing_ends(cells, str(roles.reward), rewards, ends, last)
            notes += [COMPETING_ENDS] * (not np.isnan(rewards[ends]).any())
    if roles.time is None or (roles.outcome and last.all()):  # one decision each
        ends = last
    gap = find_gaps(times, last, roles.max_gap)
    end_rewards = terminal_rewards(cells, roles.terminal_reward, ends)
    number = count_steps(times, first, gap)
    unused, fresh = {AFTER_THE_END: int(after.sum())}, np.ones_like(first)
    return Steps(cells, first, number, gap, ends, rewards, end_rewards, fresh, unused, tuple(notes))


def _read_action(cells: Cells, roles: Roles) -> "tuple[tuple[Any, ...], bool, Ints | Floats, Flags]":
    """The actions, whether they have an order, the record, and where it is missing."""
    if not isinstance(roles.action, str):
        doses = np.column_stack([cells.numbers(name) for name in roles.action])
        return (), True, doses, np.asarray(np.isnan(doses).any(axis=1))
    labels, ordered = cells.actions(roles.action, roles.actions)
    recorded = cells.action_codes(roles.action, labels)
    return labels, ordered, recorded, recorded < 0


def _second_record(cells: Cells, name: str | None, labels: tuple[Any, ...], keep: Flags) -> Ints | None:
    if not name:
        return None
    if not labels:
        raise InputError("A second record needs one column of discrete actions. Cut the dose into levels.")
    second = cells.action_codes(name, labels)
    if not (second[keep] >= 0).any():
        raise InputError(
            f"The second record, {name!r}, is missing on every row that makes a transition. "
            "Check the column, or leave it out."
        )
    return second


def _validation_chance(cells: Cells, given: float | str | None, is_validated: Flags) -> Floats | None:
    if given is None:
        return None
    if not isinstance(given, str):
        if isinstance(given, bool) or not is_number(given) or not 0 < given <= 1:
            raise InputError(
                f"validation_chance is {given!r}. Give a column, or a number above 0 and up to 1."
            )
        return np.full(len(is_validated), float(given))
    chances = cells.numbers(given)
    cells.refuse(
        given, (chances < 0) | (chances > 1), "a chance is from 0 to 1, and not a weight or a percentage."
    )
    cells.refuse(given, is_validated & ~(chances > 0), "the row is validated, so it needs a chance above 0.")
    return chances


def _propensity(
    steps: Steps, roles: Roles, labels: tuple[Any, ...], ordered: bool, keep: Flags, opens_trial: Flags
) -> Floats | None:
    """With the previous action, plain numbers hold only at the first step, and no other needs one. Nor does
    that, if it is before time zero."""
    if roles.propensity is None:
        return None
    needed = keep & steps.first & opens_trial if roles.previous_action else keep
    chances = read_propensity(steps.cells, roles.propensity, labels, ordered, needed)
    only_first = roles.previous_action and not propensity_columns(roles.propensity)
    chances[~(steps.first if only_first else steps.fresh)] = np.nan
    return chances
