"""AdamW on one flat vector. `torch.optim` imports a compiler, which takes longer than a small fit does."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

BETAS = 0.9, 0.99
WEIGHT_DECAY = 0.1
"""Of matrices. Biases have none."""
EPSILON = 1e-8


class Adam:
    """It moves the parameters that the first loss depends on, and leaves the others as they are."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._parameters, self._count = list(parameters), 0
        self._mean = self._square = torch.zeros(())

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, allow_unused=not self._count)
        self._parameters = [p for p, own in zip(self._parameters, gradients, strict=True) if own is not None]
        self._count += 1
        gradient = torch.cat([own.reshape(-1) for own in gradients if own is not None])
        self._mean = BETAS[0] * self._mean + (1 - BETAS[0]) * gradient
        self._square = BETAS[1] * self._square + (1 - BETAS[1]) * gradient.square()
        spread = (self._square / (1 - BETAS[1] ** self._count)).sqrt() + EPSILON
        moves = rate / (1 - BETAS[0] ** self._count) * self._mean / spread
        for parameter, move in zip(
            self._parameters, torch.split(moves, [p.numel() for p in self._parameters]), strict=True
        ):
            values = parameter.detach()
            if values.dim() > 1:
                values.mul_(1 - rate * WEIGHT_DECAY)
            values.sub_(move.view_as(values))
