"""Which column plays which part, and the refusal of parts that do not go together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unseen.errors import InputError, suggest
from unseen.expression import PREVIOUS_ACTION, eligibility_columns, lag_names
from unseen.transitions.action_labels import is_number
from unseen.transitions.columns import MAX_STATE_COLUMNS, as_names
from unseen.transitions.propensity import Propensity, propensity_columns


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The arguments of `Transitions.from_frame`, which explains them."""

    subject: str | None
    time: str | None
    state: list[str]
    action: str | Sequence[str]
    reward: str | None
    next_state: list[str]
    episode: str | None
    terminal: str | None
    """Several columns have become one by now."""
    terminal_reward: float | str
    proxies: list[str]
    validated_action: str | None
    actions: Sequence[Any] | None
    record_derived: list[str]
    measured: list[str]
    max_gap: float | None
    second_record: str | None
    propensity: Propensity | None
    outcome: str | None
    previous_action: bool
    period: float | None
    follow_up_end: str | None
    status: str | None
    event: list[Any]
    competing: list[Any]
    censored: list[Any]
    time_origin: str | None
    longest_follow_up: float | None
    lags: Mapping[str, int]
    validation_chance: float | str | None
    validation_requested: str | None
    weight: str | None
    cluster: list[str]
    eligibility: Mapping[str, str]
    time_zero: str

    def __post_init__(self) -> None:
        _check_lags(self)

    @property
    def names(self) -> list[str]:
        """Every column that is read."""
        named = [*as_names(self.subject), *as_names(self.time), *self.state, *as_names(self.action)]
        named += [*self.next_state, *self.proxies, *self.measured, *propensity_columns(self.propensity)]
        optional = [self.reward, self.episode, self.terminal, self.validated_action, self.terminal_reward]
        optional += [self.second_record, self.outcome, self.follow_up_end, self.status]
        optional += [self.validation_chance, self.validation_requested, self.weight, *self.cluster]
        named += eligibility_columns(self.eligibility, lag_names(self.lags))
        return named + [name for name in optional if isinstance(name, str)]

    def check(self) -> None:
        _check_state(self)
        _check_parts(self)
        if self.time_zero not in ("first", "every"):
            raise InputError(f"time_zero is {self.time_zero!r}, but should be 'first' or 'every'.")
        _check_timing(self)
        if self.period is None:
            if self.follow_up_end or self.status:
                raise InputError(
                    "follow_up_end and status put events into periods. Give their length as `period`, in the "
                    "units of the time (days, for dates)."
                )
        else:
            _check_periods(self, self.period)
        for name in ("validation_chance", "validation_requested"):
            if getattr(self, name) is not None and not self.validated_action:
                raise InputError(f"{name} is about a row having a validated_action. Name that column.")
        if (self.event or self.competing or self.censored) and not self.status:
            raise InputError("event, competing and censored are codes of the `status` column. Name it too.")
        if (longest := self.longest_follow_up) is not None and not (
            self.follow_up_end and is_number(longest)
        ):
            raise InputError("longest_follow_up is a number, and bounds the column named as follow_up_end.")


def _check_state(roles: Roles) -> None:
    state, following = roles.state, roles.next_state
    if len(state) > MAX_STATE_COLUMNS or len(set(state)) < len(state):
        raise InputError(f"The state may name at most {MAX_STATE_COLUMNS:,} columns, each once.")
    if following and len(following) != len(state):
        raise InputError("next_state must name one column for each state column, in the same order.")
    for name in as_names(roles.action):
        if name in state or name in roles.proxies or name == roles.reward:
            raise InputError(f"Column {name!r} is the action, so it cannot be state, proxy or reward too.")
    for name in roles.proxies:
        if name in state or name in following or name == roles.reward:
            raise InputError(
                f"Proxy {name!r} is also in the state or the reward. A proxy must be in neither."
            )
    for name in roles.record_derived:
        if name not in state and not (roles.previous_action and name == PREVIOUS_ACTION):
            raise InputError(
                f"record_derived names {name!r}, which is not in the state. {suggest(name, state)}"
            )
    if not isinstance(roles.previous_action, bool | np.bool_):
        raise InputError(
            f"previous_action is {roles.previous_action!r}, but should be true or false. "
            "A column that holds the previous action belongs in the state and in record_derived."
        )
    if roles.previous_action and PREVIOUS_ACTION in state:
        raise InputError(
            "The state has a column 'previous_action' already. Rename it, or do not add another."
        )


def _check_lags(roles: Roles) -> None:
    if not isinstance(roles.lags, Mapping):
        raise InputError(f"lags is {roles.lags!r}. Give a number of steps by column, such as {{'sbp': 2}}.")
    for name, count in roles.lags.items():
        if name not in roles.state:
            raise InputError(
                f"lags names {name!r}, which is not in the state. {suggest(str(name), roles.state)}"
            )
        most = MAX_STATE_COLUMNS - len(roles.state)
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or not 0 <= count <= most:
            raise InputError(
                f"lags has {count!r} for {name!r}. Give a whole number of steps, up to {most:,}."
            )
    if roles.lags and roles.time is None and roles.period is None:
        raise InputError("With one decision each there are no earlier values. Leave out lags, or name time.")
    if taken := [name for name in lag_names(roles.lags) if name in roles.state]:
        raise InputError(f"The state has a column {taken[0]!r} already. Rename it, or leave out those lags.")


def _check_parts(roles: Roles) -> None:
    state = {"in the state": roles.state}
    following = {"in the next state": [name for name in roles.next_state if name not in roles.state]}
    later = {
        "the action": as_names(roles.action),
        "the validated action": as_names(roles.validated_action),
        "the reward": as_names(roles.reward),
        "a proxy": roles.proxies,
    }
    _refuse_other_parts(as_names(roles.second_record), "the second record", later | following | state)
    later["the second record"] = as_names(roles.second_record)
    _refuse_other_parts(propensity_columns(roles.propensity), "the propensity", later | following)
    _refuse_other_parts(as_names(roles.outcome), "the outcome", later | state)
    _refuse_other_parts(as_names(roles.follow_up_end), "the end of follow-up", later | state)
    _refuse_other_parts(as_names(roles.status), "the status", later | state)
    _refuse_other_parts(as_names(roles.weight), "the sampling weight", later)
    _refuse_other_parts(roles.cluster, "the cluster", later)
    if roles.period is not None:
        _refuse_other_parts(as_names(roles.terminal), "how follow-up ended", state)


def _refuse_other_parts(names: Sequence[str], part: str, others: Mapping[str, Sequence[str]]) -> None:
    """``others`` has the columns of each part that excludes this one."""
    for name in names:
        for other, columns in others.items():
            if name in columns:
                raise InputError(f"Column {name!r} is {part}, so it cannot be {other} too. Keep one use.")


def _check_timing(roles: Roles) -> None:
    if roles.time_origin not in (None, "entry", "common"):
        raise InputError(f"time_origin is {roles.time_origin!r}, but should be 'entry' or 'common'.")
    if roles.time_origin == "common" and (roles.time is None or roles.episode):
        raise InputError("A common time_origin needs a time column, and one episode per subject.")
    if roles.time is not None and roles.subject is None:
        raise InputError(
            "subject may be left out only with one decision per row. Name it, or leave out time."
        )
    if roles.time is None and roles.period is None and (roles.terminal or roles.next_state):
        raise InputError(
            "Without a time, each row is one decision and nothing follows it. Leave out terminal and "
            "next_state, or name the time column, or give follow_up_end and period."
        )


def _check_periods(roles: Roles, period: float) -> None:
    if isinstance(period, bool) or not is_number(period) or not 0 < period < np.inf:
        raise InputError(
            f"period is {period!r}. Give a positive number, in the units of the time (days, for dates)."
        )
    if roles.next_state or (roles.max_gap is not None and not roles.follow_up_end):
        raise InputError(
            "With a period, the next state is what is known at the next period's start, and only spells have "
            "gaps. Leave out next_state and max_gap."
        )
    if roles.terminal and roles.status:
        raise InputError("terminal and status both say how follow-up ended. Keep one.")
    if not roles.follow_up_end and (roles.terminal or roles.status or not roles.time):
        raise InputError(
            "With a period, the time at which follow-up ended is needed. Name its column as follow_up_end; "
            "if it ended at the last row, name the time column."
        )
    if not roles.previous_action and (roles.propensity is not None or not roles.time):
        raise InputError(
            "With a period, the action is carried into periods in which nobody chose it anew. "
            "Set previous_action, so that the state says so."
        )
