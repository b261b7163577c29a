"""Gradient training: the unquantised warm start, and the quantised model with its three-part loss."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from unseen.factors.adam import Adam
from unseen.factors.network import Network
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import BATCH_ROWS, Steps

FUSED = torch.__version__ >= "2.4"
"""Whether Adam has its faster, fused form on a CPU. torch compares versions, not text."""

HELD_OUT_SHARE = 0.12
CHOICE_SHARE = 0.25
"""Choosing the number of types takes more held-out steps than choosing when to stop."""
WATCHED_ROWS = 50_000

Loss = Callable[[Tensor, Steps, float], Tensor]
"""From a batch's individuals, their steps and the share of training done, to the batch's total loss."""


@dataclass(frozen=True, eq=False)
class Split:
    """Steps to train on, and held-out steps of the same individuals that say when to stop.

    The held-out score asks what a type is for: does it predict steps that it was not inferred from?
    """

    everything: Steps
    train: Steps
    held_out: Steps

    @classmethod
    def draw(cls, steps: Steps, share: float) -> Self:
        """From one seed, a larger share holds out all that a smaller one does."""
        count = math.ceil(share * len(steps))
        order = torch.randperm(len(steps)).to(steps.individual.device)
        return cls(steps, steps.rows(order[count:].sort().values), steps.rows(order[:count].sort().values))

    def of(self, chosen: Tensor) -> "Split":
        return Split(self.everything.of(chosen), self.train.of(chosen), self.held_out.of(chosen))

    def sample(self, n_rows: int, n_individuals: int = 200) -> "Split":
        """Random individuals who have a step: enough for about ``n_rows``, and at least ``n_individuals``."""
        present = self.everything.lengths.nonzero()[:, 0]
        count = max(n_individuals, n_rows * len(present) // len(self.everything))
        return self.of(present[torch.randperm(len(present))[:count]])


def n_updates(steps: Steps, settings: TypeSettings) -> int:
    return settings.updates or min(max(500, 25 * len(steps) // BATCH_ROWS), 3000)


def descend(
    module: nn.Module,
    steps: Steps,
    loss: Loss,
    score: Callable[[], float],
    updates: int,
    rate: float,
    checks: int,
) -> float:
    """Adam with a cosine schedule. Leaves ``module`` as it was at the best of its ``checks`` scores."""
    optimiser = Adam(module.parameters())
    best, kept = score(), deepcopy(module.state_dict())
    for update, (chosen, batch) in zip(range(1, updates + 1), steps.batches(), strict=False):
        share = min(update / 10, 0.51 + 0.49 * math.cos(math.pi * update / updates))
        optimiser.step(loss(chosen, batch, update / updates) / len(batch), rate * share)
        if (updates - update) % max(1, updates // checks) == 0 and (current := score()) > best:
            best, kept = current, deepcopy(module.state_dict())
    module.load_state_dict(kept)
    return best


def train_unquantised(network: Network, split: Split, settings: TypeSettings) -> None:
    """Maximise E_q log p(trajectory | z) − KL(q(z) ‖ N(0, I)).

    The divergence switches off the directions of z that hold only noise, so that clustering sees the rest.
    Its weight rises from zero, or weak directions would be switched off before they are found.

    Two models are trained, and the one that predicts better is kept. In one, z only shifts the outcomes
    and their response to the action. In the other it may change anything, but among many columns so wide
    a search can bury a weak type in noise.
    """

    def loss(_: Tensor, batch: Steps, done: float) -> Tensor:
        mean, variance = network.encoder(batch)
        fit: Tensor = network.decoder(batch, mean + variance.sqrt() * torch.randn_like(mean)).sum()
        divergence: Tensor = 0.5 * (mean.square() + variance - variance.log() - 1).sum()
        return min(1.0, 10 * done) * divergence - fit

    watched = split.sample(WATCHED_ROWS)

    def score() -> float:
        return _held_out(network, watched, network.encode(watched.train)[0])

    updates, rate = math.ceil(0.55 * n_updates(split.train, settings)), settings.learning_rate
    untrained = deepcopy(network.state_dict())
    network.decoder.simple = True
    simple_score = descend(network, split.train, loss, score, updates, rate, 6)
    network.decoder.simplify()
    simple = deepcopy(network.state_dict())
    network.load_state_dict(untrained)
    if descend(network, split.train, loss, score, updates, rate, 8) < simple_score:
        network.load_state_dict(simple)


def train_quantised(network: Network, split: Split, settings: TypeSettings) -> float:
    """Minimise reconstruction + β·quantisation + α·commitment, and return the held-out score."""

    def loss(_: Tensor, batch: Steps, done: float) -> Tensor:
        code, quantisation, commitment = network.quantiser(network.encoder(batch)[0])
        pull = settings.quantisation_weight * quantisation + settings.commitment_weight * commitment
        total: Tensor = (pull * batch.lengths).sum() - network.decoder(batch, code).sum()
        return total

    def score() -> float:
        quantiser = network.quantiser
        return _held_out(network, split, quantiser.codes[quantiser.nearest(network.encode(split.train)[0])])

    updates, rate = n_updates(split.train, settings), settings.learning_rate
    if settings.warm_start:
        return descend(network, split.train, loss, score, max(1, updates // 10), rate / 5, 2)
    return descend(network, split.train, loss, score, updates, rate, 20)


@torch.no_grad()
def _held_out(network: Network, split: Split, codes: Tensor) -> float:
    return float(network.decoder(split.held_out, codes).mean())
