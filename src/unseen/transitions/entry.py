"""Late entry: subjects whose first row is later than the others', on a clock that they may all share."""

import warnings

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.transitions.columns import Cells
from unseen.transitions.endings import is_event_flag
from unseen.transitions.episodes import MOST_SLIPS
from unseen.transitions.roles import Roles

LATE_ENTRY = "of a subject who enters after the common origin"


def rows_of_late_entrants(cells: Cells, first: Flags, times: Floats, roles: Roles) -> Flags:
    """Those that a common origin leaves out. Where the choice of clock changes a risk, it must be stated."""
    nobody = np.zeros_like(first)
    if roles.time_origin == "entry" or not cells.time or roles.episode:
        return nobody
    if roles.time_origin is None and not _needs_a_clock(cells, roles):
        return nobody
    spacings = np.diff(times)[~first[1:]]
    step = roles.period or (float(np.median(spacings)) if len(spacings) else np.inf)
    is_late = times[first] - times.min() > step / 2
    if roles.time_origin is None:
        if is_late.mean() <= MOST_SLIPS:
            return nobody
        raise InputError(
            f"{is_late.sum():,} of {len(is_late):,} subjects have their first {cells.time!r} after "
            f"{times.min():g}, the earliest, so a risk by a given time can mean two things. Set time_origin "
            "to 'entry' to count from each subject's first row, or to 'common' for the risk from "
            f"{times.min():g}, among the {(~is_late).sum():,} who were followed from then."
        )
    if is_late.any():
        warnings.warn(f"{is_late.sum():,} subject(s) enter after the origin, and are left out.", stacklevel=4)
    return np.asarray(is_late[np.cumsum(first) - 1])


def _needs_a_clock(cells: Cells, roles: Roles) -> bool:
    """A study of an event does, unless its times are dates or its rules say where time zero is."""
    if roles.eligibility or roles.time_zero == "every" or cells.clock(str(cells.time)).dtype.kind == "M":
        return False
    if roles.status or (roles.terminal and roles.terminal == roles.reward):
        return True
    if not (roles.terminal and roles.reward):
        return False
    return is_event_flag(cells.numbers(roles.reward), cells.numbers(roles.terminal) == 1)
