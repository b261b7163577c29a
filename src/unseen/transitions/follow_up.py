"""When and how each episode's follow-up ended, from the columns in which survival tables say it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, suggest
from unseen.transitions.action_labels import find_typo, is_number
from unseen.transitions.columns import Cells, in_days
from unseen.transitions.episodes import latest_rows
from unseen.transitions.roles import Roles

MOST_LATE = 0.5
"""Visits may go on after an event. If more than this share of the repeat visits do, the clocks differ."""
MOST_CODES = 12
"""A status with more values than this is some other column."""


@dataclass(frozen=True, eq=False)
class Endings:
    ended: Flags
    """Per episode, whether it truly ended. Otherwise it was censored."""
    event: Flags
    """Per episode, whether the end was the event of interest, and not a competing one."""
    notes: tuple[str, ...] = ()


def follow_up_lengths(cells: Cells, first: Flags, elapsed: Floats, name: str) -> Floats:
    """Per episode, the time from its first visit to the end in ``name``. ``elapsed`` is that to each visit.

    The end is on every row or on some. In a (start, stop] table each row has its own, and the last counts.
    """
    episode, present = np.cumsum(first) - 1, cells.raw(name).notna().to_numpy()
    given = _last_given(cells, name, first, "every episode needs the end of its follow-up. Fill it in.")
    ends = np.full(len(first), np.nan)
    ends[present] = _since_first_visit(cells, name, first, present)
    lengths = ends[given]
    next_visit = np.where(np.append(first[1:], True), -np.inf, np.roll(elapsed, -1))
    cells.refuse(
        name,
        present & ~np.isclose(ends, lengths[episode]) & (ends > next_visit) & ~np.isclose(ends, next_visit),
        "another row of the episode has a different end of follow-up. Give one, on the clock of the visits.",
    )
    clock = "Give it on the same clock as the time, and in the same units."
    cells.refuse(name, first & (lengths[episode] < 0), f"follow-up ends before the first visit. {clock}")
    late = (elapsed > lengths[episode]) & ~np.isclose(elapsed, lengths[episode])
    if late.sum() > MOST_LATE * (~first).sum():
        cells.refuse(name, late, f"most repeat visits come after the end of follow-up. {clock}")
    return lengths


def _since_first_visit(cells: Cells, name: str, first: Flags, rows: Flags) -> Floats:
    end = replace(cells, order=cells.order[rows]).clock(name)
    opening = np.flatnonzero(first)[np.cumsum(first) - 1][rows]
    start = replace(cells, order=cells.order[opening]).clock(cells.time) if cells.time else None
    start_kind, end_kind = "" if start is None else start.dtype.kind, end.dtype.kind
    if (end_kind == "M" and start_kind != "M") or (end_kind == "m" and start_kind == "f"):
        raise InputError(
            f"The end of follow-up, {name!r}, holds dates or durations, and the time does not. Give both as "
            "dates or both as numbers. With one row per subject, name the date of entry as the time."
        )
    if start is not None and start_kind == end_kind == "M":
        end = pd.to_datetime(end, utc=True) - pd.to_datetime(start, utc=True)
    length = in_days(end)
    # Beside dates, a number or a duration counts from the first visit already.
    return length if start is None or start_kind == "M" else length - in_days(start)


def read_endings(cells: Cells, first: Flags, roles: Roles) -> Endings:
    """From a flag or a status, which may stand on every row or only on the last."""
    if not (name := roles.status or roles.terminal):
        return Endings(*np.zeros((2, first.sum()), dtype=bool))
    given = _last_given(cells, name, first, "it is not known how the episode's follow-up ended. Fill it in.")
    codes = cells.raw(name)
    kinds, distinct = pd.factorize(codes)
    if roles.terminal:
        event = ended = cells.flags(name, may_be_empty=kinds < 0)
    else:
        found = distinct.tolist()
        events = _event_codes(name, found, roles)
        if (typo := find_typo(codes)) and len({*typo} & {*events, *roles.competing}) == 1:
            problem = (
                f"it looks like {typo[1]!r} mistyped. Correct it, or list both in `event` or `competing`."
            )
            cells.refuse(name, codes.isin(typo[:1]).to_numpy(), problem)
        event = np.isin(kinds, [found.index(code) for code in events])
        ended = event | np.isin(kinds, [found.index(code) for code in roles.competing])
    cells.refuse(
        name,
        ended & (kinds != kinds[given][np.cumsum(first) - 1]),
        "it ends the episode, and a later row says otherwise. Correct one, or name an episode column.",
    )
    notes = (_count_codes(name, codes.iloc[given], event[given], ended[given]),) if roles.status else ()
    return Endings(ended[given], event[given], notes)


def _event_codes(name: str, found: list[Any], roles: Roles) -> list[Any]:
    if len(found) > MOST_CODES:
        raise InputError(
            f"The status, {name!r}, has {len(found):,} values. Name the column that says how follow-up ended."
        )
    if not roles.event and not set(found) <= {0, 1}:
        raise InputError(
            f"The status, {name!r}, holds {', '.join(sorted(map(_spelt, found)))}. "
            "Say which of these is the event, as `event`."
        )
    events = roles.event or [1]
    for code in (*events, *roles.competing):
        if code not in found:
            raise InputError(f"The status, {name!r}, never holds {code!r}. {suggest(code, found)}")
        if code in events and code in roles.competing:
            raise InputError(f"{code!r} is both the event and a competing one. Keep it in one.")
    return events


def _count_codes(name: str, codes: "pd.Series[Any]", event: Flags, ended: Flags) -> str:
    meanings = np.select([event, ended], ["the event", "a competing event"], "censored")
    counts = pd.DataFrame({"code": list(map(_spelt, codes)), "meaning": meanings}).groupby(
        ["code", "meaning"]
    )
    parts = (f"{code} in {len(rows):,} episodes ({meaning})" for (code, meaning), rows in counts)
    return f"Follow-up ends with {name} {', '.join(parts)}."


def _spelt(code: Any) -> str:
    return f"{float(code):g}" if is_number(code) else str(code)


def _last_given(cells: Cells, name: str, first: Flags, problem: str) -> Ints:
    """Per episode, the last row that has a value."""
    last = np.append(first[1:], True)
    latest = latest_rows(cells.raw(name).notna().to_numpy(), first)
    cells.refuse(name, last & (latest < 0), problem)
    return np.asarray(latest[last])
