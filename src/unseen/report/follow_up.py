"""How episodes left a study with a horizon, counted so that no small group shows or can be subtracted out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.report.aggregates import shown_groups

EVENTS, ENDS, LOST, COMPLETED = "events", "ends", "lost", "completed"
MOST_PERIODS = 6
"""As many numbers as fit under a figure's axis."""


@dataclass(frozen=True, eq=False)
class FollowUp:
    leaving: pd.DataFrame
    """Episodes by the step at which they leave and by how. Those that complete it leave after the last."""
    least: int
    """The smallest count, other than 0, that may be shown."""

    @classmethod
    def of(cls, table: pd.DataFrame, least: int, *, is_risk: bool, is_timed: bool) -> "FollowUp":
        """From `Evaluation.follow_up`. Unless ``is_timed``, it only matters whether an outcome is known."""
        leaving = table[[EVENTS, ENDS, LOST]].reset_index(drop=True).assign(**{COMPLETED: 0})
        completed = max(int(table["episodes"].iloc[-1] - leaving.iloc[-1].sum()), 0)
        leaving.loc[len(leaving)] = [0, 0, 0, completed]
        if not is_risk:  # a discounted event is one more end
            leaving[ENDS] += leaving.pop(EVENTS)
        if not is_timed:
            leaving[COMPLETED] += leaving.pop(ENDS)
        return cls(leaving, least)

    @cached_property
    def totals(self) -> dict[str, int | None]:
        """None where withheld. Those that are withheld are at least two, and together not small."""
        sums = self.leaving.sum()
        some = sums[sums > 0]
        withheld = some.index[~shown_groups(some.to_numpy(), self.least)]
        return {str(way): None if way in withheld else int(n) for way, n in sums.items()}

    @cached_property
    def under_observation(self) -> dict[int, int]:
        """After some numbers of steps, how many have not left. No two differ by a small count.

        The count at the horizon is a total, and is withheld with it.
        """
        n_steps, gone = len(self.leaving) - 1, self.leaving.sum(axis=1).to_numpy()
        stride = _stride(n_steps)
        wanted = [step for step in range(stride, n_steps, stride) if n_steps - step >= stride / 2]
        if self.totals[COMPLETED] is None:
            cuts = _safe_cuts(gone[:, None], wanted, self.least)
        elif 0 < gone[:-1].sum() < self.least:
            cuts = []
        else:
            cuts = [*_safe_cuts(gone[:-1, None], wanted, self.least), n_steps]
        return {step: int(gone[step:].sum()) for step in (0, *cuts)}

    @cached_property
    def periods(self) -> pd.DataFrame:
        """``start, stop, episodes`` and each way of leaving. Empty if a total is withheld.

        A period begins where a number under observation is given, so the two tell nothing more together.
        """
        if None in self.totals.values():
            return pd.DataFrame()
        early, observed = self.leaving.drop(columns=COMPLETED)[:-1], self.under_observation
        wanted = [step for step in observed if 0 < step < len(early)]
        edges = [0, *_safe_cuts(early.to_numpy(), wanted, self.least), len(early)]
        return pd.DataFrame(
            {"start": start, "stop": stop, "episodes": observed[start], **early[start:stop].sum()}
            for start, stop in pairwise(edges)
        )


def _stride(n_steps: int) -> int:
    """A round number of steps."""
    strides = (digit * 10**power for power in range(len(str(n_steps))) for digit in (1, 2, 5))
    return next((stride for stride in strides if n_steps <= MOST_PERIODS * stride), n_steps // 2)


def _safe_cuts(counts: Ints, wanted: list[int], least: int) -> list[int]:
    """Those of the wanted rows at which a (steps, ways) table can be cut so that no part has a small sum."""
    cuts = [0]
    for cut in wanted:
        sums = np.append(counts[cuts[-1] : cut].sum(axis=0), counts[cut:].sum(axis=0))
        if not ((sums > 0) & (sums < least)).any():
            cuts.append(cut)
    return cuts[1:]
