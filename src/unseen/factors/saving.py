"""A fitted model as one safetensors file, with its description as versioned JSON in the header."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unseen import storage
from unseen.errors import InputError
from unseen.factors.dictionary import Candidate
from unseen.factors.encoder import Quantiser
from unseen.factors.layout import Layout
from unseen.factors.model import TypeModel
from unseen.factors.network import Network, seeded
from unseen.factors.settings import TypeSettings
from unseen.factors.tilts import Tilts

_FINDINGS = ("held_out_log_likelihood", "held_out_gain", "stability", "n_types_by_start", "notes")


@dataclass(frozen=True, eq=False)
class SavedTypes:
    settings: dict[str, Any]
    layout: Layout
    view_size: int
    weights: list[dict[str, np.ndarray]]
    """Of the final network and the unquantised one."""
    findings: dict[str, Any]
    candidates: tuple[Candidate, ...]
    tilts: Tilts | None = None
    prior: np.ndarray | None = None


def save_types(model: TypeModel, path: storage.StrPath) -> None:
    """Write the model. It holds no subject's rows, but was fitted to them, so guard it as you do the data."""
    weights = [
        {name: tensor.numpy() for name, tensor in network.state_dict().items()}
        for network in (model.network, model.unquantised)
    ]
    findings = {name: getattr(model, name) for name in _FINDINGS}
    storage.save(
        SavedTypes(
            model.settings.model_dump(),
            model.layout,
            model.network.view_size,
            weights,
            findings,
            model.candidates,
            model.tilts,
            model.prior,
        ),
        path,
    )


def load_types(path: storage.StrPath) -> TypeModel:
    """Read what `save_types` wrote. The file can hold numbers and text only, so no code is run."""
    saved = storage.load(SavedTypes, path)
    if not isinstance(saved, SavedTypes):
        raise InputError(f"{path} does not hold a model of latent types. Check the path.")
    settings = TypeSettings.model_validate(saved.settings)

    def rebuild(weights: dict[str, np.ndarray]) -> Network:
        with seeded(0):
            network = Network(saved.layout, saved.view_size, settings)
        network.quantiser = Quantiser(torch.tensor(weights["quantiser.codes"]))
        older = {"decoder.level_effects": network.decoder.level_effects}  # zeros, for a file without them
        network.load_state_dict(older | {name: torch.tensor(array) for name, array in weights.items()})
        return network

    final, unquantised = map(rebuild, saved.weights)
    rest: dict[str, Any] = {"candidates": saved.candidates, "tilts": saved.tilts, "prior": saved.prior}
    return TypeModel(settings, saved.layout, final, unquantised, **rest, **saved.findings)
