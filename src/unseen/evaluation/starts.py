"""EM from several starts, with the hidden actions and the types given consistent labels."""

from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.budget import trial_steps
from unseen.evaluation.em import Posterior, Run, run_em
from unseen.evaluation.form import Form, subsample
from unseen.evaluation.persistence import subject_traits
from unseen.evaluation.regression import normalise, one_hot, total_by
from unseen.evaluation.sample import Layout, Sample
from unseen.evaluation.settings import ModelSettings
from unseen.transitions import Transitions

RIVAL_MARGIN = 3.0
"""A start whose log-likelihood is within this of the best explains the data as well."""
_TRUST_IN_RECORD = (1.5, 3.0, 0.7)


@dataclass(frozen=True, eq=False)
class BestRun:
    run: Run
    start_agreement: float
    """The least agreement on the classes between the best start and a rival."""


def best_matching(scores: Floats) -> Ints:
    """For each column, a row of its own, so that the sum of the chosen scores is largest."""
    rows = scores.argmax(axis=0)
    if len(set(rows.tolist())) < len(rows):
        from scipy.optimize import linear_sum_assignment

        rows = linear_sum_assignment(scores.T, maximize=True)[1]
    return np.asarray(rows)


def error_matrix(posterior: Posterior, record: Ints) -> Floats:
    """P(recorded | true), averaged over the states."""
    by_action = posterior.weights.sum(axis=0)
    counts = np.array([total_by(record, row, len(by_action)) for row in by_action]) + 1e-9
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def align(posterior: Posterior, record: Ints, reference: Floats | None = None) -> Posterior:
    """Label actions for the largest error diagonal, and types like ``reference``, or else by size."""
    actions = best_matching(error_matrix(posterior, record))
    types: Ints
    if reference is None:
        types = np.argsort(-posterior.types.sum(axis=1), kind="stable")
    else:
        types = best_matching(posterior.types @ reference.T)
    if (np.diff(actions) > 0).all() and (np.diff(types) > 0).all():
        return posterior
    return Posterior(np.ascontiguousarray(posterior.weights[types][:, actions]), posterior.types[types])


def agreement(first: Floats, second: Floats) -> float:
    """One minus the mean total variation between two posteriors over the classes."""
    return float(1 - np.abs(first - second).sum() / (2 * max(first.shape[-1], 1)))


def fit_from_starts(
    log: Transitions,
    layout: Layout,
    sample: Sample,
    settings: ModelSettings,
    type_starts: list[Floats],
    reference: Floats | None = None,
) -> BestRun:
    """Compare starts on a subsample, and run the best to convergence on all of ``sample``."""
    form = layout.form
    rows = max(3_000, 50 * form.state.size * log.n_actions) * form.n_types
    part, kept = subsample(log, rows, settings.seed)
    small = sample if part is log else layout.sample(part)
    rng = np.random.default_rng(settings.seed)
    traits = subject_traits(part, form, small.design) if form.n_types > 1 else None
    runs, most_steps = [], min(trial_steps(form, small, settings), 60)
    for i in range(max(settings.n_starts, len(type_starts))):
        if traits is None:
            types: Floats = np.ones((1, small.n_subjects))
        elif i < len(type_starts):
            types = 0.98 * type_starts[i][:, kept] + 0.02 / form.n_types
        else:
            types = _cluster(traits, form.n_types, i - len(type_starts), rng)
        actions = _near_record(small, 0 if traits is not None else i, rng)
        start = Posterior(types.take(small.subject, axis=1)[:, None, :] * actions, types)
        runs.append(run_em(small, form, start, most_steps, tolerance=0.2))
    best = max(runs, key=lambda run: run.log_likelihood)
    winner = align(best.posterior, small.record)
    rivals = [run.posterior for run in runs if run.log_likelihood > best.log_likelihood - RIVAL_MARGIN]
    least = min(
        agreement(align(rival, small.record, winner.types).weights, winner.weights) for rival in rivals
    )
    start = best.posterior if small is sample else best.model.infer(sample)[0]
    run = run_em(sample, form, start, settings.max_iterations, best.model)
    if small is sample:
        run = replace(run, path=best.path + run.path)
    return BestRun(relabel(run, sample, form, reference), least)


def relabel(run: Run, sample: Sample, form: Form, reference: Floats | None = None) -> Run:
    aligned = align(run.posterior, sample.record, reference)
    if aligned is run.posterior:
        return run
    return replace(run_em(sample, form, aligned, 2), path=run.path, converged=run.converged)


def _near_record(sample: Sample, index: int, rng: np.random.Generator) -> Floats:
    """The record, softened. Later starts also lean on a random direction of each view."""
    logits = _TRUST_IN_RECORD[index % 3] * one_hot(sample.record, sample.n_actions)
    for view in sample.views if index else ():
        if view.vector is not None:
            targets = view.vector.block.values[view.vector.size :]
            logits += 0.3 * rng.normal(size=(len(logits), len(targets))) @ targets / np.sqrt(len(targets))
        elif view.category is not None:
            logits += 0.3 * rng.normal(size=(len(logits), view.n_categories))[:, view.category]
    return normalise(logits, axis=0)[0]


def _cluster(traits: Floats, n_types: int, index: int, rng: np.random.Generator) -> Floats:
    """Soft types from the subjects' traits: slices of the leading direction first, then k-means."""
    if index == 0 or traits.shape[1] < 2 * n_types:
        rank = np.argsort(np.argsort(traits[0], kind="stable"))
        labels = rank * n_types // len(rank)
    else:
        import warnings

        from scipy.cluster.vq import kmeans2

        points = traits[: n_types - 1 + (index - 1) % 3].T
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is merely a poor start
            labels = kmeans2(points + 1e-6 * rng.normal(size=points.shape), n_types, minit="++", seed=rng)[1]
    return np.asarray(0.9 * one_hot(labels, n_types) + 0.1 / n_types)
