"""Recognise a table of follow-up, and propose its end, its status, a period and a horizon."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unseen.sources.table.column import Cells
from unseen.sources.table.foresight import FEW_OUTCOMES
from unseen.sources.table.header import words_of
from unseen.transitions.columns import in_days

END_WORDS = (
    "futime followup fup fu survival surv os pfs tte timetoevent lastcontact lastseen endtime enddate end "
    "stop exit time days months years"
)
STATUS_WORDS = "status fustat vitalstatus event died death dead deceased cens"
"""Words that suggest either part, the likeliest first."""
DEATH = {"dead", "died", "death", "deceased", "event", "yes"}
CALENDAR = (1, 7, 14, 30, 91, 182, 365.25)
"""Periods that people use, in days. A spacing within `NEAR` of one is taken to mean it."""
NEAR = 0.15
PERIODS_WITHOUT_VISITS = 6
"""With one row each, the median follow-up is cut into about this many periods."""
STILL_FOLLOWED = 0.25
"""The horizon is where this share of subjects is still followed. Later risks rest on few."""
MOSTLY = 0.9
"""The share of subjects whose visits must all lie within their follow-up."""


@dataclass(frozen=True)
class FollowUp:
    time: str | None
    end: str
    status: str
    event: Any
    period: float
    horizon: int


def find_follow_up(frame: pd.DataFrame, subject: str | None, clocks: list[str]) -> FollowUp | None:
    """``clocks`` are the columns that may be the time of a visit; none if each subject has one row."""
    who = frame[subject] if subject and clocks else pd.Series(frame.index)
    fixed = [
        name for name in frame.columns if name != subject and frame[name].groupby(who).nunique().eq(1).all()
    ]
    statuses = [name for name in _named(fixed, STATUS_WORDS) if 1 < frame[name].nunique() <= FEW_OUTCOMES]
    if clocks:  # a flag of the last visit
        flags = _named([name for name in frame.columns if name not in fixed], STATUS_WORDS)
        statuses += [name for name in flags if set(frame[name].dropna()) == {0, 1}]
    ends = [name for name in _named(fixed, END_WORDS) if frame[name].nunique() > FEW_OUTCOMES]
    for end in ends if statuses else ():
        if (found := _timing(frame, who, end, clocks)) is None:
            continue
        time, lengths, spacing = found
        period = _round_period(spacing)
        horizon = max(int(lengths.quantile(1 - STILL_FOLLOWED) / period), 1)
        return FollowUp(time, end, statuses[0], _event(frame[statuses[0]]), period, horizon)
    return None


def _named(names: list[str], words: str) -> list[str]:
    terms = {name: {*words_of(name), "".join(words_of(name))} for name in names}
    # Smoking status is known at the start, so that word must stand alone, or beside another of these.
    known = {*END_WORDS.split(), *STATUS_WORDS.split()}
    fitting = [name for name in names if "status" not in terms[name] or known >= {*words_of(name)}]
    fitting += [name for name in names if "".join(words_of(name)) in known]
    return list(dict.fromkeys(name for word in words.split() for name in fitting if word in terms[name]))


def _timing(
    frame: pd.DataFrame, who: Cells, end: str, clocks: list[str]
) -> tuple[str | None, Cells, float] | None:
    """The clock that ``end`` is on, the lengths of follow-up, and the usual spacing of the visits."""
    if not clocks:
        if frame[end].dtype.kind not in "iuf" or not frame[end].min() >= 0:
            return None
        return None, frame[end], float(frame[end].median()) / PERIODS_WITHOUT_VISITS
    found = {}
    for time in clocks:
        kinds = frame[time].dtype.kind, frame[end].dtype.kind
        if time == end or kinds[0] not in "iufM" or kinds[1] not in ("iufM" if kinds[0] == "M" else "iuf"):
            continue
        start = frame[time].groupby(who).transform("min")
        elapsed = _days(frame[time] - start)
        is_length = kinds[0] == "M" != kinds[1]
        lengths = _days(frame[end] if is_length else frame[end] - start).groupby(who).max()
        seen = elapsed.groupby(who).max()
        if (seen <= lengths).mean() >= MOSTLY:
            spacing = float(elapsed.sort_values().groupby(who).diff().median())
            found[seen.sum() / lengths.sum()] = time, lengths, spacing
    # A visit's number lies within follow-up too, but its day fills more of it.
    return found[max(found)] if found else None


def _days(spans: Cells) -> Cells:
    return pd.Series(in_days(spans), spans.index)


def _round_period(spacing: float) -> float:
    nearest = min(CALENDAR, key=lambda days: abs(days - spacing))
    return nearest if np.isclose(spacing, nearest, rtol=NEAR) else float(f"{spacing:.1g}") or 1


def _event(status: Cells) -> Any:
    """A word for death; or the highest code, as in 0 and 1, in 1 and 2, and in 0, 1 and 2."""
    codes = sorted(status.dropna().unique().tolist())
    code = next((code for code in codes if str(code).lower() in DEATH), codes[-1])
    return int(code) if isinstance(code, float) and code.is_integer() else code
