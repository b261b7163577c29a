"""Give a table's columns their parts, one after another, by their names and else by their contents."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unseen.sources.table.column import Cells
from unseen.sources.table.course import course_of, holds_previous_action
from unseen.sources.table.foresight import FEW_OUTCOMES, LEAST_EPISODES, is_row_number
from unseen.sources.table.header import words_of
from unseen.sources.table.survival import STILL_FOLLOWED, find_follow_up
from unseen.transitions.action_labels import MAX_ACTIONS
from unseen.transitions.episodes import final_values

# Words of a column's name that suggest its part, the likeliest first.
HINTS = {
    "subject": "subject patient participant person subjid usubjid pid mrn user customer id",
    "episode": "episode stay admission encounter",
    "time": "time visit step t week day month date datetime timestamp period wave hour year",
    "action": "action treated treatment trt treat tx drug intervention arm dose therapy medication a",
    "reward": "reward outcome score response utility benefit cost loss r y",
    "terminal": "died death dead deceased event",
}


def hinted(role: str, names: Sequence[str]) -> list[str]:
    hints = HINTS[role].split()
    named = [name for hint in hints for name in names if words_of(name) == [hint]]
    return named + [name for hint in hints if len(hint) > 1 for name in names if hint in words_of(name)]


@dataclass(eq=False)
class Draft:
    frame: pd.DataFrame
    numeric: set[str]
    roles: dict[str, str] = field(default_factory=dict)
    """The keys of `columns` that name a column."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Its other keys."""
    guessed: list[str] = field(default_factory=list)
    repeats: dict[str, str] = field(default_factory=dict)
    """Columns that only repeat the action or the time, each with the reason."""
    one_row_each: bool = False
    course: str | None = None
    horizon: int | None = None

    def free(self) -> list[str]:
        return [name for name in self.frame.columns if name not in self.roles.values()]

    def assign(self) -> None:
        self._find_rows()
        self._find_action()
        if not self._choose("reward", self.numeric.__contains__) and not self._find_survival():
            self._guess_reward()
        if "reward" in self.roles and "terminal" not in self.roles and self._is_measured_once():
            self.roles["outcome"] = self.roles.pop("reward")
            self.guessed += ["outcome"] * ("reward" in self.guessed)
        if "action" in self.roles:
            self._find_repeats()

    def _choose(self, role: str, fits: Callable[[str], bool], otherwise: Sequence[str] = ()) -> bool:
        free = [name for name in self.free() if self._levels(name) > 1]
        named = hinted(role, free)
        if found := next(filter(fits, [*named, *(name for name in otherwise if name in free)]), None):
            self.roles[role] = found
            self.guessed.extend([role] * (found not in named))
        return found is not None

    def _levels(self, name: str) -> int:
        return int(self.frame[name].nunique())

    def _is_key(self, *names: str | None) -> bool:
        return not self.frame[[*dict.fromkeys(filter(None, names))]].duplicated().any()

    def _keys(self) -> list[str]:
        return [self.roles[role] for role in ("subject", "episode") if role in self.roles]

    def _unnumbered(self) -> list[str]:
        cells = self.frame.select_dtypes(exclude=["datetime", "timedelta"])
        numbering = [
            name for name in cells.columns if is_row_number(pd.to_numeric(cells[name], errors="coerce"))
        ]
        return [name for name in self.frame.columns if name not in numbering]

    def _find_rows(self) -> None:
        """The subject and the time, or that each subject has one row."""
        frame, names = self.frame, self._unnumbered()
        self._choose("subject", lambda name: not frame[name].hasnans and not self._is_key(name), names)
        if not self._choose("time", lambda name: self._is_key(*self._keys(), name)):
            self._choose("episode", lambda name: not frame[name].hasnans)
            self._choose("time", lambda name: self._is_key(*self._keys(), name), names)
        ids = [
            name for name in [*hinted("subject", list(frame.columns)), frame.columns[0]] if self._is_id(name)
        ]
        time = self.roles.get("time")
        if "subject" in self.roles and "subject" not in self.guessed:
            self.one_row_each = bool(hinted("subject", ids)) and (not time or time in ids)
        else:  # visits share their times, unless those are dates
            is_measured = time in self.numeric and self._levels(str(time)) > len(frame) / 2
            self.one_row_each = not time or time in ids or is_measured
        if self.one_row_each:
            self.roles, self.guessed = {}, []
            self._choose("subject", ids.__contains__, ids)
        elif not time:  # a repeated time is for the reader to point out
            self._choose("time", lambda name: True)

    def _is_id(self, name: str) -> bool:
        cells = self.frame[name]
        is_whole = cells.dtype.kind not in "fmM" or (cells.dtype.kind == "f" and (cells % 1 == 0).all())
        return bool(is_whole and not cells.hasnans and cells.is_unique)

    def _in_order(self) -> tuple[pd.DataFrame, Cells]:
        """The rows by episode and time, and each one's episode."""
        if "subject" not in self.roles or "time" not in self.roles:
            return self.frame, pd.Series(range(len(self.frame)))
        rows = self.frame.sort_values([*self._keys(), self.roles["time"]], ignore_index=True)
        return rows, (~rows[self._keys()].duplicated()).cumsum()

    def _find_action(self) -> None:
        rows, episodes = self._in_order()
        few = sorted(
            (name for name in self._unnumbered() if self._levels(name) <= MAX_ACTIONS), key=self._levels
        )

        def may_be_chosen(name: str) -> bool:
            """It varies before an episode's last row, and is not some other column, one row late."""
            if not rows[name][episodes.duplicated(keep="last")].groupby(episodes).nunique().max() > 1:
                return False
            others = (other for other in few if other != name and self._levels(other) <= FEW_OUTCOMES)
            return not any(holds_previous_action(rows[name], rows[other], episodes) for other in others)

        if not self._choose("action", few.__contains__):
            free = [name for name in few if name in self.free()]
            guesses = (
                free if self.one_row_each else next(([name] for name in free if may_be_chosen(name)), [])
            )
            self._choose("action", few.__contains__, guesses)

    def _find_survival(self) -> bool:
        """A column for the end of follow-up with a status, or else a flag of an event on last rows."""
        if "episode" in self.roles or not (self.one_row_each or {"subject", "time"} <= {*self.roles}):
            return False
        subject, time, free = self.roles.get("subject"), self.roles.get("time"), self.free()
        clocks = (
            [time, *(name for name in hinted("time", free) if self._is_key(subject, name))] if time else []
        )
        if found := find_follow_up(self.frame[[*filter(None, (subject, time)), *free]], subject, clocks):
            self.roles |= {"follow_up_end": found.end, "status": found.status}
            if time and found.time and found.time != time:
                self.roles["time"], self.repeats[time] = found.time, "it numbers the visits"
            self.settings |= {"period": found.period, "event": found.event}
            self.guessed += ["period", "event"]
            self.horizon = found.horizon
            return True
        rows, episodes = self._in_order()
        earlier = episodes.duplicated(keep="last")

        def is_event(name: str) -> bool:
            return set(rows[name].dropna()) == {0, 1} and not (rows[name][earlier] == 1).any()

        if self.one_row_each or not self._choose("terminal", is_event):
            return False
        self.roles["reward"] = self.roles["terminal"]
        self.horizon = max(
            int(rows[self.roles["reward"]].groupby(episodes).count().quantile(1 - STILL_FOLLOWED)), 1
        )
        return True

    def _guess_reward(self) -> None:
        """The last column of numbers. With one row each, first a measurement that follows the action."""
        names, after = list(self.frame.columns), []
        if self.one_row_each and "action" in self.roles:
            after = [
                name
                for name in names[names.index(self.roles["action"]) :]
                if self._levels(name) > FEW_OUTCOMES
            ]
        self._choose("reward", self.numeric.__contains__, [*after, *names[::-1]])

    def _is_measured_once(self) -> bool:
        rows, episodes = self._in_order()
        cells = rows[self.roles["reward"]]
        if self.one_row_each or episodes[episodes.duplicated()].nunique() < LEAST_EPISODES:
            return self.one_row_each
        codes = pd.factorize(cells)[0]
        return final_values(np.where(codes < 0, np.nan, codes), ~episodes.duplicated().to_numpy())[2]

    def _find_repeats(self) -> None:
        """Whether treatment is given once, and the columns that say what the action is or was."""
        rows, episodes = self._in_order()
        actions = rows[self.roles["action"]]
        self.course = course_of(actions, episodes)
        for name in self.free():
            if not 1 < self._levels(name) <= min(MAX_ACTIONS, len(rows) / LEAST_EPISODES):
                continue
            # What went before an episode's first row is worth keeping.
            tells_more = rows[name][~episodes.duplicated()].nunique() > 1
            if self.course and not tells_more and holds_previous_action(rows[name], actions, episodes):
                self.repeats[name] = "it is the previous action, which `previous_action` adds"
            elif not rows[name].hasnans and actions.groupby(rows[name], observed=True).nunique().max() == 1:
                self.repeats[name] = (
                    "it tells the action (if it also decided it, the actions cannot be compared)"
                )
        if self.course or "period" in self.settings:
            self.settings["previous_action"] = True
