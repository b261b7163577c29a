"""How a table runs over time: its ends, its spells, and the columns that cannot be state."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unseen.sources.table.column import Cells
from unseen.sources.table.contents import Contents
from unseen.sources.table.course import course_of, holds_previous_action
from unseen.sources.table.foresight import LEAST_EPISODES, find_foresight, is_row_number, tells_length
from unseen.sources.table.header import plain, words_of
from unseen.sources.table.labels import FEW_LEVELS
from unseen.transitions.action_labels import MAX_ACTIONS
from unseen.transitions.columns import in_days
from unseen.transitions.episodes import final_values

MANY_LEVELS = 50
MOSTLY = 0.9
"""The share of rows that must fit. The reader points out the others."""


@dataclass(frozen=True, eq=False)
class Episodes:
    """The same table, once its subject and time are known."""

    contents: Contents
    keys: list[str]
    time: str | None
    """None with one row per subject."""

    @cached_property
    def rows(self) -> pd.DataFrame:
        """In order, under their first index."""
        frame = self.contents.frame
        if self.time is None:
            return frame
        return frame.assign(**{self.time: self.contents.times(self.time)}).sort_values(
            [*self.keys, self.time]
        )

    @cached_property
    def episode(self) -> Cells:
        is_first = ~self.rows[self.keys].duplicated() if self.time else pd.Series(True, self.rows.index)
        return is_first.cumsum()

    @cached_property
    def is_last(self) -> Cells:
        return ~self.episode.duplicated(keep="last")

    @cached_property
    def waits(self) -> Cells:
        """The time until the episode's next row."""
        clock = self.rows[str(self.time)]
        return _days(clock.groupby(self.episode).shift(-1) - clock)

    @cached_property
    def last_seen(self) -> Cells:
        """By episode, the time from its first row to its last."""
        return self.waits.groupby(self.episode).sum()

    def is_fixed(self, name: str) -> bool:
        """One value per episode, but for slips."""
        codes = pd.factorize(self.rows[name])[0]
        return final_values(np.where(codes < 0, np.nan, codes), ~self.episode.duplicated().to_numpy())[2]

    def flag_of_an_end(self, name: str) -> "Cells | None":
        """The column, if it is 0 until an episode's last row, or until a row from which it stays 1."""
        if (flags := self._flag(name)) is None or (flags.groupby(self.episode).diff() < 0).any():
            return None
        is_marked = flags.nunique() == 1 and not (flags.notna() & ~self.is_last).any()
        return flags if self.time and (is_marked or not self.is_fixed(name)) else None

    def stop(self, names: Sequence[str]) -> str | None:
        """The stop of (start, stop] spells: after the row's time, and mostly the next row's."""
        for name in names if self.time and not self.is_last.all() else ():
            if (lengths := self._since_its_row(name)) is not None and (lengths > 0).mean() >= MOSTLY:
                gaps = (self.waits - lengths).dropna()
                if max(np.isclose(gaps, 0, atol=1e-6).mean(), (gaps == 1).mean() * (lengths > 1).any()) > 0.5:
                    return name
        return None

    def ends(self, names: Sequence[str]) -> Iterator[str]:
        """The columns that could say when follow-up ended."""
        for name in names:
            cells = self.rows[name]
            if cells.dtype.kind not in "iufM" or cells.nunique() < 3 or is_row_number(cells):
                continue
            if self.time is None:
                if (cells.notna() if cells.dtype.kind == "M" else cells >= 0).mean() >= MOSTLY:
                    yield name
                continue
            lengths = self.lengths(name) if self.is_fixed(name) else None
            if lengths is not None and (lengths >= self.last_seen).mean() >= MOSTLY:
                yield name

    def entries(self, names: Sequence[str], end: str) -> Iterator[str]:
        """With one row each, the columns that could say when follow-up began."""
        for name in names:
            cells, ends = self.rows[name], self.rows[end]
            is_alike = {cells.dtype.kind, ends.dtype.kind} <= set("iuf") and cells.nunique() > 2
            if (is_alike and cells.between(0, ends).all()) or cells.dtype.kind == ends.dtype.kind == "M":
                yield name

    def excludes(self, name: str, event: Cells) -> bool:
        """Whether the column flags some episodes, and none of those that have the ``event``."""
        if (flags := self._flag(name)) is None:
            return False
        return not {*self.episode[flags == 1]} & {*self.episode[event[self.rows.index] == 1]}

    def _flag(self, name: str) -> "Cells | None":
        """The column in order, if it holds 1 and otherwise at most 0."""
        flags = self.contents.flags(name) if self.contents.levels(name) <= 2 else None
        return flags[self.rows.index] if flags is not None and {1} <= set(flags.dropna()) <= {0, 1} else None

    def lengths(self, end: str) -> "Cells | None":
        """Of each episode's follow-up. None if the column is not on the time's clock."""
        if self.time is None:
            return _days(self.rows[end]) if self.rows[end].dtype.kind in "iuf" else None
        if self.rows[self.time].dtype.kind == "M" and self.rows[end].dtype.kind in "iuf":
            return self.rows[end].groupby(self.episode).max()
        if (spans := self._since_its_row(end)) is None:
            return None
        elapsed = self.waits.fillna(0).groupby(self.episode).cumsum() - self.waits.fillna(0)
        return (elapsed + spans).groupby(self.episode).max()

    def _since_its_row(self, name: str) -> "Cells | None":
        kinds = {self.rows[own].dtype.kind for own in (name, str(self.time))}
        if kinds != {"M"} and not kinds <= set("iuf"):
            return None
        return _days(self.rows[name] - self.rows[str(self.time)])

    def course(self, action: str) -> str | None:
        return course_of(self.rows[action], self.episode)

    def not_state(self, names: Sequence[str], roles: dict[str, Any]) -> dict[str, str]:
        """Those of ``names`` that cannot be state, each with the reason."""
        found = {name: reason for name in names if (reason := self._unfit(name))}
        reward, end = roles.get("reward") or roles.get("outcome"), roles.get("follow_up_end")
        found |= find_foresight(self.rows, names, self.keys, self.time, reward)
        lengths, action = self.lengths(end) if end else None, roles.get("action")
        ending = self.rows[roles["status"]] if "status" in roles else None
        if ending is not None and "event" in roles:
            ending = self.contents.status(roles["status"]).isin(roles["event"])[ending.index]
        for name in (name for name in names if name not in found):
            if lengths is not None and tells_length(self.rows[name][self.is_last], lengths):
                found[name] = "it tells how long follow-up lasts"
            elif ending is not None and self._tells(name, ending):
                found[name] = "it tells how follow-up ended"
            elif action and self._tells(name, self.rows[action]):
                found[name] = "it tells the action (if it also decided it, the actions cannot be compared)"
            elif action and roles.get("previous_action") and self._repeats(name, action):
                found[name] = "it is the previous action, which `previous_action` adds"
        return {name: found[name] for name in names if name in found}

    def _unfit(self, name: str) -> str | None:
        cells, words = self.rows[name], set(words_of(name))
        if name in self.contents.unreadable:
            return "dates, or a mixture of numbers and text"
        if cells.nunique() < 2:
            return "it has no two different values"
        if words & {"id", "unnamed", "subjid", "usubjid"} or words == {"index"}:
            return "an identifier"
        if isinstance(cells.dtype, pd.CategoricalDtype) and cells.nunique() > MANY_LEVELS:
            return f"text with over {MANY_LEVELS} levels"
        return None

    def _tells(self, name: str, other: Cells) -> bool:
        if self.contents.levels(name) > min(MAX_ACTIONS, len(self.rows) / LEAST_EPISODES):
            return False
        return bool(other.groupby(self.rows[name], observed=True, dropna=False).nunique().max() == 1)

    def _repeats(self, name: str, action: str) -> bool:
        """What went before an episode's first row is worth keeping."""
        tells_more = self.rows[name][~self.episode.duplicated()].nunique() > 1
        is_few = self.contents.levels(name) <= FEW_LEVELS
        return (
            is_few
            and not tells_more
            and holds_previous_action(self.rows[name], self.rows[action], self.episode)
        )


def next_states(state: Sequence[str], others: Sequence[str]) -> list[str]:
    """``next_sbp`` or ``sbp_next`` for ``sbp``, if every state column has one."""
    later = {plain(re.sub("(?i)next", "", name)): name for name in others if "next" in words_of(name)}
    return [later[plain(name)] for name in state] if all(plain(name) in later for name in state) else []


def _days(spans: Cells) -> Cells:
    return pd.Series(in_days(spans), spans.index)
