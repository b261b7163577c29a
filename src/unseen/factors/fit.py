"""Find latent types: warm start, dictionary, quantised training, EM, then a rival column mixture."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import torch
from pydantic import ValidationError
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from unseen.errors import InputError, suggest
from unseen.factors.cautions import cautions
from unseen.factors.classifier import Classifier
from unseen.factors.dictionary import Candidate, warm_dictionary
from unseen.factors.encoder import Quantiser
from unseen.factors.layout import Layout
from unseen.factors.model import TypeModel, require_log
from unseen.factors.network import Network, choose_device, one_thread, seeded
from unseen.factors.proposals import choose_types
from unseen.factors.refinement import PSEUDO_COUNT, refine
from unseen.factors.settings import TypeSettings
from unseen.factors.training import CHOICE_SHARE, HELD_OUT_SHARE, Split, train_quantised, train_unquantised
from unseen.transitions import Transitions


def fit_types(
    log: Transitions,
    n_types: int | Literal["auto"] | None = None,
    seed: int | None = None,
    *,
    settings: TypeSettings | None = None,
    progress: bool = False,
    **changes: Any,
) -> TypeModel:
    """Group subjects by how their state and reward respond: s′ = f(s, a, L, noise), with L fixed and hidden.

    The model is that of Sun et al., *Identifying Latent State-Transition Processes for Individualized
    Reinforcement Learning* (NeurIPS 2024). `TypeSettings.paper` gives it without our changes.

    Args:
        log: Trajectories of any lengths. All of a subject's episodes share one type.
        n_types: A number, or ``"auto"``. By default that of ``settings``, which is 2.
        seed: By default that of ``settings``, which is 0.
        progress: Show a bar on standard error.
        changes: Any other field of `TypeSettings`, such as ``encoder="lstm"``.
    """
    require_log(log)
    named = {name: value for name, value in (("n_types", n_types), ("seed", seed)) if value is not None}
    settings = _changed(settings or TypeSettings(), changes | named)
    return best_start(log, fit_starts(log, settings, range(settings.n_starts), progress=progress))


def fit_starts(
    log: Transitions, settings: TypeSettings, starts: Sequence[int], *, progress: bool = False
) -> list[TypeModel]:
    """A model for each of these starts, numbered from 0. None depends on which others are fitted with it."""
    n_present = len(np.unique(log.subject))
    if settings.n_types != "auto" and settings.n_types > n_present:
        raise InputError(
            f"n_types is {settings.n_types}, but only {n_present} subject(s) have a step. Lower it."
        )
    device = choose_device(settings.device)
    split_seed, *seeds = np.random.SeedSequence(settings.seed).generate_state(settings.n_starts + 1).tolist()
    with threadpool_limits(1), one_thread(), torch.enable_grad():
        layout = Layout.learn(log, settings)
        with seeded(split_seed):
            split = warm_split = Split.draw(layout.steps(log).to(device), HELD_OUT_SHARE)
        if settings.n_types == "auto":
            with seeded(split_seed):
                warm_split = Split.draw(split.everything, CHOICE_SHARE)
        shown = tqdm(starts, desc="Latent types", unit="start", disable=not progress)
        return [_fit_once(layout, warm_split, split, settings, seeds[start]) for start in shown]


def best_start(log: Transitions, fits: Sequence[TypeModel]) -> TypeModel:
    """The fit that predicts held-out steps best, with the agreement of all and any reasons for doubt."""
    with threadpool_limits(1), one_thread():
        steps = fits[0].layout.steps(log)
        posteriors = [fit.classifier.probabilities(steps)[steps.lengths > 0].numpy() for fit in fits]
    best = int(np.argmax([fit.held_out_log_likelihood for fit in fits]))
    agreement = [adjusted_rand_score(a.argmax(1), b.argmax(1)) for a, b in combinations(posteriors, 2)]
    model = replace(
        fits[best],
        stability=float(np.mean(agreement)) if agreement else None,
        n_types_by_start=tuple(fit.n_types for fit in fits),
    )
    notes = cautions(model, posteriors[best], steps.lengths.numpy())
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return replace(model, notes=notes)


def _changed(settings: TypeSettings, changes: dict[str, Any]) -> TypeSettings:
    for name in changes.keys() - TypeSettings.model_fields.keys():
        raise InputError(f"fit_types has no setting {name!r}. {suggest(name, TypeSettings.model_fields)}")
    try:
        return TypeSettings.model_validate(settings.model_dump() | changes)
    except ValidationError as error:
        problems = [": ".join([*map(str, found["loc"][:1]), found["msg"]]) for found in error.errors()]
        raise InputError(f"Bad settings for fit_types. {'; or '.join(problems)}.") from None


def _fit_once(
    layout: Layout, warm_split: Split, split: Split, settings: TypeSettings, seed: int
) -> TypeModel:
    steps = split.everything
    candidates: tuple[Candidate, ...] = ()
    gain = None
    with seeded(seed, steps.view.device):
        network = unquantised = Network(layout, steps.view.shape[1], settings).to(steps.view.device)
        if settings.warm_start:
            train_unquantised(network, warm_split, settings)
            unquantised = deepcopy(network)
            codes, candidates = warm_dictionary(network, warm_split, settings)
        else:
            codes = (2 * torch.rand(int(settings.n_types), settings.code_size) - 1) / int(settings.n_types)
        network.quantiser = Quantiser(codes.to(steps.view.device))
        score = train_quantised(network, split, settings)
        if settings.refine:
            refine(network, split, settings)
            best, later = choose_types(
                Classifier(layout, network), split, settings, np.random.default_rng(seed)
            )
            found, candidates = best.finish(), candidates + later
            score, gain = best.log_likelihood / len(split.held_out), best.gain
        else:
            shares = network.nearest(steps).sum(0) + PSEUDO_COUNT
            found = Classifier(layout, network).with_types(network.quantiser.codes, shares)
    final = found.network.cpu()
    return TypeModel(
        settings,
        layout,
        final,
        unquantised.cpu() if settings.warm_start else final,
        score,
        gain,
        candidates=candidates,
        tilts=found.tilts,
        prior=found.prior,
    )
