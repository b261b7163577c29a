"""How each episode ended: from a flag or a status, on every row, on the last, or from the event onwards."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, suggest
from unseen.transitions.action_labels import find_typo, is_number
from unseen.transitions.columns import Cells
from unseen.transitions.episodes import MOST_SLIPS, earliest_rows, latest_rows
from unseen.transitions.roles import Roles

AFTER_THE_END = "visit after the end of follow-up"
MOST_CODES = 12
"""A status with more values than this is some other column."""
NO_END = frozenset({"0", "false", "alive", "censored"})
"""Statuses that say for themselves that they are censoring."""
ONE_MAY_BE_CENSORING = re.compile(
    r"cnsr|cens|alive|living|surviv(ed|or|al$)|lost|ltfu|drop.?out", re.IGNORECASE
)
"""Names of a 0/1 status whose 1 is not plainly the event. CDISC's CNSR is 0 for it."""
UNKNOWN = "it is not known how the episode's follow-up ended. Fill it in."


@dataclass(frozen=True, eq=False)
class Endings:
    """Per episode."""

    ended: Flags
    """Whether it truly ended. Otherwise it was censored."""
    event: Flags
    """Whether the end was the event of interest, and not a competing one."""
    row: Ints
    """The row that it ends in. Any later ones only repeat that it has ended."""
    is_open: Flags
    """Whether that row's flag is empty, so that its step was not seen out."""
    statuses: "pd.Series[Any] | None" = None

    def tally(self, name: str | None) -> dict[str, int]:
        if self.statuses is None:
            return {}
        meanings = np.select([self.event, self.ended], ["the event", "a competing event"], "censored")
        counts = self.statuses.groupby([self.statuses.map(_spelt).to_numpy(), meanings]).size()
        return {f"episodes whose {name} is {key[0]} ({key[1]})": int(counts[key]) for key in counts.index}


def episodes_with(status: str, tally: dict[str, int]) -> int:
    return sum(count for what, count in tally.items() if f" is {status} (".casefold() in what.casefold())


def read_endings(cells: Cells, first: Flags, roles: Roles) -> Endings:
    """For a table with a ``period``."""
    last, nobody = np.append(first[1:], True), np.zeros(first.sum(), dtype=bool)
    if not (name := roles.status or roles.terminal):
        return Endings(nobody, nobody, np.flatnonzero(last), nobody)
    codes, owner = cells.raw(name), np.cumsum(first) - 1
    kinds, distinct = pd.factorize(codes)
    if roles.terminal:
        event = ended = cells.flags(name, may_be_empty=kinds < 0)
    else:
        events = _event_codes(cells, name, distinct.tolist(), roles)
        event, ended = (codes.isin(own).to_numpy() for own in (events, [*events, *roles.competing]))
    given, end = latest_rows(kinds >= 0, first)[last], earliest_rows(ended, first)
    _refuse_return(cells, name, ended & (kinds != kinds[given][owner]))
    rows, is_open = np.flatnonzero(last), given < 0
    if turns := _turns(ended, (kinds >= 0) & ~ended, first):
        is_open = (end < 0) & (given != rows)
        rows = np.select([end >= 0, is_open], [end, np.maximum(given + 1, np.flatnonzero(first))], rows)
    if roles.status or not turns:
        cells.refuse(name, last & is_open[owner], UNKNOWN)
    statuses = codes.iloc[given] if roles.status else None
    return Endings(end >= 0, (end >= 0) & event[end], rows, is_open, statuses)


def _turns(ended: Flags, running: Flags, first: Flags) -> bool:
    """Whether each row has the status of its own time. Otherwise every row has the final one."""
    last = np.append(first[1:], True)
    ends, runs = earliest_rows(ended, first), earliest_rows(running, first)
    telling = (ends >= 0) & ~last[first]
    return bool((telling & (runs >= 0)).sum() > MOST_SLIPS * telling.sum())


def _refuse_return(cells: Cells, name: str, bad: Flags) -> None:
    problem = "it ends the episode, and a later row says otherwise. Correct one, or name an episode column."
    cells.refuse(name, bad, problem)


def rows_after_the_end(cells: Cells, first: Flags, roles: Roles) -> Flags:
    """Without a ``period``: the rows after a flag that stays 1, or that stays empty with its reward."""
    if not (name := roles.terminal):
        return np.zeros_like(first)
    values, owner, last = cells.numbers(name), np.cumsum(first) - 1, np.append(first[1:], True)
    rows, ends = np.arange(len(first)), earliest_rows(values == 1, first)[owner]
    after = (ends >= 0) & (rows > ends)
    if after.any():
        _refuse_return(cells, name, (np.bincount(owner, after & (values == 0))[owner] > 0) & (rows == ends))
        if not _turns(values == 1, values == 0, first):
            problem = (
                "it says on every row how follow-up ended, and not when. Flag only the row of the end, or "
                "name the time of the end as follow_up_end, with a period."
            )
            cells.refuse(name, (values == 1) & ~last, problem)
    is_seen = ~np.isnan(values) | (~np.isnan(cells.numbers(roles.reward)) if roles.reward else True)
    return np.asarray(after | (~first & (rows > latest_rows(is_seen, first)[last][owner] + 1)))


def is_event_flag(rewards: Floats, ends: Flags) -> bool:
    """Whether the reward is 1 at some true ends, and otherwise 0 or empty."""
    is_one = rewards == 1
    return bool(is_one.any() and ends[is_one].all() and not np.nan_to_num(rewards[~is_one]).any())


def with_competing_ends(cells: Cells, name: str, rewards: Floats, ends: Flags, last: Flags) -> Floats:
    """Tools for the g-formula leave the event empty where something else ended follow-up. That is a 0.

    Where other ends do have their 0, an empty cell is an end whose cause is missing, and stays so.
    """
    empty = np.isnan(rewards)
    if not is_event_flag(rewards, ends) or (rewards[ends] == 0).any():
        return rewards
    if (empty & ~last).any():
        problem = "the episode ends there, by the event or by something else. Write 1 or 0."
        cells.refuse(name, empty & ends, problem)
    return np.where(empty & ends, 0.0, rewards)


def _event_codes(cells: Cells, name: str, found: list[Any], roles: Roles) -> list[Any]:
    if len(found) > MOST_CODES:
        raise InputError(
            f"The status, {name!r}, has {len(found):,} values. Name the column that says how follow-up ended."
        )
    others = [*roles.competing, *roles.censored]
    events = roles.event or _plain_event(name, found, roles)
    for code in (listed := [*events, *others]):
        if code not in found:
            raise InputError(f"The status, {name!r}, never holds {code!r}. {suggest(code, found)}")
        if code in events and code in others:
            kind = "a competing one" if code in roles.competing else "censoring"
            raise InputError(f"{code!r} is both the event and {kind}. Keep it in one.")
        if code in roles.competing and code in roles.censored:
            raise InputError(f"{code!r} is both a competing event and censoring. Keep it in one.")
    if (typo := find_typo(cells.raw(name))) and len({*typo} & {*listed}) == 1:
        problem = f"it looks like {typo[1]!r} mistyped. Correct it, or list both under their meaning."
        cells.refuse(name, cells.raw(name).isin(typo[:1]).to_numpy(), problem)
    return events


def _plain_event(name: str, found: list[Any], roles: Roles) -> list[Any]:
    left = [code for code in found if code not in (*roles.competing, *roles.censored)]
    if roles.censored and len(left) == 1:
        return left
    if set(found) <= {0, 1} and not ONE_MAY_BE_CENSORING.search(name):
        return [1]
    doubt = " By its name, 1 may mean censored, as it does in CDISC's CNSR." * (set(found) <= {0, 1})
    raise InputError(
        f"The status, {name!r}, holds {_listed(found)}.{doubt} Say which is the event, as `event`."
    )


def require_meanings(cells: Cells, endings: Endings, roles: Roles) -> None:
    """Refuse a status that would be censoring only because nobody said what it is."""
    if not roles.status or endings.statuses is None:
        return
    found = cells.raw(roles.status).dropna().unique().tolist()
    stated = [*roles.event, *roles.competing, *roles.censored, *endings.statuses[endings.event].unique()]
    left = [code for code in found if code not in stated]
    is_the_other = len(left) == 1 and len(found) == 2
    if not is_the_other and (unclear := [code for code in left if _spelt(code).lower() not in NO_END]):
        raise InputError(
            f"The status, {roles.status!r}, also holds {_listed(unclear)}, with no stated meaning. List each "
            "under `event`, under `competing` if it ends an episode without the event, or under `censored`."
        )


def _listed(codes: list[Any]) -> str:
    return ", ".join(sorted(map(_spelt, codes)))


def _spelt(code: Any) -> str:
    return f"{float(code):g}" if is_number(code) else str(code)
