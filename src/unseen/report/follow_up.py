"""How episodes left a study with a horizon, counted by the rule of `unseen.disclosure`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import pandas as pd

from unseen.disclosure import LEAST_HOST, Group, Rule, Units

EVENTS, ENDS, LOST, COMPLETED = "events", "ends", "lost", "completed"
MOST_PERIODS = 6
"""As many numbers as fit under a figure's axis."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    leaving: pd.DataFrame
    """Episodes by the step at which they leave and by how. Those that complete it leave after the last."""
    rule: Rule
    episodes: Units
    subjects: dict[str, int]
    """At least so many left in each way. It matters where they have several episodes."""

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        rule: Rule,
        episodes: Units,
        subjects: dict[str, int],
        *,
        is_risk: bool,
        is_timed: bool,
    ) -> "FollowUp":
        """From `Evaluation.follow_up`. Unless ``is_timed``, it only matters whether an outcome is known."""
        leaving = table[[EVENTS, ENDS, LOST]].reset_index(drop=True).assign(**{COMPLETED: 0})
        completed = max(int(table["episodes"].iloc[-1] - leaving.iloc[-1].sum()), 0)
        leaving.loc[len(leaving)] = [0, 0, 0, completed]
        if not is_risk:  # a discounted event is one more end
            leaving[ENDS] += leaving.pop(EVENTS)
        if not is_timed:
            leaving[COMPLETED] += leaving.pop(ENDS)
        return cls(leaving, rule, episodes, subjects)

    @cached_property
    def whole(self) -> int | None:
        return self.rule.count(self.episodes.group(int(self.leaving.to_numpy().sum())))

    @cached_property
    def totals(self) -> dict[str, int | None]:
        """None where withheld. Usual care's risk gives the events, so they can hide no few of another way."""
        sums = {str(way): int(n) for way, n in self.leaving.sum().items()}
        groups = [
            Group(n, max(self.episodes.group(n).subjects, self.subjects.get(way, 0)))
            for way, n in sums.items()
        ]
        sides = (groups[0].subjects, sum(group.subjects for group in groups[1:]))
        if sums.get(EVENTS) and not any(map(self.rule.is_few, sides)):
            return dict(zip(sums, [self.rule.count(groups[0]), *self.rule.counts(groups[1:])], strict=True))
        return dict(zip(sums, self.rule.counts(groups), strict=True))

    @cached_property
    def under_observation(self) -> dict[int, int]:
        """After some numbers of steps, how many have not left. The few of a withheld way never leave."""
        if self.whole is None:
            return {}
        hidden = [int(self.leaving[way].sum()) for way, n in self.totals.items() if n is None]
        if hidden and not (all(map(self._is_few, hidden)) and self.whole >= LEAST_HOST):
            return {0: self.whole}
        n_steps, everyone = len(self._early), int(self.leaving.to_numpy().sum())
        stride = _stride(n_steps)
        steps = (step for step in range(stride, n_steps, stride) if n_steps - step >= stride / 2)
        left = {step: everyone - int(self._early[:step].to_numpy().sum()) for step in (0, *steps)}
        counts = {step: self.rule.count(self.episodes.group(n)) for step, n in left.items()}
        return {step: n for step, n in (counts | {n_steps: self.totals[COMPLETED]}).items() if n is not None}

    @cached_property
    def periods(self) -> pd.DataFrame:
        """``start, stop, episodes`` and each way of leaving that has a total. No period has a few of one."""
        early, observed, edges = self._early, self.under_observation, [0]
        for cut in (step for step in observed if 0 < step < len(early)):
            if not any(map(self._is_few, (*early[edges[-1] : cut].sum(), *early[cut:].sum()))):
                edges.append(cut)
        return pd.DataFrame(
            {"start": start, "stop": stop, "episodes": observed[start]}
            | {str(way): self.rule.rounded(n) for way, n in early[start:stop].sum().items()}
            for start, stop in pairwise([*edges, len(early)] if observed else [])
        )

    @cached_property
    def _early(self) -> pd.DataFrame:
        return self.leaving[[way for way, n in self.totals.items() if n is not None and way != COMPLETED]][
            :-1
        ]

    def _is_few(self, n: int) -> bool:
        return self.rule.is_few(self.episodes.group(int(n)).subjects)


def _stride(n_steps: int) -> int:
    """A round number of steps."""
    strides = (digit * 10**power for power in range(len(str(n_steps))) for digit in (1, 2, 5))
    return next((stride for stride in strides if n_steps <= MOST_PERIODS * stride), n_steps // 2)
