"""Put uneven visits on a regular grid, counted from each episode's first visit.

A period starts with what was last known at or before its start, so nothing later enters its state. An end
belongs to the period that it falls in or closes, whether or not a visit was made there.
"""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions.columns import COMPACT_DAY, Cells, as_names
from unseen.transitions.endings import Endings
from unseen.transitions.episodes import Steps, final_values, latest_rows, terminal_rewards
from unseen.transitions.follow_up import read_follow_up
from unseen.transitions.roles import Roles
from unseen.transitions.rounding import DIGITS

PASSED_OVER = "visit that is not the latest at any period's start"
STALE, CHANGES = "periods that start with no new visit", "changes of action within a period"
PARTLY_SEEN, COUNTED = "episodes censored within a period", "of them counted as surviving it"
IN_A_STUB = "ends in a last period that is left out"
NOTES = {
    STALE: "A period that starts with no new visit has the state and the action of the last one.",
    PARTLY_SEEN: "Those who are censored within a period count for the share of it that they were seen.",
    IN_A_STUB: "Nobody was followed for half of the last period. It is left out, with its ends.",
    CHANGES: "A change of action within a period counts from the next period's start, if it lasts until "
    "then. A shorter period follows the record more closely.",
}
"""For what occurs in the tally."""
MOST_PERIODS, MOST_ROWS = 10_000, 50_000_000
"""In one episode, and in all. Beyond either, the period is most likely in the wrong units."""
LEAST_SEEN = 0.5
"""The share of the very last period that somebody must be followed for. Less would be an extrapolation."""


def steps_of_periods(visits: Cells, opens: Flags, times: Floats, roles: Roles) -> Steps:
    """A step for each period. ``opens`` flags each episode's first visit."""
    assert roles.period is not None
    period, owner = float(roles.period), np.cumsum(opens) - 1
    _refuse_dates_as_numbers(visits, times)
    follow_up = read_follow_up(visits, opens, times, roles)
    visit_at, end_at, endings = follow_up.visit_at, follow_up.end_at, follow_up.endings
    final = np.where(endings.ended, np.maximum(np.ceil(end_at) - 1, 0), np.floor(end_at))
    _refuse_too_many(final + 1, period)

    sizes = final.astype(np.intp) + 1
    episode, start = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    number, last = np.arange(len(episode)) - start[episode], start + sizes - 1
    # Each visit is known from the first start at or after it, and the latest one that is known holds.
    known_from, is_late = np.ceil(visit_at), np.any(list(follow_up.unused.values()), axis=0)
    in_time = np.flatnonzero((known_from <= final[owner]) & ~is_late)
    source = np.zeros(len(episode), dtype=np.intp)
    np.maximum.at(source, start[owner[in_time]] + known_from[in_time].astype(np.intp), in_time)
    source = np.maximum.accumulate(source)
    fresh = np.append(True, np.diff(source) != 0)

    # Without a column for the end, the last visit closes an episode as the last row of any table does.
    seen = end_at - final if roles.follow_up_end else np.ones(len(sizes))
    never_begun = _never_begun(final, seen, endings.ended)
    arm = _action_keys(visits, roles)[source[last]]
    seen_out = ~never_begun & (endings.ended | _count_as_survived(final, arm, seen * ~endings.ended))
    ends, decided = np.zeros(len(episode), dtype=bool), np.ones(len(episode), dtype=bool)
    ends[last], decided[last] = endings.ended & seen_out, ~never_begun

    rewards: Floats | None = None
    if (at_end := _rewards_at_the_end(visits, opens, endings, roles)) is not None:
        rewards = np.zeros(len(episode))
        rewards[last] = at_end
    elif roles.reward:
        inside = np.flatnonzero((visit_at != known_from) & (visit_at < final[owner] + seen[owner]) & ~is_late)
        reach = np.ones(len(episode))
        reach[last] = np.where(seen > 0, seen, 1)
        values = visits.numbers(roles.reward)
        rewards = _time_average(values[source], values[inside], start[owner[inside]], visit_at[inside], reach)
    if rewards is not None:
        rewards[last[~seen_out]] = np.nan
    is_end = np.isin(np.arange(len(opens)), endings.row[endings.ended])
    end_rewards = terminal_rewards(visits, roles.terminal_reward, is_end)[endings.row]

    for reason, rows in follow_up.unused.items():
        if rows.any():
            warnings.warn(f"{rows.sum():,} row(s) are left out: {reason}.", stacklevel=4)
    if isinstance(roles.action, str) and not (fresh.all() or roles.previous_action or roles.record_derived):
        warnings.warn(
            "A period without a new visit keeps the action, and would be taken for a fresh choice. "
            "Set previous_action.",
            stacklevel=4,
        )
    unused = {reason: int(rows.sum()) for reason, rows in follow_up.unused.items()}
    partial = ~endings.ended & (seen > 0) & (seen < 1)
    found = {
        STALE: (~fresh).sum() * bool(roles.time),
        PARTLY_SEEN: partial.sum(),
        COUNTED: (partial & seen_out).sum(),
        IN_A_STUB: (endings.ended & ~seen_out).sum(),
        CHANGES: _changes_within_periods(visits, roles, ~opens & ~is_late & (visit_at != known_from)),
    }
    tally = (
        {"periods": len(episode)} | endings.tally(roles.status) | {what: int(found[what]) for what in found}
    )
    return Steps(
        _carried(visits, opens, source, fresh, decided, roles),
        first=number == 0,
        number=number,
        gap=np.zeros_like(ends),
        ends=ends,
        rewards=rewards,
        end_rewards=np.where(ends, end_rewards[episode], 0.0),
        fresh=fresh,
        unused=unused | {PASSED_OVER: int((~is_late).sum() - fresh.sum())},
        notes=(*follow_up.notes, *(note for what, note in NOTES.items() if tally[what])),
        tally=tally,
    )


def _refuse_dates_as_numbers(visits: Cells, times: Floats) -> None:
    """They sort as dates do, which is enough for other tables. Their differences are not days."""
    if visits.time and all(re.fullmatch(COMPACT_DAY, f"{time:.0f}") for time in times):
        problem = "it is a date written as a number. Convert it, as with pd.to_datetime(column.astype(str))."
        visits.refuse(visits.time, np.ones(len(times), dtype=bool), problem)


def _refuse_too_many(sizes: Floats, period: float) -> None:
    if sizes.max() > MOST_PERIODS or sizes.sum() > MOST_ROWS:
        raise InputError(
            f"A period of {period:g} gives {sizes.sum():,.0f} steps, {sizes.max():,.0f} of them in one "
            f"episode; the limits are {MOST_ROWS:,} and {MOST_PERIODS:,}. Give a longer period, in the units "
            "of the time (days, for dates), and check the end of follow-up."
        )


def _never_begun(final: Floats, seen: Floats, ended: Flags) -> Flags:
    """Per episode, whether its last period only carries a state: censoring came at its very start, or the
    whole study stopped so early in it that it would hold ends and next to no survivors."""
    latest = final == final.max()
    is_stub = final.max() > 0 and not ended[latest].all() and seen[latest].max() < LEAST_SEEN
    return np.asarray((latest & is_stub) | (~ended & (seen == 0) & (final > 0)))


def _count_as_survived(final: Floats, arm: Ints, seen: Floats) -> Flags:
    """Which of the episodes that are censored part of the way through a period count as having survived it.

    Every end in a period counts, so leaving out all of these would overstate its risk, and keeping all would
    understate it. As in an actuarial life table with exact exposure, they count for the share that was
    ``seen``: of ten who were seen for 0.3 of it, three. Within a period and an action, the shares are added
    up in order of size, and an episode is taken whenever the rounded sum goes up.
    """
    order = np.lexsort((seen, arm, final))
    total = pd.Series(seen[order]).groupby([final[order], arm[order]]).cumsum().to_numpy()
    after, before = (
        np.floor(np.round(running, DIGITS - 3) + 0.5) for running in (total, total - seen[order])
    )
    return np.asarray((after > before)[np.argsort(order)])


def _rewards_at_the_end(visits: Cells, opens: Flags, endings: Endings, roles: Roles) -> Floats | None:
    """Per episode, the reward of its last period, if the reward marks an end and is no measurement."""
    if not roles.reward:
        return endings.event * 1.0 if roles.status and not roles.outcome else None
    owner, closes = np.cumsum(opens) - 1, np.isin(np.arange(len(opens)), endings.row)
    given = np.where(np.arange(len(opens)) > endings.row[owner], np.nan, visits.numbers(roles.reward))
    values = np.nan_to_num(given)
    at_end = np.nan_to_num(final_values(given, opens)[0])
    if not ((values == 0) | (values == at_end[owner])).all():
        return None
    if roles.reward == roles.terminal or not at_end[~endings.ended].any():
        return np.asarray(at_end * endings.ended)
    # An event that can recur is flagged at some visits and not at later ones, and has returned above.
    if roles.follow_up_end and set(np.unique(values)) == {0, 1}:
        visits.refuse(
            roles.reward,
            closes & (values == 1) & ~endings.ended[owner],
            "the reward marks an event at the end of follow-up, but the episode does not end there. "
            "Name the same column as terminal.",
        )
    return None


def _time_average(at_start: Floats, later: Floats, origin: Ints, at: Floats, reach: Floats) -> Floats:
    """Per period, the mean over time of a level that holds from each visit until the next.

    The ``later`` visits lie inside a period, ``at`` so many periods after that numbered ``origin``. A period
    is seen as far as its ``reach``. No period lacks a reward merely for want of a visit: those that end early
    would lack it most often, and their ends would be lost with it.
    """
    period = np.append(np.arange(len(at_start)), origin + at.astype(np.intp))
    order = np.argsort(period, kind="stable")
    period, values = period[order], np.append(at_start, later)[order]
    begins = np.append(np.zeros(len(at_start)), at % 1)[order]
    stops = np.where(np.append(np.diff(period) == 0, False), np.roll(begins, -1), reach[period])
    lasts = (stops - begins) * ~np.isnan(values)
    total = np.bincount(period, lasts)
    shares = lasts / np.where(total > 0, total, np.nan)[period]
    return np.asarray(np.bincount(period, np.nan_to_num(values) * shares), dtype=float)


def _carried(visits: Cells, opens: Flags, source: Ints, fresh: Flags, decided: Flags, roles: Roles) -> Cells:
    """The cells of each period: those of its ``source`` visit, with these exceptions."""
    actions = (*as_names(roles.action), *as_names(roles.validated_action))
    rows = {name: np.where(decided, source, -1) for name in actions}
    # A further view of one visit's record is one piece of evidence, however long that record is carried.
    for name in (*roles.proxies, *as_names(roles.second_record)):
        rows[name] = np.where(fresh & decided, source, -1)
    # A visit at which something was not measured does not erase what was known of it.
    for name in roles.state:
        if not (present := visits.raw(name).notna().to_numpy()).all():
            rows[name] = latest_rows(present, opens)[source]
    own_orders = {name: np.where(at < 0, -1, visits.order[at]) for name, at in rows.items()}
    return replace(visits, order=visits.order[source], own_orders=own_orders)


def _action_keys(visits: Cells, roles: Roles) -> Ints:
    """Per visit, a number that tells its discrete action from the others; -1 if it has none."""
    if not isinstance(roles.action, str):
        return np.full(len(visits.order), -1)
    return np.asarray(pd.factorize(visits.raw(roles.action))[0])


def _changes_within_periods(visits: Cells, roles: Roles, between_starts: Flags) -> int:
    keys = _action_keys(visits, roles)
    before = np.roll(keys, 1)
    return int((between_starts & (keys != before) & (keys >= 0) & (before >= 0)).sum())
