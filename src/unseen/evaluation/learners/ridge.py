"""Ridge penalties for a linear nuisance, chosen by the loss on one half of a fit to the other half."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.numerics import absolute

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


def _matrices(penalties: list[Penalty], kinds: Ints, n_actions: int) -> Floats:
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

    @property
    def targets(self) -> Floats:
        return np.asarray(self.known + (self.carried @ self.references[..., None])[..., 0])

    def fits(self, penalties: Floats, used: Flags) -> Floats:
        """For each penalty matrix on the ``used`` coefficients, each half's solution."""
        fits = np.zeros((len(penalties), *self.known.shape, 1))
        systems = (self.grams - self.carried).compress(used, axis=1).compress(used, axis=2)
        fits[:, :, used] = np.linalg.solve(systems + penalties[:, None], self.known[None, :, used, None])
        return fits[..., 0]

    def excess_losses(self, penalties: Floats, used: Flags, curvature: Floats) -> Floats:
        """For each penalty matrix on the ``used`` coefficients, the held-out loss less the references'."""
        references = self.references[..., None]
        moves = (
            self.fits(penalties, used)[:, ::-1, ..., None] - references
        )  # each half judges the other's fit
        slopes = self.targets[..., None] - self.grams @ references
        return np.asarray((moves * (curvature @ moves - 2 * slopes)).reshape(len(penalties), -1).sum(axis=1))

    def curvature(self, is_signed: bool) -> Floats:
        """Of the loss. A Gram matrix with a negative direction would reward a wild fit."""
        return absolute(self.grams) if is_signed else self.grams


def choose_penalty(
    sums: HalfSums, kinds: Ints, curvature: Floats, reference_loss: float, n_rows: float
) -> tuple[Penalty, Choice]:
    """Start with the design alone, then offer the curves, then the trees, each at its best penalty."""
    n_actions = sums.known.shape[-1] // len(kinds)

    def best(start: Penalty, name: str, ladder: tuple[float, ...]) -> tuple[float, Penalty]:
        tried = [Penalty(**vars(start) | {name: value}) for value in ladder]
        used = tried[0].values(kinds) < OFF  # ladders rise
        matrices = _matrices(tried, kinds[used], n_actions)
        excess = sums.excess_losses(matrices, np.tile(used, n_actions), curvature)
        return (reference_loss + float(excess.min())) / n_rows, tried[int(excess.argmin())]

    start = best(Penalty(), "tie", (0.0, *RIDGES[2:], OFF))[1] if n_actions > 1 else Penalty()
    found = {"linear": best(start, "design", (*RIDGES, OFF))}
    for kind, name in ((CURVE, "curves"), (TREE, "trees")):
        if (kinds == kind).any():
            so_far = min(found.values(), key=lambda pair: pair[0])[1]
            found[f"with {name}"] = best(so_far, name, RIDGES)
    chosen = min(found, key=lambda name: found[name][0])
    return found[chosen][1], Choice({name: loss for name, (loss, _) in found.items()}, chosen)


class Chain(NamedTuple):
    """gramᵢ·βᵢ = knownᵢ + carriedᵢ·βᵢ₋₁. Each array's axes are the groups of rows, the links, and its own."""

    grams: Floats
    carried: Floats
    known: Floats

    def solve(self, penalties: Floats, used: Flags | None = None) -> Floats:
        """(penalties, groups, links, coefficients), of which only the ``used`` are not zero."""
        at = np.arange(self.known.shape[-1]) if used is None else np.flatnonzero(used)
        fits = np.zeros((len(penalties), *self.known.shape))
        for link in range(self.known.shape[1]):
            right = self.known[:, link, :, None] + self.carried[:, link] @ fits[:, :, link - 1, :, None]
            systems = self.grams[:, link].take(at, axis=1).take(at, axis=2) + penalties[:, None]
            fits[:, :, link, at] = np.linalg.solve(systems, right[:, :, at])[..., 0]
        return fits


@dataclass(frozen=True, eq=False)
class ChainSums(HalfSums):
    """`HalfSums` with an axis of links after that of the halves. Each link is judged on its own rows."""

    fitted: Chain
    """What is solved, which may borrow the rows of other links."""

    @property
    def targets(self) -> Floats:
        before = np.roll(self.references, 1, axis=1)  # the first link carries nothing
        return np.asarray(self.known + (self.carried @ before[..., None])[..., 0])

    def fits(self, penalties: Floats, used: Flags) -> Floats:
        return self.fitted.solve(penalties, used)
