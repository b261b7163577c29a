"""The noise estimator and the conditional decoder: p(s′, r | s, a, code).

Inside, tensors are (features, rows), so that a softmax over a few levels runs along contiguous rows.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from unseen.factors.layout import Layout
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps

N_INTERACTIONS = 16
IMPOSSIBLE = -1e4
"""The logit of a level that a column does not have."""


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _apply(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return torch.addmm(layer.bias[:, None], layer.weight, inputs)


class Context(NamedTuple):
    """All that no code changes about some steps, so that many codes can share it."""

    situation: Tensor
    factor: Tensor
    action: Tensor
    target: Tensor
    """The continuous outcomes, less the discrete ones' effects."""
    observed: Tensor
    logits: Tensor
    chosen: Tensor
    """Flags the level that each discrete outcome took."""


class NoiseEstimator(nn.Module):
    """From a code, the logarithm of the noise's scale in each of ``size`` directions."""

    def __init__(self, code_size: int, size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(code_size, 16)
        self.output = _zeroed(nn.Linear(16, max(1, size)))

    def forward(self, code: Tensor) -> Tensor:
        return _apply(self.output, _apply(self.hidden, code).tanh())


class Decoder(nn.Module):
    """The sum of an MLP on the state, action and code, and of a linear response to code × (1, action).

    While ``simple`` is set, the code acts through the linear response alone. Continuous outcomes get
    Student-t noise and discrete ones a softmax. Each outcome is conditioned linearly on the earlier ones
    (the discrete come first), or else a shock shared by ten columns would count ten times.
    """

    noise_floor: Tensor
    impossible: Tensor
    earlier_levels: Tensor

    def __init__(self, layout: Layout, settings: TypeSettings) -> None:
        super().__init__()
        self.noise, self.conditional = settings.noise, settings.conditional
        n_inputs, n, size = len(layout.condition_mean), len(layout.continuous), settings.hidden_size
        n_levels = torch.tensor(layout.n_levels)
        impossible = torch.arange(int(layout.n_levels.max(initial=1)))[:, None] >= n_levels
        column = torch.arange(len(n_levels)).repeat(len(impossible))
        self.register_buffer("noise_floor", torch.tensor(layout.noise_floor, dtype=torch.float32))
        self.register_buffer("impossible", impossible)
        # An end comes first: it is why the other outcomes are missing, so they would give it away.
        turn = (column + layout.predicts_end) % max(1, len(n_levels))
        self.register_buffer("earlier_levels", turn[:, None] < turn)
        self.sizes, self._first_layer = [n, n, impossible.numel()], [size, N_INTERACTIONS]
        self.from_condition = nn.Linear(n_inputs, size + N_INTERACTIONS)
        self.from_code = nn.Linear(settings.code_size, size + N_INTERACTIONS, bias=False)
        self.hidden = nn.Linear(size, size)
        self.output = _zeroed(nn.Linear(size + N_INTERACTIONS, sum(self.sizes)))
        self.n_actions, self.simple = layout.variables.action.n_features, False
        self.response = nn.Linear(
            settings.code_size * (1 + self.n_actions), n + impossible.numel(), bias=False
        )
        with torch.no_grad():
            self.response.weight *= 0.1
        self.noise_estimator = NoiseEstimator(
            settings.code_size, settings.code_size if self.noise == "input" else n
        )
        self.from_noise = nn.Linear(settings.code_size, size, bias=False)
        self.shared_noise = nn.Parameter(torch.zeros(n, n))
        self.shared_levels = nn.Parameter(torch.zeros(len(column), len(column)))
        self.persistence = nn.Parameter(torch.zeros(n_inputs, len(column)))
        self.level_effects = nn.Parameter(torch.zeros(len(column), n))
        self.tails = nn.Parameter(torch.zeros(n))

    def forward(self, steps: Steps, code: Tensor) -> Tensor:
        """Per row, `likelihood` under its individual's code."""
        return self.likelihood(self.context(steps), steps.by_row(code))

    def context(self, steps: Steps) -> Context:
        condition = (steps.condition if self.conditional else torch.zeros_like(steps.condition)).T
        situation, factor = _apply(self.from_condition, condition).split_with_sizes(self._first_layer)
        action = functional.pad(condition[len(condition) - self.n_actions :], (0, 0, 1, 0), value=1.0)
        levels = torch.arange(len(self.impossible), device=steps.level.device)
        chosen = (steps.level.T.contiguous() == levels[:, None, None]).flatten(0, 1).float()
        target, logits = steps.target.T.contiguous(), chosen
        if self.sizes[2]:
            target = torch.addmm(target, self.level_effects.T, chosen, alpha=-3)
            logits = IMPOSSIBLE * self.impossible.reshape(-1, 1)
            logits = torch.addmm(logits, self.persistence.T, condition, alpha=3)
            logits = torch.addmm(logits, (self.shared_levels * self.earlier_levels).T, chosen, alpha=3)
        return Context(situation, factor, action, target, steps.observed.T.contiguous(), logits, chosen)

    def likelihood(self, context: Context, code: Tensor) -> Tensor:
        """Per row, the log-likelihood, or else minus half the squared error."""
        residual, log_scale, log_chances = self.predict(context, code)
        if self.noise == "likelihood":
            total = (self.student(residual, log_scale) * context.observed).sum(0)
        else:
            total = -0.5 * residual.square().sum(0)
        if self.sizes[2]:
            total = total + (log_chances.flatten(0, 1) * context.chosen).sum(0)
        return total

    def predict(self, context: Context, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Continuous outcomes' residuals and log scales; discrete ones' log chances, by level and column.

        ``code`` has a column for each row, or one for all.
        """
        n, n_rows = self.sizes[0], context.action.shape[1]
        log_noise = self.noise_estimator(code * (not self.simple))
        response = self.response.weight @ (context.action[:, None] * code).flatten(0, 1)
        if self.simple:
            first, interactions = context.situation, torch.zeros_like(context.factor)
        else:
            person, person_factor = (self.from_code.weight @ code).split_with_sizes(self._first_layer)
            first, interactions = context.situation + person, context.factor * person_factor
        if self.noise == "input":
            draws = torch.randn(n_rows, len(log_noise), device=code.device).T
            first = first + self.from_noise.weight @ (log_noise.exp() * draws)
        hidden = functional.silu(_apply(self.hidden, functional.silu(first)))
        mean, log_scale, logits = _apply(self.output, torch.cat([hidden, interactions])).split_with_sizes(
            self.sizes
        )
        on_mean, on_logits = response.split_with_sizes([n, self.sizes[2]])
        log_chances = (logits + on_logits + context.logits).view(*self.impossible.shape, n_rows)
        if self.sizes[2]:
            log_chances = log_chances.log_softmax(0)
        if self.noise == "likelihood":
            log_scale = log_noise.add(log_scale, alpha=0.5)
        return (context.target - mean - on_mean) * context.observed, log_scale, log_chances

    @torch.no_grad()
    def simplify(self) -> None:
        """Clear ``simple`` without changing any prediction, so that training can go on from there."""
        self.simple = False
        self.from_code.weight.zero_()
        self.noise_estimator.hidden.weight.zero_()

    def degrees_of_freedom(self) -> Tensor:
        return 2 + 10 * (2 * self.tails).clamp(max=2.5).exp()

    def standardise(self, residual: Tensor, log_scale: Tensor) -> tuple[Tensor, Tensor]:
        """What is new in each residual, given the ones before it, in units of its scale; and that scale."""
        floor = self.noise_floor[:, None]
        scale = torch.addcmul(floor, 1 - floor, log_scale.clamp(max=8).exp())
        return torch.addmm(residual, self.shared_noise.triu(1).T, residual, alpha=-1) / scale, scale

    def student(self, residual: Tensor, log_scale: Tensor) -> Tensor:
        """The log-density of each residual, given the ones before it."""
        surprise, scale = self.standardise(residual, log_scale)
        df = self.degrees_of_freedom()[:, None]
        power = (df + 1) / 2
        constant = torch.lgamma(power) - torch.lgamma(df / 2) - 0.5 * (df * math.pi).log()
        return constant - scale.log() - power * (1 + surprise * surprise / df).log()
