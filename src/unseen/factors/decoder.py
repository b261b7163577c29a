"""The noise estimator and the conditional decoder: p(s′, r | s, a, code)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from unseen.factors.layout import Layout
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps

N_INTERACTIONS = 16


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class NoiseEstimator(nn.Module):
    """From a code, the logarithm of the noise's scale in each of ``size`` directions."""

    def __init__(self, code_size: int, size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(code_size, 16)
        self.output = _zeroed(nn.Linear(16, max(1, size)))

    def forward(self, code: Tensor) -> Tensor:
        log_scale: Tensor = self.output(self.hidden(code).tanh())
        return log_scale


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
        self.sizes = [n, n, impossible.numel()]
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
        """Per row, the log-likelihood under its individual's code, or else minus half the squared error."""
        residual, log_scale, log_chances = self.predict(steps, code)
        if self.noise == "likelihood":
            total = (self.student(residual, log_scale) * steps.observed).sum(1)
        else:
            total = -0.5 * residual.square().sum(1)
        if self.sizes[2]:
            total = total + (log_chances * self._chosen(steps.level)).sum((1, 2))
        return total

    def predict(self, steps: Steps, code: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Continuous outcomes' residuals and log scales; discrete ones' log chances, by level and column."""
        condition = steps.condition if self.conditional else torch.zeros_like(steps.condition)
        parts = [self.hidden.in_features, N_INTERACTIONS]
        log_noise = self.noise_estimator(code * (not self.simple)).index_select(0, steps.individual)
        code = code.index_select(0, steps.individual)
        action = functional.pad(condition[:, condition.shape[1] - self.n_actions :], (1, 0), value=1.0)
        response = self.response((action[:, :, None] * code[:, None]).flatten(1))
        situation, situation_factor = self.from_condition(condition).split(parts, dim=1)
        if self.simple:
            first, interactions = situation, situation.new_zeros(situation_factor.shape)
        else:
            person, person_factor = self.from_code(code).split(parts, dim=1)
            first, interactions = situation + person, situation_factor * person_factor
        if self.noise == "input":
            first = first + self.from_noise(log_noise.exp() * torch.randn_like(log_noise))
        hidden = functional.silu(self.hidden(functional.silu(first)))
        output = self.output(torch.cat([hidden, interactions], dim=1))
        mean, log_scale, logits = output.split(self.sizes, dim=1)
        mean, logits = mean + response[:, : self.sizes[0]], logits + response[:, self.sizes[0] :]
        log_chances = logits.reshape(len(steps), *self.impossible.shape)
        if self.sizes[2]:
            chosen = self._chosen(steps.level).flatten(1)
            mean = mean + 3 * chosen @ self.level_effects
            logits = logits + 3 * condition @ self.persistence
            logits = logits + 3 * chosen @ (self.shared_levels * self.earlier_levels)
            log_chances = logits.view_as(log_chances).masked_fill(self.impossible, -1e4).log_softmax(1)
        if self.noise == "likelihood":
            log_scale = 0.5 * log_scale + log_noise
        return (steps.target - mean) * steps.observed, log_scale, log_chances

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
        scale = self.noise_floor + (1 - self.noise_floor) * log_scale.clamp(max=8).exp()
        return (residual - residual @ self.shared_noise.triu(1)) / scale, scale

    def student(self, residual: Tensor, log_scale: Tensor) -> Tensor:
        """The log-density of each residual, given the ones before it."""
        surprise, scale = self.standardise(residual, log_scale)
        df = self.degrees_of_freedom()
        constant = torch.lgamma((df + 1) / 2) - torch.lgamma(df / 2) - 0.5 * (df * math.pi).log()
        return constant - scale.log() - (df + 1) / 2 * (1 + surprise.square() / df).log()

    def _chosen(self, level: Tensor) -> Tensor:
        return (level[:, None] == torch.arange(len(self.impossible), device=level.device)[:, None]).float()
