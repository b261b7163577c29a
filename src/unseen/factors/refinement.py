"""EM on the decoder's likelihood (ours): p(trajectory) = Σₖ πₖ Πₜ p(s′ₜ, rₜ | sₜ, aₜ, eₖ)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.factors.decoder import Context
from unseen.factors.network import Network
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps
from unseen.factors.training import Split, descend, n_updates

PSEUDO_COUNT = 0.1
"""Added to each type's expected count, so that no share is exactly zero."""
LEAST_WEIGHT = 1e-3
"""An individual with less of a type does not move its code."""
WORTH_COPYING = 0.7
"""Picking out a type's members pays only below this share of the individuals."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """Codes, their shares, and how well they explain some individuals."""

    codes: Tensor
    log_shares: Tensor
    likelihoods: Tensor
    """Per individual and code."""

    @classmethod
    def of(cls, codes: Tensor, likelihoods: Tensor) -> "Mixture":
        """The mixture with the most likely shares."""
        relative = likelihoods.softmax(1)
        shares = relative.new_ones(len(codes))
        for _ in range(30):
            counts = shares * (relative.T @ (1 / (relative @ shares))) + PSEUDO_COUNT
            shares = counts / counts.sum()
        return cls(codes.detach(), shares.log(), likelihoods)

    @property
    def posterior(self) -> Tensor:
        return (self.likelihoods + self.log_shares).softmax(1)

    @property
    def log_likelihood(self) -> float:
        return float((self.likelihoods + self.log_shares).logsumexp(1).sum())


def fit_codes(network: Network, steps: Steps, start: Tensor | Mixture, rounds: int = 4) -> Mixture:
    """EM for the codes and shares alone, with the decoder held fixed.

    The M-step is one Newton step. Its curvature is the outer product of the steps' scores, and it is
    halved until the code's part of the expected log-likelihood rises. The ``start`` is codes, or their
    mixture on these steps.
    """
    mixture = start if isinstance(start, Mixture) else Mixture.of(start, network.likelihoods(steps, start))
    for _ in range(rounds):
        posterior, before = mixture.posterior, mixture.log_likelihood
        codes, likelihoods = mixture.codes.clone(), mixture.likelihoods.clone()
        moves = newton_steps(network, steps, codes, posterior)
        waiting = torch.arange(len(codes), device=codes.device)
        for size in (1.0, 0.3):
            proposal = codes[waiting] + size * moves[waiting]
            table = network.likelihoods(steps, proposal)
            better = (posterior[:, waiting] * (table - likelihoods[:, waiting])).sum(0) > 0
            codes[waiting[better]], likelihoods[:, waiting[better]] = proposal[better], table[:, better]
            if not len(waiting := waiting[~better]):
                break
        mixture = Mixture.of(codes, likelihoods)
        if mixture.log_likelihood - before < 0.3:
            break
    return mixture


def row_scores(network: Network, context: Context, codes: Tensor) -> Tensor:
    """(code, rows): the gradient of each row's log-likelihood in its own column of ``codes``."""
    codes = codes.detach().requires_grad_()
    with torch.enable_grad():
        return torch.autograd.grad(network.decoder.likelihood(context, codes).sum(), codes)[0]


@torch.no_grad()
def newton_steps(network: Network, steps: Steps, codes: Tensor, posterior: Tensor) -> Tensor:
    """For each code, towards the one that best explains its members, under a standard normal prior."""
    gradients, curvatures = -codes, torch.eye(codes.shape[1], device=codes.device).repeat(len(codes), 1, 1)
    weights = posterior.T.float()
    is_member = weights > LEAST_WEIGHT
    is_common = is_member.float().mean(1) > WORTH_COPYING

    def add(some: Steps, weights: Tensor, types: list[int]) -> None:
        sizes = [chunk.n_individuals for chunk in some.chunks]
        for chunk, part in zip(some.chunks, torch.split(weights, sizes, 1) if sizes else (), strict=True):
            context = network.decoder.context(chunk)
            for k in types:
                scores = row_scores(network, context, codes[k, :, None].repeat(1, len(chunk)))
                weighted = scores * part[k, chunk.individual]
                gradients[k] += weighted.sum(1)
                curvatures[k] += weighted @ scores.T

    if is_common.any():
        add(steps, weights * is_member, is_common.nonzero()[:, 0].tolist())
    for k in (~is_common).nonzero()[:, 0].tolist():
        add(steps.of(is_member[k].nonzero()[:, 0]), weights[:, is_member[k]], [k])
    moves: Tensor = torch.linalg.solve(curvatures, gradients[..., None])[..., 0]
    return moves


def held_out_likelihood(network: Network, split: Split, mixture: Mixture) -> Tensor:
    """Per individual, log p(held-out steps | training steps), for a mixture on the training steps."""
    log_posterior = (mixture.likelihoods + mixture.log_shares).log_softmax(1)
    return (log_posterior + network.likelihoods(split.held_out, mixture.codes)).logsumexp(1)


def sum_with_error(per_individual: Tensor) -> tuple[float, float]:
    return float(per_individual.sum()), float((per_individual - per_individual.mean()).norm())


def refine(network: Network, split: Split, settings: TypeSettings) -> float:
    """EM for the decoder and the codes together. Returns the held-out log-likelihood per step.

    Each check is an E-step. The gradient steps in between draw each individual's code from its posterior.
    """
    quantiser = network.quantiser
    posterior = torch.empty(0)

    def expect() -> float:
        nonlocal posterior
        mixture = Mixture.of(quantiser.codes, network.likelihoods(split.train, quantiser.codes))
        posterior = mixture.posterior
        quantiser.log_shares.copy_(mixture.log_shares)
        return float(held_out_likelihood(network, split, mixture).sum()) / len(split.held_out)

    def loss(chosen: Tensor, batch: Steps, _: float) -> Tensor:
        drawn = torch.multinomial(posterior[chosen], 1)[:, 0]
        total: Tensor = -network.decoder(batch, quantiser.codes[drawn]).sum()
        return total

    updates = max(1, n_updates(split.train, settings) // 3)
    return descend(network, split.train, loss, expect, updates, settings.learning_rate / 2, 8)


@torch.no_grad()
def locate(network: Network, steps: Steps, rounds: int = 4) -> Tensor:
    """Each individual's most probable continuous z: damped Newton steps from the encoder's guess."""
    found = []
    for chunk in steps.chunks:
        z, context = network.encode(chunk)[0], network.decoder.context(chunk)
        size, current = z.new_ones(len(z), 1), _log_posterior(network, chunk, context, z)
        for _ in range(rounds):
            scores = row_scores(network, context, chunk.by_row(z)).T.contiguous()
            curvature = chunk.total(scores[:, :, None] * scores[:, None]) + torch.eye(
                z.shape[1], device=z.device
            )
            proposal = z + size * torch.linalg.solve(curvature, chunk.total(scores) - z)
            reached = _log_posterior(network, chunk, context, proposal)
            better, current = (reached > current)[:, None], torch.fmax(reached, current)
            z, size = torch.where(better, proposal, z), torch.where(better, size, size / 3)
        found.append(z)
    return torch.cat(found)


def _log_posterior(network: Network, steps: Steps, context: Context, z: Tensor) -> Tensor:
    rows = network.decoder.likelihood(context, steps.by_row(z))
    return steps.total(rows.double()) - 0.5 * z.square().sum(1)
