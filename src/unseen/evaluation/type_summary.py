"""Describe the latent types: how common they are, how they start, how they respond, when they show."""

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.em import Mixture, Run
from unseen.evaluation.encoding import centre_and_scale
from unseen.evaluation.form import Form, residuals
from unseen.evaluation.regression import normalise, regress, total_by
from unseen.evaluation.results import TypeResults
from unseen.evaluation.sample import Sample
from unseen.evaluation.views import NEXT, REWARD, rewards, view_values
from unseen.transitions import Transitions

_COLUMNS = {
    "profiles": ["type", "column", "mean", "overall_mean", "difference_sd"],
    "responses": ["type", "action", "outcome", "effect", "effect_sd"],
    "clarity": ["steps", "share_clear", "agreement"],
    "learned_actions": ["type", "action", "share"],
}
MOST_STEPS = 20


def summarise_types(
    log: Transitions, form: Form, sample: Sample, run: Run, selection: pd.DataFrame, note: str
) -> TypeResults:
    types = run.posterior.types
    labels, several = types.argmax(axis=0), len(types) > 1
    posterior = {"subject": log.subject_ids, "type": labels, **{f"p_{i}": p for i, p in enumerate(types)}}
    members = np.bincount(labels, minlength=len(types))
    shares = {
        "type": np.arange(len(types)),
        "share": types.mean(axis=1),
        "subjects": members,
        "certainty": total_by(labels, types.max(axis=0), len(types)) / np.maximum(members, 1),
    }
    empty = pd.DataFrame()
    return TypeResults(
        n_types=len(types),
        posterior=pd.DataFrame(posterior),
        note=note,
        selection=selection,
        shares=pd.DataFrame(shares),
        profiles=pd.DataFrame(_profiles(log, types) if several else [], columns=_COLUMNS["profiles"]),
        responses=pd.DataFrame(
            _responses(log, form, sample, run) if several else [], columns=_COLUMNS["responses"]
        ),
        clarity=pd.DataFrame(_clarity(log, sample, run) if several else [], columns=_COLUMNS["clarity"]),
        estimates=empty,
        contrasts=empty,
        personalised=empty,
        gains=empty,
        learned_actions=pd.DataFrame(columns=_COLUMNS["learned_actions"]),
    )


def early_posterior(model: Mixture, log: Transitions, sample: Sample, steps: int) -> Floats:
    """P(type | the first ``steps`` steps of each episode), as (types, episodes). Nothing later enters it."""
    per_step = normalise(model.log_joint(sample), axis=1)[1]
    return _after(model.log_prior(sample), per_step, log, steps)


def _after(prior: Floats, per_step: Floats, log: Transitions, steps: int) -> Floats:
    seen = (log.step < steps) & log.unbroken
    evidence = np.stack([total_by(log.episode[seen], row[seen], len(log.initial_state)) for row in per_step])
    return normalise(prior[:, log.initial_subject] + evidence, axis=0)[0]


def _profiles(log: Transitions, types: Floats) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for name, column in pd.get_dummies(log.initial_state, prefix_sep=" = ").items():
        values = column.to_numpy(dtype=float)
        present = ~np.isnan(values)
        if present.any() and np.ptp(values[present]) > 0:
            centre, scale = centre_and_scale(values)
            weights = types[:, log.initial_subject[present]] + 1e-12
            means = weights @ values[present] / weights.sum(axis=1)
            rows += [(i, str(name), mean, centre, (mean - centre) / scale) for i, mean in enumerate(means)]
    return rows


def _responses(log: Transitions, form: Form, sample: Sample, run: Run) -> list[tuple[object, ...]]:
    outcomes = {REWARD: rewards(log)}
    for name in form.outcome.continuous:
        if name.startswith(NEXT):
            outcomes[name.removeprefix(NEXT)] = view_values(log, name).to_numpy()
    values, design = np.array(list(outcomes.values())), sample.design
    left, weights = residuals(design, values), run.posterior.weights
    usable = np.isnan(values).mean(axis=0) < 0.5
    noise = np.sqrt((left**2).sum(axis=1) / np.isfinite(values).sum(axis=1)) + 1e-12
    coefficients = regress(design, left, weights.reshape(-1, len(log)) * usable, form.varying)
    rows: list[tuple[object, ...]] = []
    for i, of_type in enumerate(coefficients.reshape(*weights.shape[:2], len(values), -1)):
        typical = design @ weights[i].sum(axis=0) / (weights[i].sum() + 1e-12)
        for a, label in enumerate(log.action_labels[1:], start=1):
            effects = (of_type[a] - of_type[0]) @ typical
            rows += [(i, str(label), *row) for row in zip(outcomes, effects, effects / noise, strict=True)]
    return rows


def _clarity(log: Transitions, sample: Sample, run: Run) -> list[tuple[object, ...]]:
    per_step, prior = normalise(run.model.log_joint(sample), axis=1)[1], run.model.log_prior(sample)
    final = run.posterior.types.argmax(axis=0)[log.initial_subject]
    rows: list[tuple[object, ...]] = []
    for steps in range(min(MOST_STEPS, int(log.step[log.unbroken].max(initial=0)) + 1) + 1):
        early = _after(prior, per_step, log, steps)
        rows.append((steps, (early.max(axis=0) >= 0.9).mean(), (early.argmax(axis=0) == final).mean()))
    return rows
