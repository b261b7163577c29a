"""Ridge penalties for a linear nuisance, chosen by the loss on one half of a fit to the other half."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from unseen.arrays import Flags, Floats, Ints

FREE, DESIGN, CURVE, TREE = range(4)
"""The kinds of feature, each with a penalty of its own. The intercept is free."""

SOLVABLE = 1e-6
"""In rows' worth, like all penalties here. It only keeps an empty cell or a missing action solvable."""
OFF = 1e10
"""More rows than any log has: it removes the features, or makes the actions' slopes equal."""
RIDGES = (0.3, 3.0, 30.0, 300.0, 3_000.0, 30_000.0)
"""On standardised features. The loss is flat near its minimum, so steps of ten are fine enough."""


@dataclass(frozen=True)
class Penalty:
    design: float = RIDGES[1]
    curves: float = OFF
    trees: float = OFF
    tie: float = 0.0
    """On the differences between the actions' slopes."""

    def values(self, kinds: Ints) -> Floats:
        return np.array([SOLVABLE, self.design, self.curves, self.trees])[kinds]

    def matrix(self, kinds: Ints, n_actions: int) -> Floats:
        """For the coefficients of each action in turn."""
        if not self.tie:
            return np.diag(np.concatenate([self.values(kinds)] * n_actions))
        return np.asarray(_matrices([self], kinds, n_actions)[0])


def _matrices(penalties: Sequence[Penalty], kinds: Ints, n_actions: int) -> Floats:
    table = np.array([[SOLVABLE, own.design, own.curves, own.trees, own.tie] for own in penalties])
    size, same = len(kinds), np.eye(n_actions)[..., None]
    ties = table[:, -1, None, None, None] * (kinds != FREE) * (same - 1 / n_actions)
    blocks = np.zeros((len(penalties), n_actions, size, n_actions, size))
    np.einsum("paibi->pabi", blocks)[...] = table[:, None, None, kinds] * same + ties
    return blocks.reshape(len(penalties), n_actions * size, -1)


@dataclass(frozen=True)
class Choice:
    """What a fold tried for one nuisance."""

    losses: dict[str, float]
    """Each learner's held-out loss per row, at its best penalty."""
    chosen: str


class HeldOutLoss(Protocol):
    def excess_losses(self, penalties: Sequence[Penalty]) -> Floats:
        """For each penalty, the held-out loss less that of a rough solution."""


def in_use(penalties: Sequence[Penalty], kinds: Ints) -> Flags:
    """The features that some penalty leaves in."""
    return np.asarray(np.min([own.values(kinds) for own in penalties], axis=0) < OFF)


def excess_losses(fits: Floats, rough: Floats, slopes: Floats, curvature: Floats) -> Floats:
    """Of a quadratic loss with these ``slopes`` at the ``rough`` fit. Each half judges the other's fit."""
    moves = (fits[:, ::-1] - rough)[..., None]
    return np.asarray(
        (moves * (curvature @ moves - 2 * slopes[..., None])).reshape(len(fits), -1).sum(axis=1)
    )


@dataclass(frozen=True, eq=False)
class HalfSums:
    """A fixed point on each half of the training subjects: gram·β = known + carried·β.

    Each half has a rough solution of its own, which makes its right side the target of a regression. The
    other half's fits are scored on that. One shared solution would pass its noise off as signal in both.
    """

    grams: Floats
    carried: Floats
    known: Floats
    references: Floats
    kinds: Ints
    curvature: Floats
    """Of the loss: ``grams``, with any negative direction turned, since that would reward a wild fit."""

    @property
    def targets(self) -> Floats:
        return np.asarray(self.known + (self.carried @ self.references[..., None])[..., 0])

    def excess_losses(self, penalties: Sequence[Penalty]) -> Floats:
        n_actions, features = self.known.shape[-1] // len(self.kinds), in_use(penalties, self.kinds)
        used, matrices = np.tile(features, n_actions), _matrices(penalties, self.kinds[features], n_actions)
        fits = np.zeros((len(penalties), *self.known.shape, 1))
        systems = (self.grams - self.carried).compress(used, axis=1).compress(used, axis=2)
        fits[:, :, used] = np.linalg.solve(systems + matrices[:, None], self.known[None, :, used, None])
        slopes = self.targets - (self.grams @ self.references[..., None])[..., 0]
        return excess_losses(fits[..., 0], self.references, slopes, self.curvature)


def choose_penalty(
    sums: HeldOutLoss, kinds: Ints, n_actions: int, reference_loss: float, n_rows: float
) -> tuple[Penalty, Choice]:
    """Start with the design alone, then offer the curves, then the trees, each at its best penalty."""

    def best(start: Penalty, name: str, ladder: tuple[float, ...]) -> tuple[float, Penalty]:
        tried = [Penalty(**vars(start) | {name: value}) for value in ladder]
        excess = sums.excess_losses(tried)
        return (reference_loss + float(excess.min())) / n_rows, tried[int(excess.argmin())]

    start = best(Penalty(), "tie", (0.0, *RIDGES[2:], OFF))[1] if n_actions > 1 else Penalty()
    found = {"linear": best(start, "design", (*RIDGES, OFF))}
    for kind, name in ((CURVE, "curves"), (TREE, "trees")):
        if (kinds == kind).any():
            so_far = min(found.values(), key=lambda pair: pair[0])[1]
            found[f"with {name}"] = best(so_far, name, RIDGES)
    chosen = min(found, key=lambda name: found[name][0])
    return found[chosen][1], Choice({name: loss for name, (loss, _) in found.items()}, chosen)
