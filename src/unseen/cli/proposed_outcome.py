"""A table's kind of outcome (a reward, a final value, an event's flag or a status), and its timing."""

import re
from typing import Any

import numpy as np

from unseen.cli.answers import Open
from unseen.cli.proposal import Proposal, cdisc_end
from unseen.evaluation.settings import MOST_STEPS
from unseen.sources.table.column import Cells
from unseen.sources.table.foresight import tells_length
from unseen.sources.table.header import words_of
from unseen.sources.table.layout import Episodes
from unseen.transitions.endings import MOST_CODES, NO_END, ONE_MAY_BE_CENSORING
from unseen.transitions.rounding import NEAR

STILL_FOLLOWED = 0.25
"""The horizon is where this share of subjects is still followed. Later risks rest on few."""
PERIODS_WITHOUT_VISITS = 6
"""With one row each, the median follow-up is cut into about this many periods."""
WHEN = "Which column says when follow-up ended?"
HOW_LONG = "How long is a step, in the time's units (days, for dates)?"


def find_outcome(found: Proposal, table: Episodes) -> None:
    contents, free = found.contents, found.free
    is_code = {name: 1 < contents.levels(name) <= MOST_CODES for name in contents.columns}
    candidates = [name for name in free if is_code[name] or contents.flags(name) is not None]
    named = found.named("outcome", candidates)
    if named and words_of(named) == ["score"] and not _follows_the_action(found, table, named):
        named = None
    name = found.answers.column("outcome", "Which column is the outcome?", candidates, named)
    if not isinstance(name, str):
        found.roles["reward"] = name
        return
    found.taken = [*found.taken, name]
    flag, is_once = table.flag_of_an_end(name), table.time is None or table.is_fixed(name)
    has_codes = (
        contents.flags(name) is None or "event" in found.answers.given or _may_count_censoring(found, name)
    )
    if flag is not None and not has_codes:
        found.roles |= {"reward": name, "terminal": _terminal(found, table, name)}
        _time_the_rows(found, table, flag)
    elif is_code[name] and is_once:
        _find_final_status(found, table, name)
    elif is_code[name] and (has_codes or table.stop(found.free) or _marks_last_rows(table, name)):
        found.roles |= _status(found, table, name)
        _time_the_rows(found, table, None)
    elif is_once:
        found.roles["outcome"] = name
    else:
        found.roles["reward"] = name
        if ends := _terminal(found, table, None):
            found.roles["terminal"] = ends


def _follows_the_action(found: Proposal, table: Episodes, name: str) -> bool:
    """A score may as well be a covariate, unless each row has a new one after its action, and no event."""
    names, action = list(found.contents.columns), found.roles["action"]
    is_after = isinstance(action, str) and names.index(name) > names.index(action)
    return is_after and not table.is_fixed(name) and not _last_row_flags(found, table)


def _may_count_censoring(found: Proposal, name: str) -> bool:
    column = found.contents.columns[name]
    return bool(ONE_MAY_BE_CENSORING.search(name) or (column.labels and not column.is_text))


def _marks_last_rows(table: Episodes, name: str) -> bool:
    return table.rows[name][~table.is_last].nunique() == 1


def _last_row_flags(found: Proposal, table: Episodes) -> list[str]:
    flags = {name: table.flag_of_an_end(name) for name in found.free}
    return [name for name, own in flags.items() if own is not None and not own[~table.is_last].any()]


def _terminal(found: Proposal, table: Episodes, event: str | None) -> list[str] | Open:
    """The ``event``'s flag, and those of the other true ends."""
    flags = _last_row_flags(found, table)
    found.unused |= dict.fromkeys(flags, "it flags the end of follow-up")
    if event and (cells := found.contents.flags(event)) is not None:
        flags += [name for name in found.free if name not in flags and table.excludes(name, cells)]
    question = (
        "Which of these end an episode for good, as a death or a competing event does? The others at most "
        "end its observation."
    )
    unclear = [name for name in flags if not re.search("(?i)censor|cnsr", name)]
    ends, own = (
        found.answers.columns("competing", question, unclear, none="if none does"),
        [event] * bool(event),
    )
    return Open(question, own + unclear) if isinstance(ends, Open) else [*map(str, own), *ends]


def _status(found: Proposal, table: Episodes, name: str) -> dict[str, Any]:
    """The keys that say what each of its values means."""
    answers, column, codes = found.answers, found.contents.columns[name], found.contents.statuses(name)
    if "event" not in answers.given and words_of(name) == ["cnsr"] and 0 in codes and not column.labels:
        return {"status": name, "event": [0], "censored": [code for code in codes if code]}
    event: list[Any] | Open = [1]
    if "event" in answers.given or codes != [0, 1] or _may_count_censoring(found, name):
        event = answers.values("event", f"Which values of {name} are the event?", codes, column)
    if (codes, event) == ([0, 1], [1]) and not _may_count_censoring(found, name):
        if (ends := _terminal(found, table, name)) != [name]:
            return {"reward": name, "terminal": ends}
        return {"status": name, "event": event}
    left = [code for code in codes if isinstance(event, Open) or code not in event]
    unclear = [code for code in left if str(code).lower() not in NO_END]
    competing: list[Any] | Open = []
    if "competing" in answers.given or (unclear and len(codes) > 2):
        question = "Which end an episode for good without it? The others are censoring."
        competing = answers.values("competing", question, unclear, column, none="if all are censoring")
    if isinstance(event, Open) or isinstance(competing, Open):
        rest = {"competing": competing, "censored": Open("Which only end its observation?", left)}
        return {"status": name, "event": event} | (rest if competing else {})
    censored = [code for code in left if code not in competing]
    return {"status": name, "event": event, "competing": competing, "censored": censored}


def _find_final_status(found: Proposal, table: Episodes, name: str) -> None:
    """Or an outcome of few values, if no column says when it came about."""
    is_cdisc = words_of(name) == ["cnsr"] and cdisc_end(found.contents)
    settled, ends = table.stop(found.free) or is_cdisc or None, list(table.ends(found.free))
    end = found.answers.column("follow_up_end", WHEN, ends, settled, f"if {name} is simply measured once")
    if end is None:
        found.roles["outcome"] = name
        return
    found.roles["follow_up_end"] = end
    found.roles |= _status(found, table, name)
    if table.time is None and isinstance(end, str):
        entries = [] if is_cdisc else list(table.entries(found.free, end))
        if entries or "time" in found.answers.given:
            none = "if at time 0" * (table.rows[end].dtype.kind != "M")
            if entry := found.answers.column("time", "When did follow-up start?", entries, none=none):
                found.roles["time"] = entry
            if isinstance(entry, str):
                table = Episodes(found.contents, table.keys, entry)
    _find_period(found, table, end)


def _time_the_rows(found: Proposal, table: Episodes, flag: "Cells | None") -> None:
    """For an event that each row reports for itself. Evenly spaced rows are the periods, unless a column
    says more exactly when follow-up ended."""
    given, stop, ends = found.answers.given, table.stop(found.free), list(table.ends(found.free))
    waits = table.waits.dropna()
    is_even = (np.abs(waits / waits.median() - 1) <= NEAR).all()
    is_timed = any(tells_length(own, table.last_seen) for own in map(table.lengths, ends) if own is not None)
    end = None
    if stop or is_timed or not is_even or "follow_up_end" in given:
        candidates, none = [*ends, str(table.time)], "if each row is a whole step"
        end = found.answers.column("follow_up_end", WHEN, candidates, stop, none)
    if end is None and flag is not None and is_even and "period" not in given:
        at_risk = flag.fillna(0).groupby(table.episode).cumsum() <= flag.fillna(0)
        _find_horizon(found, (at_risk & flag.notna()).groupby(table.episode).sum())
        return
    if end is not None:
        found.roles["follow_up_end"] = end
    _find_period(found, table, end)


def _find_period(found: Proposal, table: Episodes, end: str | Open | None) -> None:
    answers, lengths = found.answers, table.lengths(end) if isinstance(end, str) else None
    if end is not None and lengths is None:
        found.roles["period"] = answers.given.get("period", Open(HOW_LONG, ()))
        found.horizon = answers.given.get("horizon", PERIODS_WITHOUT_VISITS)
        return
    lengths = table.last_seen + table.waits.median() if lengths is None else lengths
    waits = table.waits.dropna() if table.time else lengths[:0]
    usual = waits[np.abs(waits / waits.median() - 1) <= NEAR]
    if len(usual) > len(waits) / 2 and (end is None or not table.is_fixed(str(end))) and end != table.time:
        answers.given.setdefault("period", float(f"{usual.mean():.6g}"))  # the rows are the periods
    spacing = waits[(waits / waits.median()).round() == 1].mean()
    spacing = spacing if spacing > 0 else lengths.median() / PERIODS_WITHOUT_VISITS
    rounded = round(spacing) if len(waits) and spacing > 1 else float(f"{spacing:.1g}")
    period = answers.number("period", HOW_LONG, rounded or 1)
    found.roles["period"] = int(period) if period % 1 == 0 else period
    _find_horizon(found, lengths / period)


def _find_horizon(found: Proposal, steps: Cells) -> None:
    suggested = np.clip(np.floor(steps.quantile(1 - STILL_FOLLOWED) + 0.01), 1, MOST_STEPS)
    found.horizon = int(found.answers.number("horizon", "The risk is asked for by which step?", suggested))
