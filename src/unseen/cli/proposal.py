"""The parts of a table's columns, found in turn: the rows, the action, the outcome, the state.

Contents alone never say what a column means. A part is settled only if the one column that could play it
bears its very name. All else is for the user to say.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unseen.cli.answers import Answers, Open
from unseen.evaluation.settings import MOST_STEPS
from unseen.sources.table.contents import Contents, Episodes, next_states
from unseen.sources.table.foresight import is_row_number
from unseen.sources.table.header import words_of
from unseen.transitions.action_labels import MAX_ACTIONS
from unseen.transitions.endings import MOST_CODES, NO_END, ONE_MAY_BE_CENSORING
from unseen.transitions.rounding import NEAR

NAMES = {
    "subject": r"(subject|patient|participant|person)( ?id)?|id|u?subjid",
    "time": r"(visit ?)?(time|date|day|week|month)|visit|t|t?start|step|period",
    "action": r"action|a|treat(ed|ment)?|trt[pa]?|arm",
    "outcome": r"reward|outcome|y|score|event|status|cnsr",
}
STILL_FOLLOWED = 0.25
"""The horizon is where this share of subjects is still followed. Later risks rest on few."""
PERIODS_WITHOUT_VISITS = 6
"""With one row each, the median follow-up is cut into about this many periods."""


@dataclass(eq=False)
class Proposal:
    contents: Contents
    answers: Answers
    taken: Sequence[str]
    """Columns to which the user has given some other part."""
    roles: dict[str, Any] = field(default_factory=dict)
    """The keys of `columns`."""
    unused: dict[str, str] = field(default_factory=dict)
    """The columns that are left out of the state, each with the reason."""
    horizon: int | None = None
    """For a study of the time to an event."""
    course: str | None = None
    """How treatment runs, if it is given once."""

    def fill(self) -> None:
        table = self._find_rows()
        few = sorted(self._free(), key=self.contents.levels)
        few = [name for name in few if 1 < self.contents.levels(name) <= MAX_ACTIONS]
        self.roles["action"] = self._column("action", "Which column is the treatment?", few)
        if table is None:
            self.roles["reward"] = Open("Which column is the outcome?", self._free())
            self.roles["state"] = Open("Which columns were known before the action?", self._free())
            return
        self._find_outcome(table)
        if isinstance(action := self.roles["action"], str):
            self.course = table.course(action)
        if self.course or "period" in self.roles:
            self.roles["previous_action"] = True
        self._find_state(table)

    @property
    def settled(self) -> dict[str, Any]:
        return {role: value for role, value in self.roles.items() if not isinstance(value, Open)}

    def _free(self) -> list[str]:
        parts = [
            part for role, part in self.settled.items() if role not in ("event", "competing", "censored")
        ]
        used = [name for part in parts for name in (part if isinstance(part, list) else [part])]
        return [name for name in self.contents.columns if name not in (*used, *self.taken)]

    def _column(self, role: str, question: str, candidates: list[str], none: str = "") -> str | Open | None:
        return self.answers.column(role, question, candidates, self._named(role, candidates), none)

    def _named(self, role: str, candidates: list[str]) -> str | None:
        named = [name for name in candidates if re.fullmatch(NAMES[role], " ".join(words_of(name)))]
        is_one = all(self.contents.are_alike(named[0], other) for other in named[1:])
        return named[0] if named and is_one else None

    def _find_rows(self) -> Episodes | None:
        """None if the subject or the time is open."""
        contents = self.contents
        ids = [name for name in contents.ids() if name in self._free()]
        is_cdisc = _cdisc_end(contents) is not None and self._named("subject", ids) is None
        question, each = "Which column says who a row is about?", "if each row is another subject"
        subject = self._column("subject", question, [] if is_cdisc else ids, each)
        if subject is not None:
            self.roles["subject"] = subject
        if isinstance(subject, Open):
            self.roles["time"] = Open("Which is a row's time, if subjects have several?", self._free())
            return None
        keys = [subject] if subject else []
        if not keys or (contents.is_key(*keys) and "time" not in self.answers.given):
            return Episodes(contents, keys, None)
        clocks = [name for name in self._free() if not is_row_number(contents.frame[name])]
        clocks = [name for name in clocks if contents.levels(name) > 1 and contents.times(name) is not None]
        varies = contents.frame[clocks].groupby(contents.frame[subject], observed=True).nunique().max() > 1
        clocks = sorted(varies.index[varies], key=lambda name: not contents.is_key(*keys, name))
        named = [name for name in clocks if self._named("time", [name])]
        fitting = [name for name in named if contents.is_key(*keys, name)] or named
        time = self.answers.column(
            "time", "Which column is a row's time?", clocks, self._named("time", fitting)
        )
        self.roles["time"] = time
        if not isinstance(time, str):
            return None
        if not contents.is_key(*keys, time):
            apart = [name for name in self._free() if name in ids and contents.is_key(*keys, time, name)]
            question = "A subject's times repeat. Which column tells apart their episodes?"
            if episode := self.answers.column("episode", question, apart, none="if they are mistakes"):
                self.roles["episode"] = episode
                if isinstance(episode, Open):
                    return None
                keys.append(episode)
        return Episodes(contents, keys, time)

    def _find_outcome(self, table: Episodes) -> None:
        contents, free = self.contents, self._free()
        flags = [name for name in free if table.flag_of_an_end(name) is not None]
        candidates = [
            name
            for name in free
            if 1 < contents.levels(name) <= MOST_CODES or contents.flags(name) is not None
        ]
        settled = self._named("outcome", candidates)
        if settled and words_of(settled) == ["score"] and not self._follows_the_action(table, settled, flags):
            settled = None
        outcome = self.answers.column("outcome", "Which column is the outcome?", candidates, settled)
        if not isinstance(outcome, str):
            self.roles["reward"] = outcome
            return
        others = [name for name in free if name != outcome]
        is_code = contents.levels(outcome) <= MOST_CODES and outcome not in contents.unreadable
        is_once = table.time is None or table.is_fixed(outcome)
        stop = table.stop(others) if is_code else None
        if outcome in flags and not ONE_MAY_BE_CENSORING.search(outcome):
            self.roles |= {"reward": outcome, "terminal": [outcome]}
            self._find_other_ends(table, [name for name in flags if name != outcome], outcome)
            self._time_the_flag(table, stop)
        elif is_code and (is_once or stop or contents.flags(outcome) is None):
            self._find_status(table, outcome, stop)
        elif is_once:
            self.roles["outcome"] = outcome
        else:
            self.roles["reward"] = outcome
            self._find_other_ends(table, flags, None)

    def _follows_the_action(self, table: Episodes, name: str, flags: list[str]) -> bool:
        """A score may as well be a covariate, unless each row has a new one after its action."""
        names, action = list(self.contents.columns), self.roles["action"]
        is_after = isinstance(action, str) and names.index(name) > names.index(action)
        return is_after and not table.is_fixed(name) and not self._last_row_flags(table, flags)

    def _last_row_flags(self, table: Episodes, flags: list[str], from_here: Any = None) -> list[str]:
        """Those that are 1 only on last rows, or from the same rows on as the event may be."""
        cells = {name: table.flag_of_an_end(name) for name in flags}
        stays = from_here is not None and (from_here[~table.is_last] == 1).any()
        return [
            name
            for name, own in cells.items()
            if own is not None and (stays or not own[~table.is_last].any())
        ]

    def _find_other_ends(self, table: Episodes, flags: list[str], event: str | None) -> None:
        flags = self._last_row_flags(table, flags, table.flag_of_an_end(event) if event else None)
        question = (
            "Which of these end an episode for good, as a death or a competing event does? The others only "
            "end its observation."
        )
        unclear = [name for name in flags if not re.search("(?i)censor|cnsr", name)]
        ends = self.answers.columns("competing", question, unclear, none="if all are censoring")
        if isinstance(ends, Open):
            self.roles["terminal"] = Open(question, [*filter(None, [event]), *unclear])
        elif ends:
            self.roles["terminal"] = [*filter(None, [event]), *ends]
        self.unused |= dict.fromkeys(flags, "it flags the end of follow-up")

    def _time_the_flag(self, table: Episodes, stop: str | None) -> None:
        """Evenly spaced rows are the periods themselves. Others need an end, and a period."""
        waits = table.waits.dropna()
        is_even = (np.abs((steps := waits / waits.median()) - steps.round().clip(1)) <= NEAR).all()
        end: str | Open | None = stop
        if "follow_up_end" in self.answers.given or not (stop or is_even):
            question, none = "The rows are uneven. When did follow-up end?", "if at the last row's time"
            ends = list(table.ends(self._free()))
            end = self.answers.column("follow_up_end", question, ends, none=none) or table.time
        if end:
            self._find_period(table, end, stop)
        elif (flags := table.flag_of_an_end(self.roles["reward"])) is not None:
            at_risk = flags.fillna(0).groupby(table.episode).cumsum() <= flags.fillna(0)
            self._find_horizon(at_risk.groupby(table.episode).sum())

    def _find_status(self, table: Episodes, status: str, stop: str | None) -> None:
        question, none = "Which column says when follow-up ended?", f"if {status} is simply measured once"
        ends = [name for name in table.ends(self._free()) if name != status]
        is_cdisc = words_of(status) == ["cnsr"]
        settled = stop or (_cdisc_end(self.contents) if is_cdisc else None)
        if (end := self.answers.column("follow_up_end", question, ends, settled, none)) is None:
            self.roles["outcome"] = status
            return
        self.roles |= {"status": status, **self._meanings(status, is_cdisc)}
        if isinstance(end, str) and table.time is None and table.rows[end].dtype.kind == "M":
            dates = [name for name in self._free() if table.rows[name].dtype.kind == "M" and name != end]
            entry = self.roles["time"] = self.answers.column("time", "When did follow-up start?", dates)
            table = Episodes(self.contents, table.keys, entry) if isinstance(entry, str) else table
        self._find_period(table, end, stop)

    def _meanings(self, status: str, is_cdisc: bool) -> dict[str, Any]:
        codes = self.contents.statuses(status)
        is_plain = codes == [0, 1] and not ONE_MAY_BE_CENSORING.search(status)
        if "event" not in self.answers.given and (is_plain or (is_cdisc and 0 in codes)):
            return {"event": [int(is_plain)], "censored": [code for code in codes if code != is_plain]}
        event = self.answers.values("event", f"Which values of {status} are the event?", codes)
        left = [code for code in codes if isinstance(event, Open) or code not in event]
        unclear = [code for code in left if str(code).lower() not in NO_END]
        competing: list[Any] | Open = []
        if "competing" in self.answers.given or (unclear and len(codes) > 2):
            question = "Which end an episode for good without it? The others are censoring."
            competing = self.answers.values("competing", question, unclear, none="if all are censoring")
        if isinstance(event, Open) or isinstance(competing, Open):
            rest = {"competing": competing, "censored": Open("Which only end its observation?", left)}
            return {"event": event} | (rest if competing else {})
        censored = [code for code in left if code not in competing]
        return {"event": event, "competing": competing, "censored": censored}

    def _find_period(self, table: Episodes, end: str | Open, stop: str | None) -> None:
        self.roles["follow_up_end"] = end
        lengths = table.lengths(end) if isinstance(end, str) else None
        question = "How long is a step, in the time's units (days, for dates)?"
        if lengths is None:
            self.roles["period"] = self.answers.given.get("period", Open(question, ()))
            self.horizon = self.answers.given.get("horizon", PERIODS_WITHOUT_VISITS)
            return
        waits = table.waits.dropna() if table.time else lengths[:0]
        usual = waits[np.abs(waits / waits.median() - 1) <= NEAR]
        if stop and len(usual) > len(waits) / 2:  # the spells are the periods
            period = self.answers.given.get("period", float(f"{usual.mean():.6g}"))
        else:
            spacing = waits.median() if len(waits) else lengths.median() / PERIODS_WITHOUT_VISITS
            period = self.answers.number("period", question, float(f"{spacing:.1g}") or 1)
        self.roles["period"] = int(period) if period % 1 == 0 else period
        self._find_horizon(lengths / max(period, np.finfo(float).tiny))

    def _find_horizon(self, steps: Any) -> None:
        suggested = np.clip(np.floor(steps.quantile(1 - STILL_FOLLOWED) + 0.01), 1, MOST_STEPS)
        self.horizon = int(self.answers.number("horizon", "The risk is asked for by which step?", suggested))

    def _find_state(self, table: Episodes) -> None:
        free = self._free()
        self.unused = table.not_state(free, self.settled) | {
            n: r for n, r in self.unused.items() if n in free
        }
        fit = [name for name in free if name not in self.unused]
        has_open = len(self.settled) < len(self.roles)
        if "state" in self.answers.given or has_open or table.time is None or table.is_last.all():
            question = "Which columns were known before the action, and may have driven it?"
            state = self.answers.columns("state", question, fit, none="for a crude analysis")
        else:  # the rows show what is known only later
            state = fit
        self.roles["state"] = state
        if not isinstance(state, Open):
            if table.time and "period" not in self.roles:
                self.roles["next_state"] = next_states(state, list(self.unused))
            self.unused = {name: reason for name, reason in self.unused.items() if name in self._free()}


def _cdisc_end(contents: Contents) -> str | None:
    """In CDISC's ADaM, AVAL is the time, and CNSR is 0 for the event and positive for censoring."""
    names = {name.lower(): name for name in contents.columns}
    return names.get("aval") if "cnsr" in names else None


def cdisc_endpoint(contents: Contents) -> str | None:
    """The column that tells apart several endpoints, each with a row per subject."""
    name = next((name for name in contents.columns if name.lower() == "paramcd"), None)
    return name if name and _cdisc_end(contents) and contents.levels(name) > 1 else None
