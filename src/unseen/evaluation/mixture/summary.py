"""Describe the latent types: how common they are, how they start, how they respond, when they show."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.logs import rewards
from unseen.evaluation.mixture.em import EMRun
from unseen.evaluation.mixture.model import ClassMixture
from unseen.evaluation.mixture.persistence import MOSTLY_PRESENT
from unseen.evaluation.mixture.sample import EMSample
from unseen.evaluation.mixture.selection import NO_DIFFERENCES, TypeSearch
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.mixture.views import NEXT, REWARD, view_values
from unseen.evaluation.numerics import NO_SPREAD, centre_and_scale, normalise, total_by, totals_by
from unseen.evaluation.results import TypeResults

_COLUMNS = {
    "selection": ["n_types", "log_likelihood", "aic", "heterogeneity", "smallest_share", "chosen"],
    "profiles": ["type", "column", "mean", "overall_mean", "difference_sd"],
    "responses": ["type", "action", "outcome", "effect", "effect_sd"],
    "clarity": ["steps", "share_clear", "agreement"],
    "learned_actions": ["type", "action", "share"],
}
MOST_STEPS = 20
"""Of the table of clarity. A type that shows later than this is of no use to a policy."""
CLEAR_TYPE = 0.9
"""The probability at which that table calls a subject's type clear."""


def summarise_types(
    log: FollowedLog, structure: ModelStructure, sample: EMSample, run: EMRun, search: TypeSearch
) -> TypeResults:
    types = run.posterior.types
    results = replace(
        _membership(log, types, search.note), selection=search.table, too_few_subjects=search.too_few_subjects
    )
    if len(types) == 1:
        return results
    return replace(
        results,
        profiles=pd.DataFrame(_profiles(log, types), columns=_COLUMNS["profiles"]),
        responses=pd.DataFrame(_responses(log, structure, sample, run), columns=_COLUMNS["responses"]),
        clarity=pd.DataFrame(_clarity(log, sample, run), columns=_COLUMNS["clarity"]),
    )


def one_type(log: FollowedLog, was_sought: bool) -> TypeResults:
    """Where no mixture was fitted."""
    note = NO_DIFFERENCES if was_sought else "The number of types was set to 1."
    return _membership(log, np.ones((1, log.n_subjects)), note)


def _membership(log: FollowedLog, types: Floats, note: str) -> TypeResults:
    """Who has which type, with every other table empty."""
    labels = types.argmax(axis=0)
    posterior = {"subject": log.subject_ids, "type": labels, **{f"p_{i}": p for i, p in enumerate(types)}}
    members = np.bincount(labels, minlength=len(types))
    shares = {
        "type": np.arange(len(types)),
        "share": types.mean(axis=1),
        "subjects": members,
        "certainty": total_by(labels, types.max(axis=0), len(types)) / np.maximum(members, 1),
    }
    return TypeResults(
        n_types=len(types),
        posterior=pd.DataFrame(posterior),
        note=note,
        too_few_subjects=False,
        shares=pd.DataFrame(shares),
        **{name: pd.DataFrame(columns=columns) for name, columns in _COLUMNS.items()},
        **{name: pd.DataFrame() for name in ("estimates", "contrasts", "personalised", "gains")},
    )


def early_posterior(model: ClassMixture, log: FollowedLog, sample: EMSample, steps: int) -> Floats:
    """P(type | the first ``steps`` steps of each episode), as (types, episodes). Nothing later enters it."""
    return _after(model.log_prior(sample), model.log_steps(sample), log, steps)


def _after(prior: Floats, per_step: Floats, log: FollowedLog, steps: int) -> Floats:
    seen = (log.step < steps) & log.unbroken
    evidence = totals_by(log.episode[seen], per_step[:, seen], len(log.initial_state))
    return normalise(prior[:, log.initial_subject] + evidence, axis=0)[0]


def _profiles(log: FollowedLog, types: Floats) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for name, column in pd.get_dummies(log.initial_state, prefix_sep=" = ").items():
        values = column.to_numpy(dtype=float)
        present = ~np.isnan(values)
        if present.any() and np.ptp(values[present]) > 0:
            centre, scale = centre_and_scale(values)
            weights = types[:, log.initial_subject[present]] + NO_SPREAD
            means = weights @ values[present] / weights.sum(axis=1)
            rows += [(i, str(name), mean, centre, (mean - centre) / scale) for i, mean in enumerate(means)]
    return rows


def _responses(
    log: FollowedLog, structure: ModelStructure, sample: EMSample, run: EMRun
) -> list[tuple[object, ...]]:
    outcomes = {REWARD: rewards(log)}
    for name in structure.outcome.continuous:
        if name.startswith(NEXT):
            outcomes[name.removeprefix(NEXT)] = view_values(log, name).to_numpy()
    values, design = np.array(list(outcomes.values())), sample.design
    left, weights = residuals(design, values), run.posterior.weights
    usable = np.isnan(values).mean(axis=0) < 1 - MOSTLY_PRESENT
    noise = np.sqrt((left**2).sum(axis=1) / np.isfinite(values).sum(axis=1)) + NO_SPREAD
    coefficients = regress(design, left, weights.reshape(-1, len(log)) * usable, structure.varying)
    rows: list[tuple[object, ...]] = []
    for i, of_type in enumerate(coefficients.reshape(*weights.shape[:2], len(values), -1)):
        typical = design @ weights[i].sum(axis=0) / (weights[i].sum() + NO_SPREAD)
        for a, label in enumerate(log.action_labels[1:], start=1):
            effects = (of_type[a] - of_type[0]) @ typical
            rows += [(i, str(label), *row) for row in zip(outcomes, effects, effects / noise, strict=True)]
    return rows


def _clarity(log: FollowedLog, sample: EMSample, run: EMRun) -> list[tuple[object, ...]]:
    per_step, prior = run.model.log_steps(sample), run.model.log_prior(sample)
    final = run.posterior.types.argmax(axis=0)[log.initial_subject]
    rows: list[tuple[object, ...]] = []
    for steps in range(min(MOST_STEPS, int(log.step[log.unbroken].max(initial=0)) + 1) + 1):
        early = _after(prior, per_step, log, steps)
        rows.append((steps, (early.max(axis=0) >= CLEAR_TYPE).mean(), (early.argmax(axis=0) == final).mean()))
    return rows
