"""What `unseen init` has found of a table's study so far, and the rule by which a part counts as settled.

Contents alone never say what a column means. A part is settled only if the one column that could play it
bears its very name. All else is for the user to say.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from unseen.cli.answers import Answers, Open
from unseen.sources.table.contents import Contents
from unseen.sources.table.header import words_of

NAMES = {
    "subject": r"(subject|patient|participant|person)( ?id)?|id|u?subjid",
    "time": r"(visit ?)?(time|date|day|week|month)|visit|t|t?start|step|period",
    "action": r"action|a|treat(ed|ment)?|trt[pa]?|arm",
    "outcome": r"reward|outcome|y|score|event|status|cnsr",
}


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

    @property
    def settled(self) -> dict[str, Any]:
        return {role: value for role, value in self.roles.items() if not isinstance(value, Open)}

    @property
    def free(self) -> list[str]:
        """The columns that have no part yet."""
        parts = [
            part for role, part in self.settled.items() if role not in ("event", "competing", "censored")
        ]
        used = [name for part in parts for name in (part if isinstance(part, list) else [part])]
        return [name for name in self.contents.columns if name not in (*used, *self.taken)]

    def named(self, role: str, candidates: list[str]) -> str | None:
        named = [name for name in candidates if re.fullmatch(NAMES[role], " ".join(words_of(name)))]
        is_one = all(self.contents.are_alike(named[0], other) for other in named[1:])
        return named[0] if named and is_one else None


def cdisc_end(contents: Contents) -> str | None:
    """In CDISC's ADaM, AVAL is the time, and CNSR is 0 for the event and positive for censoring."""
    names = {name.lower(): name for name in contents.columns}
    return names.get("aval") if "cnsr" in names else None


def cdisc_endpoint(contents: Contents) -> str | None:
    """The column that tells apart several endpoints, each with a row per subject."""
    name = next((name for name in contents.columns if name.lower() == "paramcd"), None)
    return name if name and cdisc_end(contents) and contents.levels(name) > 1 else None
