"""A baseline for latent types: the disentangled sequential autoencoder (DSA).

It explains a sequence of states by a static f and dynamic zₜ with a learned LSTM prior, and maximises

    Σₜ log p(sₜ | f, zₜ) − KL(q(f | s) ‖ N(0, I)) − Σₜ KL(q(zₜ | f, s) ‖ p(zₜ | z₁ … zₜ₋₁)).

It has no model of a transition and no use for actions. f stands for the individual.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from unseen.arrays import Floats
from unseen.factors.network import one_thread, seeded
from unseen.factors.training import FUSED

HIDDEN, STATIC, DYNAMIC, BATCH = 32, 8, 3, 32


def _normal(output: Tensor) -> Normal:
    mean, spread = output.chunk(2, dim=-1)
    return Normal(mean, nn.functional.softplus(spread) + 0.01, validate_args=False)


def _mlp(n_inputs: int, n_outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_inputs, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 2 * n_outputs))


class SequentialAutoencoder(nn.Module):
    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.reader = nn.LSTM(n_columns, HIDDEN, batch_first=True, bidirectional=True)
        self.static = nn.Linear(2 * HIDDEN, 2 * STATIC)
        self.dynamic = _mlp(2 * HIDDEN + STATIC, DYNAMIC)
        self.memory = nn.LSTM(DYNAMIC, HIDDEN, batch_first=True)
        self.prior = nn.Linear(HIDDEN, 2 * DYNAMIC)
        self.decoder = _mlp(STATIC + DYNAMIC, n_columns)

    def encode(self, states: Tensor) -> tuple[Tensor, Normal]:
        read = self.reader(states)[0]
        return read, _normal(self.static(read.mean(1)))

    def forward(self, states: Tensor, weight: float) -> Tensor:
        read, static = self.encode(states)
        f = static.rsample()[:, None].expand(-1, states.shape[1], -1)
        dynamic = _normal(self.dynamic(torch.cat([read, f], dim=2)))
        z = dynamic.rsample()
        prior = _normal(self.prior(self.memory(nn.functional.pad(z[:, :-1], (0, 0, 1, 0)))[0]))
        decoded = _normal(self.decoder(torch.cat([f, z], dim=2)))
        fit: Tensor = decoded.log_prob(states).sum()  # type: ignore[no-untyped-call]
        divergence = (
            weight * kl_divergence(static, Normal(0.0, 1.0)).sum() + kl_divergence(dynamic, prior).sum()
        )
        return (divergence - fit) / states.numel()


def fit_static_factor(states: Floats, seed: int, updates: int) -> Callable[[Floats], Floats]:
    """Train on an (individuals, steps, columns) array, and return the function from such an array to f."""
    data = torch.tensor(states, dtype=torch.float32)
    with one_thread(), seeded(seed):
        network = SequentialAutoencoder(states.shape[2])
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01, fused=FUSED)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, updates)
        for update in range(updates):
            optimiser.zero_grad()
            network(data[torch.randperm(len(data))[:BATCH]], min(1.0, 5 * update / updates)).backward()
            optimiser.step()
            schedule.step()

    def static_factor(new: Floats) -> Floats:
        return network.encode(torch.tensor(new, dtype=torch.float32))[1].mean.detach().double().numpy()

    return static_factor
