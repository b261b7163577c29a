"""What an analysis concludes, and whether a specification's conclusion is the main one's."""

from dataclasses import dataclass
from enum import Enum
from typing import Any


@dataclass(frozen=True)
class Contrast:
    """In percentage points for a risk. A sum is given per step, so that discounts and horizons compare."""

    policy: str
    versus: str
    difference: float
    lower: float
    upper: float
    verdict: str
    is_clear_lead: bool
    """Whether it passed its checks and shows ``policy`` to be the better one."""
    text: str
    """The difference and its interval, rounded as on that analysis's own page."""


@dataclass(frozen=True)
class Conclusion:
    """What heads one analysis's page."""

    headline: str
    verdict: str
    estimator: str | None
    """The one that the page leads with."""
    estimator_name: str
    is_conditional: bool
    """Whether it supposes the record to be exact, for want of a correction that passed its checks."""
    compared: tuple[str, ...]
    """The policies that could be ranked, the best first. A lone policy is compared with usual care."""
    winner: str | None
    """The one that is clearly better than all the others, if there is one."""
    contrasts: tuple[Contrast, ...]
    """Both ways round, and those that failed their checks too."""
    scale: str
    """What a difference measures. Sizes compare only where this is the same."""
    yardstick: float | None
    """The width of usual care's interval on that scale: that of an interval known to be sane, if shown."""
    subjects: int

    @property
    def is_an_answer(self) -> bool:
        return len(self.compared) > 1

    @property
    def leads(self) -> set[tuple[str, str]]:
        return {(row.policy, row.versus) for row in self.contrasts if row.is_clear_lead}

    def contrast(self, policy: str, versus: str) -> Contrast | None:
        return next((row for row in self.contrasts if (row.policy, row.versus) == (policy, versus)), None)


@dataclass(frozen=True)
class Specified:
    name: str
    changes: dict[str, Any]
    conclusion: Conclusion


class Standing(Enum):
    """Each value completes "In 3 of the analyses, ..."."""

    HOLDS = "it holds"
    IF_EXACT = "it holds only if the record is exact"
    UNCLEAR = "the lead is not clear"
    OTHER_WINNER = "another policy is clearly best"
    REVERSED = "a clear lead is reversed"
    A_WINNER = "one policy is clearly best"
    INCOMPLETE = "not all of the same policies can be compared"
    NO_ANSWER = "the data give no answer"
    AN_ANSWER = "the data give an answer"


def standing(main: Conclusion, other: Conclusion) -> Standing:
    """A conclusion holds only if the same policies were compared, and no lead of the best is reversed."""
    if not other.is_an_answer:
        return Standing.NO_ANSWER
    if not main.is_an_answer:
        return Standing.AN_ANSWER
    if main.winner in other.compared and other.winner not in (None, main.winner):
        return Standing.OTHER_WINNER
    if any((behind, ahead) in other.leads for ahead, behind in main.leads if ahead == main.compared[0]):
        return Standing.REVERSED
    if not set(main.compared) <= set(other.compared):
        return Standing.INCOMPLETE
    if other.winner != main.winner:
        return Standing.UNCLEAR if main.winner else Standing.A_WINNER
    return Standing.IF_EXACT if other.is_conditional and not main.is_conditional else Standing.HOLDS
