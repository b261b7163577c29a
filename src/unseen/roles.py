"""Refuse a column that is given two parts which it cannot both play."""

from collections.abc import Mapping, Sequence

from unseen.columns import MAX_STATE_COLUMNS, as_names
from unseen.errors import InputError, suggest


def check_roles(
    state: list[str],
    following: list[str],
    proxies: list[str],
    derived: list[str],
    action: str | Sequence[str],
    reward: str | None,
) -> None:
    if not 1 <= len(state) <= MAX_STATE_COLUMNS or len(set(state)) < len(state):
        raise InputError(f"The state must name between 1 and {MAX_STATE_COLUMNS:,} columns, each once.")
    if following and len(following) != len(state):
        raise InputError("next_state must name one column for each state column, in the same order.")
    for name in as_names(action):
        if name in state or name in proxies or name == reward:
            raise InputError(f"Column {name!r} is the action, so it cannot be state, proxy or reward too.")
    for name in proxies:
        if name in state or name in following or name == reward:
            raise InputError(
                f"Proxy {name!r} is also in the state or the reward. A proxy must be in neither."
            )
    for name in derived:
        if name not in state:
            raise InputError(
                f"record_derived names {name!r}, which is not in the state. {suggest(name, state)}"
            )


def refuse_other_parts(names: Sequence[str], part: str, others: Mapping[str, Sequence[str]]) -> None:
    """``others`` has the columns of each part that excludes this one."""
    for name in names:
        for other, columns in others.items():
            if name in columns:
                raise InputError(f"Column {name!r} is {part}, so it cannot be {other} too. Keep one use.")


def check_timing(
    subject: str | None, time: str | None, terminal: str | None, following: list[str], adds_twice: bool
) -> None:
    """``adds_twice`` says that the previous action is asked for, and that the state has one already."""
    if time is not None and subject is None:
        raise InputError(
            "subject may be left out only with one decision per row. Name it, or leave out time."
        )
    if time is None and (terminal or following):
        raise InputError(
            "Without a time, each row is one decision and nothing follows it. "
            "Leave out terminal and next_state, or name the time column."
        )
    if adds_twice:
        raise InputError(
            "The state has a column 'previous_action' already. Rename it, or do not add another."
        )
