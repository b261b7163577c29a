"""The encoder, from a trajectory to z, and the quantiser, from z to the nearest code."""

from torch import Tensor, nn
from torch.nn import functional

from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps


class Convolution(nn.Module):
    """Conv1D over three neighbouring steps of one individual, as a single product with all three taps."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(n_inputs, size, kernel_size=3)

    def forward(self, steps: Steps) -> Tensor:
        assert self.conv.bias is not None
        taps = self.conv.weight.permute(2, 0, 1)
        earlier, own, later = (steps.view @ taps.flatten(0, 1).T).chunk(3, dim=1)
        goes_on = (steps.individual.roll(1) == steps.individual).float()[:, None]
        goes_on[:1] = 0
        return functional.silu(
            own + self.conv.bias + earlier.roll(1, 0) * goes_on + (later * goes_on).roll(-1, 0)
        )


class Recurrence(nn.Module):
    """An LSTM. It reads forwards, so padding after a trajectory's end changes nothing."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(n_inputs, size)

    def forward(self, steps: Steps) -> Tensor:
        padded = steps.view.new_zeros(
            max(1, int(steps.lengths.max())), steps.n_individuals, steps.view.shape[1]
        )
        where = steps.position, steps.individual
        hidden: Tensor = self.lstm(padded.index_put(where, steps.view))[0]
        return hidden[where]


class Pointwise(nn.Module):
    """An MLP that reads each step alone."""

    def __init__(self, n_inputs: int, size: int) -> None:
        super().__init__()
        self.layer = nn.Linear(n_inputs, size)

    def forward(self, steps: Steps) -> Tensor:
        return functional.silu(self.layer(steps.view))


READERS = {"conv": Convolution, "lstm": Recurrence, "mlp": Pointwise}


class Encoder(nn.Module):
    """Each step t gives evidence mₜ with precision wₜ, and a standard normal prior is updated with all of it:

        z = Σ wₜ mₜ / (1 + Σ wₜ),        variance = 1 / (1 + Σ wₜ)

    So trajectories of any length share one scale, and a short one stays near the centre.
    """

    def __init__(self, n_inputs: int, settings: TypeSettings) -> None:
        super().__init__()
        self.reader = READERS[settings.encoder](n_inputs, settings.hidden_size)
        self.head = nn.Linear(settings.hidden_size, 2 * settings.code_size)
        self.direct = nn.Linear(n_inputs, settings.code_size, bias=False)

    def forward(self, steps: Steps) -> tuple[Tensor, Tensor]:
        evidence, weight = self.head(self.reader(steps)).chunk(2, dim=1)
        weight = functional.softplus(weight)
        precision = 1 + steps.total(weight)
        return steps.total(weight * (evidence + self.direct(steps.view))) / precision, 1 / precision


class Quantiser(nn.Module):
    """A dictionary of codes e, and each code's share of the population."""

    log_shares: Tensor

    def __init__(self, codes: Tensor) -> None:
        super().__init__()
        self.codes = nn.Parameter(codes.detach().clone())
        self.register_buffer("log_shares", codes.new_zeros(len(codes)).log_softmax(0))

    def nearest(self, z: Tensor) -> Tensor:
        return (z[:, None] - self.codes).square().sum(2).argmin(1)

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The nearest code with a straight-through gradient, ‖sg(z) − e‖² and ‖z − sg(e)‖²."""
        code = self.codes[self.nearest(z.detach())]
        quantisation = (z.detach() - code).square().sum(1)
        commitment = (z - code.detach()).square().sum(1)
        return z + (code - z).detach(), quantisation, commitment
