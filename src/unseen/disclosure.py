"""Statistical disclosure control: the one rule for every count and label in what may leave the machine.

The threshold is that of the CMS cell size suppression policy, but it counts subjects, whatever the cell
counts. Other counts are rounded, as OpenSAFELY's are, so that a difference between two tables, or two
analyses, gives no small one back. The module imports no numerical library, so any stage may use it.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

MIN_GROUP = 11
"""The fewest subjects that a shared figure may describe."""
LEAST_HOST = 100
"""Subjects. In a smaller group, the few that it took in could be over a tenth."""
WITHHELD = "withheld"
PLAIN_LABELS = ("0", "1", "0.0", "1.0", "False", "True")


class Group(NamedTuple):
    """Some rows, episodes or subjects, and how many subjects they belong to."""

    size: int
    subjects: int

    @classmethod
    def of(cls, subjects: Collection[object]) -> "Group":
        """From each member's subject."""
        return cls(len(subjects), len(set(subjects)))

    @classmethod
    def of_subjects(cls, number: int) -> "Group":
        return cls(number, number)


class Units:
    """The rows or episodes of a log, for a count of them that does not say whose they are."""

    def __init__(self, per_subject: Iterable[int]) -> None:
        self._most = [0, *accumulate(sorted((int(n) for n in per_subject if n), reverse=True))]
        self.total = self._most[-1]

    def group(self, size: int) -> Group:
        """With the fewest subjects that could have so many."""
        return Group(size, bisect_left(self._most, min(size, self.total)) + max(size - self.total, 0))


@dataclass(frozen=True)
class Rule:
    """None, or NaN for a share, stands for what is withheld. Zero describes nobody, and is shown."""

    least: int
    unit: int

    def is_few(self, subjects: float) -> bool:
        return self.least > 1 and 0 < subjects < self.least

    def rounded(self, size: float) -> int:
        return self.unit * math.floor(size / self.unit + 0.5)

    def count(self, group: Group) -> int | None:
        """Of a group that is no part of a known total."""
        return None if self.is_few(group.subjects) else self.rounded(group.size)

    def places(self, groups: Sequence[Group]) -> list[int | None]:
        """For the groups that make up a total: the position of the one that each is counted in.

        A few join the largest group, so nothing that is shown depends on how few they are, even if the total
        is known exactly. If that group is small, it is withheld with them.
        """
        few = [i for i, group in enumerate(groups) if self.is_few(group.subjects)]
        others = (i for i, group in enumerate(groups) if group.size and i not in few)
        host = max(others, key=lambda i: groups[i].size, default=None)
        joined = [*few, *([host] if few and host is not None else [])]
        if sum(groups[i].subjects for i in joined) < LEAST_HOST:
            host = None
        return [host if i in joined else i for i in range(len(groups))]

    def counts(self, groups: Sequence[Group]) -> list[int | None]:
        """Of the groups that make up a total."""
        places = self.places(groups)
        sizes = dict.fromkeys(places, 0)
        for group, place in zip(groups, places, strict=True):
            sizes[place] += group.size
        return [self.rounded(sizes[i]) if place == i else None for i, place in enumerate(places)]

    def part(self, members: Group, rest: Group) -> int | None:
        return self.counts([members, rest])[0]

    def share(self, share: float, units: Units) -> float:
        """A share is a count too, once it is multiplied by its total."""
        if self.unit == 1 or not 0 < share < 1:
            return share
        size = min(max(round(share * units.total), 1), units.total - 1)
        if any(self.is_few(units.group(own).subjects) for own in (size, units.total - size)):
            return math.nan
        return self.rounded(size) / self.rounded(units.total)

    def describes(self, subjects: Sequence[int]) -> list[bool]:
        """Which groups of a total may have a statistic, such as a mean, which no rounding protects.

        If those without are together still few, the next smallest has none either, or the overall statistic
        would give theirs.
        """
        shown = [number >= self.least for number in subjects]
        if self.is_few(sum(n for n, flag in zip(subjects, shown, strict=True) if not flag)) and any(shown):
            shown[min((i for i, flag in enumerate(shown) if flag), key=subjects.__getitem__)] = False
        return shown

    def names(self, label: object, subjects: int, given: str = "") -> bool:
        """Whether a value in the data may be spelt out. ``given`` is text that the user has shared anyway."""
        is_given = re.search(rf"(?<![\w.]){re.escape(str(label))}(?!\w)", given) is not None
        return is_given or str(label) in PLAIN_LABELS or not self.is_few(subjects)


SHARED = Rule(least=MIN_GROUP, unit=10)
EXACT = Rule(least=1, unit=1)
"""For what stays on the machine."""


def shared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Every status in a table must be listed, however rare, so those lists' words are the data's."""
    if not (columns := settings.get("columns")):
        return settings
    lists = {key: columns[key] for key in ("competing", "censored") if key in columns}
    shown = {key: [WITHHELD if isinstance(code, str) else code for code in lists[key]] for key in lists}
    return settings | {"columns": columns | shown}


def roughly(share: float) -> str:
    """For rows whose subjects are not known, and whose total is not given either."""
    if share in (0, 1):
        return "all" if share else "none"
    return "under 5%" if share < 0.05 else "over 95%" if share > 0.95 else f"about {5 * round(20 * share)}%"
