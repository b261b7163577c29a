"""Ragged trajectories as packed tensors: one row per step, and no padding."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
from torch import Tensor

from unseen.arrays import Floats

BATCH_ROWS = 768
MIN_BATCH_INDIVIDUALS = 8
MAX_BATCH_ROWS = 6144
CHUNK_ROWS = 3_000
"""So that a layer's values stay in the processor's cache."""
GPU_CHUNK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Steps:
    """Rows are sorted by individual and time. An individual may have none."""

    n_individuals: int
    individual: Tensor
    condition: Tensor
    """What the decoder is given: the state and the action."""
    view: Tensor
    """What the encoder is given."""
    target: Tensor
    """Continuous outcomes less their linear prediction, at unit spread; zero where not observed."""
    observed: Tensor
    level: Tensor
    """Discrete outcomes; −1 where not observed."""
    before: Tensor
    """Each continuous and then each discrete outcome's value before the step; NaN where it has none."""

    def __len__(self) -> int:
        return self.individual.shape[0]

    @cached_property
    def lengths(self) -> Tensor:
        return torch.bincount(self.individual, minlength=self.n_individuals)

    @cached_property
    def starts(self) -> Tensor:
        return self.lengths.cumsum(0) - self.lengths

    @property
    def position(self) -> Tensor:
        """Per row, how many of its individual's rows come before it."""
        return torch.arange(len(self), device=self.individual.device) - self.starts[self.individual]

    def to(self, device: torch.device) -> "Steps":
        return Steps(self.n_individuals, *(getattr(self, name).to(device) for name in _TENSORS))

    def rows(self, index: Tensor) -> "Steps":
        """Some rows, in order. The individuals keep their numbers."""
        return Steps(self.n_individuals, *(getattr(self, name).index_select(0, index) for name in _TENSORS))

    def then(self, later: "Steps") -> "Steps":
        """These rows followed by ``later``'s."""
        joined = (torch.cat([getattr(self, name), getattr(later, name)]) for name in _TENSORS)
        return Steps(self.n_individuals, *joined)

    def of(self, chosen: Tensor, lengths: Tensor | None = None, skip: Tensor | int = 0) -> "Steps":
        """The chosen individuals, numbered afresh, with ``lengths`` rows each after ``skip`` if given."""
        lengths = self.lengths[chosen] if lengths is None else lengths
        individual = torch.repeat_interleave(lengths)
        shift = self.starts[chosen] + skip - (lengths.cumsum(0) - lengths)
        picked = self.rows(torch.arange(len(individual), device=chosen.device) + shift[individual])
        return replace(picked, n_individuals=len(chosen), individual=individual)

    def total(self, per_row: Tensor) -> Tensor:
        """Sums over each individual's rows."""
        return per_row.new_zeros(self.n_individuals, *per_row.shape[1:]).index_add(
            0, self.individual, per_row
        )

    def by_row(self, per_individual: Tensor) -> Tensor:
        """From (individuals, features) to (features, rows)."""
        return per_individual.index_select(0, self.individual).T.contiguous()

    @cached_property
    def chunks(self) -> list["Steps"]:
        """Every individual once, in order, in pieces of bounded size that share these rows' memory."""
        most_rows = GPU_CHUNK_ROWS if self.individual.is_cuda else CHUNK_ROWS
        size, pieces = max(1, most_rows * self.n_individuals // max(1, len(self))), []
        starts = [*self.starts[::size].tolist(), len(self)]
        for first, start, end in zip(range(0, self.n_individuals, size), starts, starts[1:], strict=False):
            individual, *others = (getattr(self, name)[start:end] for name in _TENSORS)
            pieces.append(Steps(min(size, self.n_individuals - first), individual - first, *others))
        return pieces

    def batches(self) -> Iterator[tuple[Tensor, "Steps"]]:
        """Random batches of individuals, without end. Very long trajectories give a random stretch each."""
        present = self.lengths.nonzero()[:, 0]
        n_batches = max(1, min(-(-len(self) // BATCH_ROWS), len(present) // MIN_BATCH_INDIVIDUALS))
        while True:
            for chosen in present[torch.randperm(len(present))].tensor_split(n_batches):
                lengths = self.lengths[chosen]
                if lengths.sum() <= MAX_BATCH_ROWS:
                    yield chosen, self.of(chosen)
                else:
                    kept = lengths.clamp(max=max(1, MAX_BATCH_ROWS // len(chosen)))
                    skip = torch.rand(len(chosen), device=chosen.device) * (lengths - kept + 1)
                    yield chosen, self.of(chosen, kept, skip.long().minimum(lengths - kept))


_TENSORS = [field.name for field in fields(Steps)][1:]


def as_array(tensor: Tensor) -> Floats:
    return tensor.detach().double().cpu().numpy()
