"""One vector for each distinct turn: the mean over its tokens of a text encoder's last layer."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.storage import load, save

BATCH_TOKENS = 1024
POOLING = "mean of the last layer"
"""Part of the cache's key: change it with `_encode`."""


@dataclass(frozen=True, eq=False)
class Embeddings:
    texts: list[str]
    vectors: np.ndarray
    """One row per text, in single precision."""
    n_truncated: int
    """Texts that were cut to the encoder's longest input."""

    def of(self, texts: Iterable[str]) -> Floats:
        rows = pd.Index(self.texts).get_indexer(pd.Index(list(texts)))
        if (rows < 0).any():
            raise InputError("Some turns have no embedding. Embed this corpus again.")
        return self.vectors[rows].astype(np.float64)


def embed(
    texts: Iterable[str], model: str, *, cache: Path | None = None, progress: bool = False
) -> Embeddings:
    """Embed each distinct text once, alone: a vector knows nothing of the turns before or after it.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        cache: Keeps each vector under the hash of the weights and of its tokens, so that an interrupted
            run resumes, and a larger slice embeds only what is new.
    """
    distinct = sorted(set(texts))
    tokenizer, encoder = _load(model)
    longest = min(tokenizer.model_max_length, encoder.config.max_position_embeddings)
    lengths = np.array([len(ids) for ids in tokenizer(distinct, verbose=False)["input_ids"]])
    tokens = tokenizer(distinct, truncation=True, max_length=longest)["input_ids"]
    keys = [_digest(ids) for ids in tokens]
    folder = cache / _digest([_hash_weights(encoder), POOLING]) if cache else None
    known: dict[str, np.ndarray] = {}
    for path in sorted(folder.glob("*.safetensors")) if folder else ():
        known |= load(dict[str, np.ndarray], path)
    missing = np.flatnonzero([key not in known for key in keys])
    batches = [missing[rows] for rows in _batches(np.minimum(lengths, longest)[missing])]
    for rows in tqdm(batches, desc="Embedding turns", unit="batch", disable=not progress):
        found = _encode(encoder, [tokens[row] for row in rows])
        batch = {keys[row]: vector for row, vector in zip(rows, found, strict=True)}
        known |= batch
        if folder:
            save(batch, folder / f"{_digest(list(batch))}.safetensors")
    return Embeddings(distinct, np.stack([known[key] for key in keys]), int((lengths > longest).sum()))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _load(model: str) -> tuple[Any, Any]:
    try:
        from transformers import AutoModel, AutoTokenizer
    except ImportError:
        raise InputError("Embedding text needs transformers. Run: pip install 'unseen-rl[text]'") from None
    try:
        encoder = AutoModel.from_pretrained(model, use_safetensors=True, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(model)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text model {model!r} could not be loaded ({str(error).splitlines()[0]}). Check the name "
            "and the network, or set persuasion.text_model to a folder with safetensors weights."
        ) from None
    return tokenizer, encoder.eval().to("cuda" if torch.cuda.is_available() else "cpu")


def _hash_weights(encoder: Any) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(encoder.state_dict().items()):
        if not name.startswith("pooler."):  # unused, and random where a checkpoint lacks it
            digest.update(tensor.cpu().contiguous().numpy())
    return digest.hexdigest()


def _batches(lengths: Ints) -> Iterator[Ints]:
    """Positions of texts of one length, so that nothing is padded."""
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        yield from np.array_split(rows, min(len(rows), -(-len(rows) * length // BATCH_TOKENS)))


@torch.inference_mode()
def _encode(encoder: Any, batch: list[list[int]]) -> np.ndarray:
    hidden = encoder(input_ids=torch.tensor(batch, device=encoder.device)).last_hidden_state
    return np.asarray(hidden.mean(1).cpu().numpy())
