"""The parts of the model, joined, and the conditions under which they give repeatable numbers."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from unseen.errors import InputError
from unseen.factors.decoder import Decoder
from unseen.factors.encoder import Encoder, Quantiser
from unseen.factors.layout import Layout
from unseen.factors.settings import TypeSettings
from unseen.factors.steps import Steps


class Network(nn.Module):
    """Encoder, quantiser and decoder. It starts with a single code."""

    def __init__(self, layout: Layout, view_size: int, settings: TypeSettings) -> None:
        super().__init__()
        self.view_size, self.by_likelihood = view_size, settings.refine
        self.encoder = Encoder(view_size, settings)
        self.quantiser = Quantiser(torch.zeros(1, settings.code_size))
        self.decoder = Decoder(layout, settings)

    @torch.no_grad()
    def encode(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Each individual's z and its variance."""
        means, variances = zip(*(self.encoder(chunk) for chunk in steps.chunks), strict=True)
        return torch.cat(means), torch.cat(variances)

    @torch.no_grad()
    def row_likelihoods(self, steps: Steps, codes: Tensor) -> Tensor:
        """log p(s′, r | s, a, code), for every row and every code."""
        tables = []
        for chunk in steps.chunks:
            context = self.decoder.context(chunk)
            tables.append(torch.stack([self.decoder.likelihood(context, code[:, None]) for code in codes], 1))
        return torch.cat(tables).double()

    def likelihoods(self, steps: Steps, codes: Tensor) -> Tensor:
        """The log-likelihood of every individual's trajectory under every code."""
        return steps.total(self.row_likelihoods(steps, codes))

    def nearest(self, steps: Steps) -> Tensor:
        """The paper's posterior: per individual, all on the code nearest to its z."""
        codes, log_shares = self.quantiser.codes, self.quantiser.log_shares.double()
        nearest = nn.functional.one_hot(self.quantiser.nearest(self.encode(steps)[0]), len(codes))
        return torch.where(steps.lengths[:, None] > 0, nearest.double(), log_shares.softmax(0))


def choose_device(name: str) -> torch.device:
    available = torch.cuda.is_available()
    if name == "cuda" and not available:
        raise InputError("device is 'cuda', but PyTorch sees no GPU. Use 'auto', or install a CUDA build.")
    return torch.device("cuda" if available and name != "cpu" else "cpu")


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums then run in one order on any number of cores. Networks this small gain little from more."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed PyTorch for the block, and leave the caller's random numbers as they were."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield
