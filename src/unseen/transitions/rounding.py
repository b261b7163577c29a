"""Times as a number of periods, allowing for how they were rounded.

A time only ever moves to the nearest boundary, and visits and ends move alike, so nothing changes its order.
"""

import numpy as np

from unseen.arrays import Flags, Floats

DIGITS = 9
"""Times are rounded to this many decimals of a period, so that 0.3 / 0.1 is on a boundary."""
NEAR = 0.2
"""No time moves by more than this share of a period. Months written as years to two decimals need 0.12."""


def rounding_error(written: Floats) -> float:
    """A bound on the error in a difference of two such times: a unit of their last decimal place, and what
    single precision loses. Whole numbers count from an exact start, so theirs is a half."""
    values = np.unique(written[~np.isnan(written)])
    if (values % 1 == 0).all():
        return 0.5
    some = values[:: len(values) // 1000 + 1]
    single = some.astype(np.float32)
    is_single = ((single == some) | (single.astype(str).astype(float) == some)).all()
    lost = np.finfo(np.float32 if is_single else float).eps * np.abs(values).max()
    places = (own for own in range(1, DIGITS) if (np.abs(values.round(own) - values) <= lost).all())
    unit = 10.0 ** -next(places, DIGITS)
    return float(unit if unit > 10 * lost else unit + lost)


def in_periods(elapsed: Floats, period: float, error: float) -> Floats:
    """A time that is less than ``error`` from a boundary is on it."""
    at = np.round(elapsed / period, DIGITS)
    is_on_it = np.round(np.abs(at - at.round()), DIGITS) < round(min(error / period, NEAR), DIGITS) * 0.999
    return np.where(is_on_it, at.round(), at)


def is_grid(visit_at: Floats, end_at: Floats, opens: Flags) -> bool:
    """Whether every visit and end is near a boundary of its own, as calendar months are to periods of 30.4
    days. The rows then stand for whole periods."""
    times, last = np.append(visit_at, end_at), visit_at[np.append(opens[1:], True)]
    visits_merge = (np.diff(visit_at.round()) == 0) & ~opens[1:]
    ends_merge = (end_at.round() == last.round()) & (end_at != last)
    return bool((np.abs(times - times.round()) <= NEAR).all() and not visits_merge.any() | ends_merge.any())
