"""Ends of follow-up that are far too late to be real. They would count as time survived."""

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.transitions.columns import Cells
from unseen.transitions.roles import Roles

LEAST_RATIO = 3
"""Weeks, days, months and years differ by more than this factor."""
BEYOND_CHANCE = 3
"""Standard errors of a correlation, each one over the root of the number of episodes."""
LONG_SILENCE = 730
"""Days, or the table's units. Open ends, serial numbers and wrong decades lie further out than this."""


def refuse_late_ends(
    visits: Cells, opens: Flags, elapsed: Floats, lengths: Floats, is_dated: bool, roles: Roles
) -> None:
    """``elapsed`` is by visit and ``lengths`` by episode, both from its first visit."""
    assert roles.follow_up_end and roles.period
    name, owner = roles.follow_up_end, np.cumsum(opens) - 1
    last_seen = np.maximum.reduceat(elapsed, np.flatnonzero(opens))

    def refuse(episodes: Flags, problem: str) -> None:
        rows = np.flatnonzero(visits.raw(name).notna().to_numpy() & episodes[owner])
        telling = rows[np.append(np.diff(owner[rows]) != 0, True)] if len(rows) else rows
        visits.refuse(name, np.isin(np.arange(len(opens)), telling), problem)

    if (longest := roles.longest_follow_up) is not None:
        refuse(lengths > longest, f"it is beyond longest_follow_up, {longest:g}. Correct one of them.")
        return
    if_real = f"If it is real, say so with longest_follow_up: {np.ceil(lengths.max()):.0f}."
    if ratio := _ratio_of_units(last_seen, lengths):
        refuse(
            last_seen > 0,
            f"every follow-up lasts at least {ratio:.1f} times as long as its visits do, so the ends seem to "
            f"be in a smaller unit than the time. Give both in the same unit. {if_real}",
        )
    if silence := _silence(np.append(elapsed, lengths), float(roles.period), is_dated):
        unit = " days" * is_dated
        refuse(
            lengths >= silence[1],
            f"it is far too late: nobody has a visit or an end between {silence[0]:g} and {silence[1]:g}"
            f"{unit} of follow-up. For an open end, such as 2099-12-31, write when the data were cut. "
            f"Convert a spreadsheet's serial numbers to dates, and correct a mistyped year. {if_real}",
        )


def _ratio_of_units(last_seen: Floats, lengths: Floats) -> float | None:
    """If nobody's end comes near their last visit, and yet it is the end that stops their visits.

    Where a registry follows subjects long after the visits, those who die early do end near their last one.
    """
    seen, ends = last_seen[last_seen > 0], lengths[last_seen > 0]
    if len(np.unique(seen)) < 2 or not np.ptp(ends) or (ratio := (ends / seen).min()) < LEAST_RATIO:
        return None
    together = pd.Series(seen).rank().corr(pd.Series(ends).rank())
    return float(ratio) if together > BEYOND_CHANCE / np.sqrt(len(seen)) else None


def _silence(recorded: Floats, period: float, is_dated: bool) -> tuple[float, float] | None:
    """A stretch with nothing recorded, which is longer than all that comes before it or after it.

    Numbers may be minutes with a long tail, so there it must be several times as long.
    """
    times = np.unique(recorded)
    before, after = times[:-1], times[1:]
    scale = np.maximum(np.maximum(before, times[-1] - after), period) * (1 if is_dated else LEAST_RATIO)
    found = np.flatnonzero(after - before > np.maximum(scale, LONG_SILENCE))
    return (float(before[found[0]]), float(after[found[0]])) if len(found) else None
