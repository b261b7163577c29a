"""Times as a number of periods, allowing for how they were rounded.

A time only ever moves to the nearest boundary, and visits and ends move alike, so nothing changes its order.
"""

import numpy as np

from unseen.arrays import Flags, Floats

DIGITS = 9
"""Times are rounded to this many decimals of a period, so that 0.3 / 0.1 is on a boundary."""
NEAR = 0.2
"""No time moves by more than this share of a period. Months written as years to two decimals need 0.12."""
WHOLE = 0.5
"""The rounding error of whole numbers, which count from an exact start."""


def rounding_error(written: Floats) -> float:
    """A bound on the error in a difference of two such times: a unit of their last decimal place, and what
    single precision loses."""
    values = np.unique(written[~np.isnan(written)])
    if (values % 1 == 0).all():
        return WHOLE
    some = values[:: len(values) // 1000 + 1]
    single = some.astype(np.float32)
    is_single = ((single == some) | (single.astype(str).astype(float) == some)).all()
    lost = (np.finfo(np.float32).eps if is_single else 10.0 ** -(DIGITS + 3)) * np.abs(values).max()
    places = (own for own in range(1, DIGITS) if (np.abs(values.round(own) - values) <= lost).all())
    unit = 10.0 ** -next(places, DIGITS)
    return float(unit if unit > 10 * lost else unit + lost)


def in_periods(elapsed: Floats, period: float, error: float) -> Floats:
    """A time that is less than ``error`` from a boundary is on it."""
    at = np.round(elapsed / period, DIGITS)
    is_on_it = np.abs(at - at.round()) < min(error / period, NEAR) - 10.0 ** (1 - DIGITS)
    return np.where(is_on_it, at.round(), at)


def on_a_grid(visit_at: Floats, end_at: Floats, opens: Flags, are_spells: bool) -> tuple[Floats, Floats]:
    """Whole periods, if every visit is near a boundary of its own, as calendar months are at 30.4 days.

    The ends must be too, unless the rows are spells: a visit moved before an end would foretell survival.
    """
    last = visit_at[np.append(opens[1:], True)]
    if not _is_near(visit_at).all() or ((np.diff(visit_at.round()) == 0) & ~opens[1:]).any():
        return visit_at, end_at
    if _is_near(end_at).all() and ((end_at.round() != last.round()) | (end_at == last)).all():
        return visit_at.round(), end_at.round()
    if not are_spells:
        return visit_at, end_at
    spell = np.round(end_at - last, DIGITS)
    return visit_at.round(), last.round() + np.where((spell > 1) & (spell % 1 <= NEAR), spell // 1, spell)


def _is_near(at: Floats) -> Flags:
    return np.asarray(np.abs(at - at.round()) <= NEAR)
