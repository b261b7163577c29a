"""Fit types to the training dialogues of one split, and score everybody with them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.factors.fit import fit_types
from unseen.factors.settings import TypeSettings
from unseen.persuasion.splits import Split
from unseen.sources.persuasion.corpus import Corpus
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class DialogueFit:
    """Nothing here was fitted to a held-out dialogue, and nothing has seen a donation or a trait."""

    split: Split
    prompt: Floats
    """Per exchange, the principal components of the persuader's turn."""
    reply: Floats
    belief: Floats
    """Per exchange, P(type) from the earlier exchanges of that dialogue alone."""
    types: pd.DataFrame
    """Per persuadee, sorted: ``subject``, ``type`` and P(type | all their dialogues)."""
    embedding: Floats
    """Per persuadee, the continuous z."""
    stability: float | None
    notes: tuple[str, ...]

    @property
    def n_types(self) -> int:
        return int(self.belief.shape[1])


def fit_dialogues(
    corpus: Corpus,
    prompts: Floats,
    replies: Floats,
    split: Split,
    types: TypeSettings,
    n_components: int,
    n_kept: int,
) -> DialogueFit:
    """The state is the persuadee's turn, the action the persuader's next one, and s′ the reply to that.

    Args:
        prompts, replies: One embedding per exchange.
        n_components: Of a state and of an action. At least ``n_kept`` are returned.
    """
    exchanges = corpus.exchanges
    rows = split.training[exchanges["dialogue"]]
    prompt, reply = (_components(side, rows, max(n_components, n_kept)) for side in (prompts, replies))
    states = pd.DataFrame(reply[:, :n_components]).add_prefix("reply_")
    actions = pd.DataFrame(prompt[:, :n_components]).add_prefix("prompt_")
    steps = pd.concat([states, actions.groupby(exchanges["dialogue"]).shift(-1)], axis=1).assign(
        dialogue=exchanges["dialogue"],
        turn=exchanges["turn"],
        persuadee=corpus.dialogues["persuadee"].to_numpy()[exchanges["dialogue"]],
    )

    def log(frame: pd.DataFrame, subject: str) -> Transitions:
        episode = "dialogue" if subject == "persuadee" else None
        return Transitions.from_frame(
            frame, subject, "turn", list(states.columns), list(actions.columns), None, episode=episode
        )

    model = fit_types(log(steps[rows], "persuadee"), settings=types)
    # Step j ends with the reply of exchange j + 1, so it is first known at exchange j + 2.
    known = pd.MultiIndex.from_arrays([exchanges["dialogue"], exchanges["turn"] - 2])
    belief = model.posterior_by_step(log(steps, "dialogue")).reindex(known).to_numpy()
    everyone = log(steps, "persuadee")
    return DialogueFit(
        split=split,
        prompt=prompt,
        reply=reply,
        belief=np.where((exchanges[["turn"]] < 2).to_numpy(), model.shares, belief),
        types=model.table(everyone),
        embedding=model.embedding(everyone).to_numpy(),
        stability=model.stability,
        notes=model.notes,
    )


def _components(vectors: Floats, training: Flags, size: int) -> Floats:
    if size > min(vectors[training].shape):
        raise InputError(
            f"{size} components cannot be taken from {training.sum()} turns of {vectors.shape[1]} numbers. "
            "Lower persuasion.n_summary_components and n_components, or read more dialogues."
        )
    return np.asarray(PCA(size, svd_solver="covariance_eigh").fit(vectors[training]).transform(vectors))
