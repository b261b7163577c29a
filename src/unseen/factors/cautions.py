"""Reasons to doubt fitted types, as sentences for the user."""

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.factors.assessment import is_clear
from unseen.factors.model import TypeModel

MIN_STABILITY = 0.7
MIN_CERTAINTY = 0.7


def cautions(model: TypeModel, posterior: Floats, lengths: Ints) -> tuple[str, ...]:
    """``posterior`` has a row for each subject with a step; ``lengths`` counts every subject's steps."""
    n_types, notes = model.n_types, []
    typical = float(np.median(lengths[lengths > 0]))
    if typical <= max(n_types, 1):
        notes.append(
            f"Trajectories are too short for {n_types} type(s): the median has {typical:g} step(s). "
            "Types are known to be identifiable only with more steps than types. "
            "Use fewer types or longer trajectories."
        )
    if n_types > 1 and model.held_out_gain is not None:
        gain, error = model.held_out_gain
        if not is_clear(gain, error):
            notes.append(
                "The types may be noise: knowing a subject's type does not clearly help to predict its "
                f"held-out steps (log-likelihood gain {gain:.1f}, standard error {error:.1f})."
            )
    if len(set(model.n_types_by_start)) > 1:
        notes.append(f"Different seeds chose different numbers of types: {list(model.n_types_by_start)}.")
    if model.stability is not None and model.stability < MIN_STABILITY:
        notes.append(
            f"The types are unstable: fits from different seeds agree with an adjusted Rand index of only "
            f"{model.stability:.2f}. Do not interpret them; the data may hold fewer types, or none."
        )
    if (certainty := posterior.max(axis=1).mean()) < MIN_CERTAINTY:
        notes.append(
            f"The types are hard to tell apart: a subject's most probable type has a mean probability of "
            f"only {certainty:.2f}. Use the probabilities rather than the labels."
        )
    if unused := n_types - len(np.unique(posterior.argmax(axis=1))):
        notes.append(f"{unused} of the {n_types} types are no subject's most probable one. Try fewer types.")
    if model.settings.n_types == "auto" and 1 < n_types == model.settings.max_types:
        notes.append(
            f"'auto' stopped at max_types, {n_types}. Raise it; or subjects may differ by degree rather than "
            "by kind, which `embedding` describes better."
        )
    return tuple(notes)
