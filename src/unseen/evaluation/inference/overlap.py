"""How a policy's weights are spread over the log, from every fold of every repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.numerics import TINY
from unseen.evaluation.stops import AT_HORIZON, ENDS
from unseen.transitions import Transitions

QUANTILES = {"q50": 0.5, "q90": 0.9, "q99": 0.99}


@dataclass(frozen=True, eq=False)
class Support:
    """Sums over held-out rows, which add up over types and folds."""

    unsupported: float
    """The policy's visits to actions or states that the training rows lack."""
    visits: float
    starts: float
    """The visits at which it takes over."""
    by_step: Floats
    """Under a horizon, the visits at each step whose action is lacking. Otherwise empty."""
    bounded_rows: float

    def __add__(self, other: "Support") -> "Support":
        return Support(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def unsupported_share(self, is_final: bool) -> float:
        """Under a horizon, all that follows such a visit is a guess too. So the share is at least the worst
        step's and, where the value ``is_final``, that of the episodes with any such visit."""
        if self.visits <= 0:
            return 1.0
        by_step = np.minimum(self.by_step / (self.starts + TINY), 1)
        of_episodes = 1 - np.prod(1 - by_step) if is_final else by_step.max(initial=0)
        return min(1.0, max(self.unsupported / self.visits, float(of_episodes)))


@dataclass(frozen=True, eq=False)
class FoldOverlap:
    weights: Floats
    """Per held-out row."""
    support: Support
    added_penalty: float
    by_type: Floats
    """(types, 2): each type's sum of squared weights, and its rows."""


@dataclass(frozen=True, eq=False)
class PooledOverlap:
    figures: dict[str, float]
    """The columns of `Evaluation.overlap`."""
    added_penalty: float
    worst_fold: float | None
    """The largest ratio of a type's root mean square weight in one fold to that in the others, if there
    are several types."""
    effective_events: float | None
    """For a risk, the effective number of events, or of episodes that close without one if that is less."""

    @classmethod
    def pool(
        cls, log: Transitions, held_out: Sequence[Flags], folds: Sequence[FoldOverlap], is_risk: bool
    ) -> "PooledOverlap":
        weights, repeats = np.zeros(len(log)), np.sum(held_out) / log.n_subjects
        for flags, fold in zip(held_out, folds, strict=True):
            weights[flags[log.subject]] += fold.weights / repeats
        figures, support = _describe(log, weights), reduce(add, (fold.support for fold in folds))
        figures["unsupported_share"] = support.unsupported_share(is_risk or log.outcome is not None)
        figures["bounded_rows"] = support.bounded_rows / repeats
        sums = np.array([fold.by_type for fold in folds])
        own, others = ((part[..., 0] + 1) / (part[..., 1] + 1) for part in (sums, sums.sum(axis=0) - sums))
        worst = float(np.sqrt((own / others).max())) if sums.shape[1] > 1 else None
        return cls(
            figures,
            float(np.mean([fold.added_penalty for fold in folds])),
            worst,
            _events(log, weights) if is_risk else None,
        )


def _events(log: Transitions, weights: Floats) -> float:
    assert isinstance(log, FollowedLog)
    final = log.has_reward & np.isin(log.stop, (ENDS, AT_HORIZON))
    sizes = (np.abs(weights[final & (log.reward == value)]) for value in (0, 1))
    return min(float(size.sum() ** 2 / (size @ size + TINY)) for size in sizes)


def _describe(log: Transitions, weights: Floats) -> dict[str, float]:
    size = np.abs(weights).astype(float) + TINY
    per_subject = np.bincount(log.subject, size / size.max())
    effective = float(size.sum() ** 2 / (size @ size)) if weights.any() else 0.0
    return {
        "effective_size": effective,
        "effective_share": effective / len(weights),
        "effective_subjects": float(per_subject.sum() ** 2 / (per_subject @ per_subject)),
        "mean_weight": float(weights.mean()),
        "max_weight": float(size.max()),
        "negative_share": float(size[weights < 0].sum() / size.sum()),
        **dict(zip(QUANTILES, np.quantile(weights, list(QUANTILES.values())).tolist(), strict=True)),
    }
