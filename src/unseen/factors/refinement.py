"""EM on the decoder's likelihood (ours): p(trajectory) = Σₖ πₖ Πₜ p(s′ₜ, rₜ | sₜ, aₜ, eₖ)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unseen.factors.network import Network
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps
from unseen.factors.training import Split, descend, n_updates

PSEUDO_COUNT = 0.1
"""Added to each type's expected count, so that no share is exactly zero."""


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


def fit_codes(network: Network, steps: Steps, codes: Tensor, rounds: int = 4) -> Mixture:
    """EM for the codes and shares alone, with the decoder held fixed.

    The M-step is one Newton step. Its curvature is the outer product of the steps' scores, and it is
    halved until the code's part of the expected log-likelihood rises.
    """
    mixture = Mixture.of(codes, network.likelihoods(steps, codes))
    for _ in range(rounds):
        posterior, before = mixture.posterior, mixture.log_likelihood
        codes, likelihoods = mixture.codes.clone(), mixture.likelihoods.clone()
        moves = torch.stack(
            [
                newton_step(network, steps, code, weight)
                for code, weight in zip(codes, posterior.T, strict=True)
            ]
        )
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


def row_scores(network: Network, steps: Steps, codes: Tensor) -> Tensor:
    """Per row, the gradient of its log-likelihood in its individual's code."""
    per_row = codes.detach()[steps.individual].requires_grad_()
    alone = replace(steps, n_individuals=len(steps), individual=torch.arange(len(steps), device=codes.device))
    with torch.enable_grad():
        return torch.autograd.grad(network.decoder(alone, per_row).sum(), per_row)[0]


def newton_step(network: Network, steps: Steps, code: Tensor, weight: Tensor) -> Tensor:
    """Towards the code that best explains the weighted individuals, under a standard normal prior."""
    gradient, curvature = -code, torch.eye(len(code), device=code.device)
    members = (weight > 1e-3).nonzero()[:, 0]
    for chosen, chunk in steps.of(members).chunks():
        scores = row_scores(network, chunk, code.expand(chunk.n_individuals, -1))
        weighted = scores * weight[members[chosen]].float()[chunk.individual, None]
        gradient, curvature = gradient + weighted.sum(0), curvature + weighted.T @ scores
    move: Tensor = torch.linalg.solve(curvature, gradient)
    return move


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


def locate(network: Network, steps: Steps, rounds: int = 4) -> Tensor:
    """Each individual's most probable continuous z: damped Newton steps from the encoder's guess."""
    found = []
    for _, chunk in steps.chunks():
        z = network.encode(chunk)[0]
        size = z.new_ones(len(z), 1)
        for _ in range(rounds):
            scores = row_scores(network, chunk, z)
            curvature = chunk.total(scores[:, :, None] * scores[:, None]) + torch.eye(
                z.shape[1], device=z.device
            )
            proposal = z + size * torch.linalg.solve(curvature, chunk.total(scores) - z)
            with torch.no_grad():
                gain = chunk.total(network.decoder(chunk, proposal) - network.decoder(chunk, z))
            better = (gain > 0.5 * (proposal.square() - z.square()).sum(1))[:, None]
            z, size = torch.where(better, proposal, z), torch.where(better, size, size / 3)
        found.append(z)
    return torch.cat(found)
