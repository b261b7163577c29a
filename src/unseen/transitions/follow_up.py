"""For how long each episode was followed, from the columns in which survival tables say it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions.columns import Cells, in_days
from unseen.transitions.endings import AFTER_THE_END, Endings, read_endings, require_meanings
from unseen.transitions.episodes import earliest_rows, last_given
from unseen.transitions.late_ends import refuse_late_ends
from unseen.transitions.roles import Roles
from unseen.transitions.rounding import WHOLE, in_periods, on_a_grid, rounding_error

AFTER_A_GAP = "spell after a gap, at which follow-up is censored"
MOST_LATE = 0.5
"""Visits may go on after an event. If more than this share of the repeat visits do, the clocks differ."""
LEAST_GAP = 0.01
"""Of a period. Less is the minute between 23:59 and midnight."""
SAME_CLOCK = "Give it on the same clock as the time, and in the same units."


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Times are in periods since the episode's first visit."""

    visit_at: Floats
    end_at: Floats
    """Per episode."""
    endings: Endings
    unused: dict[str, Flags]
    """By reason, the visits that lie beyond the end."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Lengths:
    """Per episode, in the table's units."""

    lengths: Floats
    endings: Endings
    has_gap: Flags
    error: float
    """Of rounding."""
    are_spells: bool = False
    notes: tuple[str, ...] = ()


def read_follow_up(visits: Cells, opens: Flags, times: Floats, roles: Roles) -> FollowUp:
    assert roles.period is not None
    period, owner, name = float(roles.period), np.cumsum(opens) - 1, roles.follow_up_end
    elapsed, endings = times - times[opens][owner], read_endings(visits, opens, roles)
    is_dated = bool(visits.time and visits.clock(visits.time).dtype.kind == "M")
    error = rounding_error(written := elapsed if is_dated else times)
    found = _Lengths(elapsed[endings.row], endings, np.zeros_like(endings.ended), error)
    if name:
        found = _read_lengths(visits, opens, written, endings, is_dated, roles)

    is_followed = np.arange(len(opens)) <= found.endings.row[owner]
    visit_at, end_at = in_periods(elapsed, period, error), in_periods(found.lengths, period, found.error)
    is_late = is_followed & (visit_at > end_at[owner]) & (elapsed > found.lengths[owner])
    if name:
        visits.refuse(name, opens & is_late, f"follow-up ends before the first visit. {SAME_CLOCK}")
        if is_late.sum() > MOST_LATE * (is_followed & ~opens).sum():
            visits.refuse(name, is_late, f"most repeat visits come after the end of follow-up. {SAME_CLOCK}")
        refuse_late_ends(visits, opens, elapsed * (is_followed & ~is_late), found.lengths, is_dated, roles)
    require_meanings(visits, endings, roles)

    used, after_gap = is_followed & ~is_late, ~is_followed & found.has_gap[owner]
    visit_at[used], end_at = on_a_grid(visit_at[used], end_at, opens[used], found.are_spells)
    unused = {AFTER_THE_END: ~used & ~after_gap, AFTER_A_GAP: after_gap}
    return FollowUp(visit_at, np.maximum(end_at, 0), found.endings, unused, found.notes)


def _read_lengths(
    visits: Cells, opens: Flags, written: Floats, endings: Endings, is_dated: bool, roles: Roles
) -> _Lengths:
    """The end is on every row or on some. In a (start, stop] table each row has its own."""
    assert roles.period and roles.follow_up_end
    name, owner, notes = roles.follow_up_end, np.cumsum(opens) - 1, []
    elapsed, stops = written - written[opens][owner], _since_first_visit(visits, name, opens)
    next_visit = np.where(np.append(opens[1:], True), np.nan, np.roll(elapsed, -1))
    given = last_given(visits, name, opens, "every episode needs the end of its follow-up. Fill it in.")
    is_spell = _spells(elapsed, stops, stops[given][owner], next_visit, roles)
    if _count_both_days(stops[is_spell], next_visit[is_spell]):
        stops = stops + 1
        notes.append("Each spell starts the day after the one before stops, so both days are counted.")

    are_numbers = not is_dated and visits.raw(name).dtype.kind != "m"
    error = rounding_error(np.append(written, visits.numbers(name) if are_numbers else stops))
    has_whole_days = is_dated and _has_time_of_day(visits, visits.time) and _holds_whole_days(visits, name)
    slack = max(LEAST_GAP * roles.period, 1.5 * error * (error != WHOLE), has_whole_days)
    gap = earliest_rows(is_spell & (next_visit - stops > max(slack, roles.max_gap or 0)), opens)
    if (has_gap := (gap >= 0) & (gap < endings.row)).any():  # nobody saw that time, so it is not survived
        row = np.where(has_gap, gap, endings.row)
        endings = replace(endings, ended=endings.ended & ~has_gap, event=endings.event & ~has_gap, row=row)
        notes.append("Follow-up is censored at the first gap between an episode's spells.")

    lengths = np.where(np.isnan(stops[endings.row]), stops[given], stops[endings.row])
    _refuse_two_ends(visits, opens, endings.row, stops, lengths, next_visit + slack, roles)
    if has_whole_days:
        lengths = _after_that_days_visits(lengths, elapsed, owner)
    return _Lengths(lengths, endings, has_gap, error, bool(is_spell.any()), tuple(notes))


def _since_first_visit(cells: Cells, name: str, first: Flags) -> Floats:
    """Per row, the time from its episode's first visit to its value of ``name``, or NaN."""
    rows = cells.raw(name).notna().to_numpy()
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
    # Beside dates, a number or a duration counts from the first visit already.
    stops = np.full(len(first), np.nan)
    stops[rows] = in_days(end) if start is None or start_kind == "M" else in_days(end) - in_days(start)
    return stops


def _spells(elapsed: Floats, stops: Floats, final: Floats, next_visit: Floats, roles: Roles) -> Flags:
    """In a (start, stop] table, the rows that another follows. A stop that only repeats the visit is none."""
    has_own = ~np.isnan(stops + next_visit) & ~np.isclose(stops, final, rtol=1e-9)
    if (stops > elapsed)[has_own].sum() > has_own.sum() / 2:
        return np.asarray(has_own)
    if roles.max_gap is not None:
        raise InputError(
            "With a period, max_gap is the longest gap between (start, stop] spells that is still follow-up, "
            "and this table has no such spells. Leave it out."
        )
    return np.zeros(len(stops), dtype=bool)


def _count_both_days(stops: Floats, starts: Floats) -> bool:
    """As in days 1 to 30, and then 31 to 60."""
    gaps = starts - stops
    return bool((gaps >= 1).all() and (stops % 1 == 0).all() and (gaps == 1).sum() > len(gaps) / 2)


def _refuse_two_ends(
    visits: Cells, opens: Flags, closing: Ints, stops: Floats, lengths: Floats, latest: Floats, roles: Roles
) -> None:
    """A row's end is the episode's, or it is no later than the ``latest`` time, that of the next visit."""
    assert roles.follow_up_end
    owner, rows, overruns = np.cumsum(opens) - 1, np.arange(len(opens)), stops > latest
    visits.refuse(
        roles.follow_up_end,
        (rows < closing[owner]) & overruns & ~np.isclose(stops, lengths[owner]),
        "another row of the episode has a different end of follow-up. Give one, on the clock of the visits.",
    )
    visits.refuse(
        roles.status or roles.terminal or roles.follow_up_end,
        (rows == closing[owner]) & (lengths[owner] > latest),
        f"the episode has ended by this visit, but {roles.follow_up_end!r} goes on beyond the next one. "
        "Give the time of the event as follow_up_end, or name the time column if that is it.",
    )


def _has_time_of_day(cells: Cells, name: str | None) -> bool:
    clock = cells.clock(str(name))
    return bool((clock != clock.dt.normalize()).any())


def _holds_whole_days(cells: Cells, name: str) -> bool:
    cells = replace(cells, order=cells.order[cells.raw(name).notna().to_numpy()])
    ends = cells.clock(name)
    return not (_has_time_of_day(cells, name) if ends.dtype.kind == "M" else (in_days(ends) % 1).any())


def _after_that_days_visits(lengths: Floats, elapsed: Floats, owner: Ints) -> Floats:
    """An end that has only a date goes halfway between that day's last visit and midnight."""
    that_day = (elapsed > lengths[owner]) & (elapsed < lengths[owner] + 1)
    latest = lengths.copy()
    np.maximum.at(latest, owner[that_day], elapsed[that_day])
    return np.where(latest > lengths, (latest + lengths + 1) / 2, lengths)
