"""EM from several starts, with the hidden actions and the types given consistent labels."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.logs import subsample
from unseen.evaluation.mixture.budget import trial_steps
from unseen.evaluation.mixture.em import EMRun, run_em
from unseen.evaluation.mixture.model import Posterior
from unseen.evaluation.mixture.persistence import subject_traits
from unseen.evaluation.mixture.sample import EMSample, SampleScaling
from unseen.evaluation.mixture.structure import ModelStructure
from unseen.evaluation.numerics import normalise, one_hot
from unseen.evaluation.settings import ModelSettings

RIVAL_MARGIN = 3.0
"""A start whose log-likelihood is within this of the best explains the data as well."""
LEAST_START_ROWS, START_ROWS_PER_SLOPE = 3_000, 50
"""Per type, for comparing starts: enough to tell optima apart, which is easier than to locate one."""
START_STEPS, START_TOLERANCE = 60, 0.2
"""A start runs only until its log-likelihood is known well within `RIVAL_MARGIN`."""
TRUST_IN_RECORD = (1.5, 3.0, 0.7)
"""Log-odds for the recorded action, in turn: a record that is wrong about 20%, 5% and 33% of the time."""
VIEW_LEAN = 0.3
"""In log-odds: enough to send EM another way, and too little to outweigh the record."""
GIVEN_TYPE_DOUBT, CLUSTER_DOUBT = 0.02, 0.1
"""The share spread evenly over the types of a start, so that EM can still move any subject."""
SPARE_DIRECTIONS = 3
"""Successive k-means starts use none, one and two directions more than the types need."""
JITTER = 1e-6
"""Parts subjects with equal traits, on which k-means++ would fail."""


@dataclass(frozen=True, eq=False)
class BestRun:
    run: EMRun
    start_agreement: float
    """The least agreement on the classes between the best start and a rival."""


def best_matching(scores: Floats) -> Ints:
    """For each column, a row of its own, so that the sum of the chosen scores is largest."""
    rows = scores.argmax(axis=0)
    if len(set(rows.tolist())) < len(rows):
        from scipy.optimize import linear_sum_assignment

        rows = linear_sum_assignment(scores.T, maximize=True)[1]
    return np.asarray(rows)


def align(posterior: Posterior, record: Ints, reference: Floats | None = None) -> Posterior:
    """Label actions for the largest error diagonal, and types like ``reference``, or else by size."""
    actions = best_matching(posterior.error_matrix(record))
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
    log: FollowedLog,
    scaling: SampleScaling,
    structure: ModelStructure,
    sample: EMSample,
    settings: ModelSettings,
    type_starts: list[Floats],
    reference: Floats | None = None,
) -> BestRun:
    """Compare starts on a subsample, and run the best to convergence on all of ``sample``."""
    rows = (
        max(LEAST_START_ROWS, START_ROWS_PER_SLOPE * structure.state.size * log.n_actions) * structure.n_types
    )
    part, kept = subsample(log, rows, settings.seed)
    small = sample if part is log else scaling.sample(part, structure.state_errors)
    rng = np.random.default_rng(settings.seed)
    traits = subject_traits(part, structure, small.design) if structure.n_types > 1 else None
    runs, most_steps = [], min(trial_steps(structure, small, settings), START_STEPS)
    for i in range(max(settings.n_starts, len(type_starts))):
        if traits is None:
            types: Floats = np.ones((1, small.n_subjects))
        elif i < len(type_starts):
            types = _softened(type_starts[i][:, kept], GIVEN_TYPE_DOUBT)
        else:
            types = _cluster(traits, structure.n_types, i - len(type_starts), rng)
        actions = _near_record(small, 0 if traits is not None else i, rng)
        start = Posterior(types.take(small.subject, axis=1)[:, None, :] * actions, types)
        runs.append(run_em(small, structure, start, most_steps, tolerance=START_TOLERANCE))
    best = max(runs, key=lambda run: run.log_likelihood)
    winner = align(best.posterior, small.record)
    rivals = [run.posterior for run in runs if run.log_likelihood > best.log_likelihood - RIVAL_MARGIN]
    least = min(
        agreement(align(rival, small.record, winner.types).weights, winner.weights) for rival in rivals
    )
    start = best.posterior if small is sample else best.model.infer(sample)[0]
    run = run_em(sample, structure, start, settings.max_iterations, best.model)
    if small is sample:
        run = replace(run, path=best.path + run.path)
    return BestRun(relabel(run, sample, structure, reference), least)


def relabel(
    run: EMRun, sample: EMSample, structure: ModelStructure, reference: Floats | None = None
) -> EMRun:
    aligned = align(run.posterior, sample.record, reference)
    if aligned is run.posterior:
        return run
    return replace(run_em(sample, structure, aligned, 2), path=run.path, converged=run.converged)


def _near_record(sample: EMSample, index: int, rng: np.random.Generator) -> Floats:
    """The record, softened. Later starts also lean on a random direction of each view."""
    logits = TRUST_IN_RECORD[index % len(TRUST_IN_RECORD)] * one_hot(sample.record, sample.n_actions)
    for view in sample.views if index else ():
        if view.vector is not None:
            targets = view.vector.targets
            logits += (
                VIEW_LEAN * rng.normal(size=(len(logits), len(targets))) @ targets / np.sqrt(len(targets))
            )
        elif view.category is not None:
            logits += VIEW_LEAN * rng.normal(size=(len(logits), view.n_categories))[:, view.category]
    return normalise(logits, axis=0)[0]


def _cluster(traits: Floats, n_types: int, index: int, rng: np.random.Generator) -> Floats:
    """Soft types from the subjects' traits: slices of the leading direction first, then k-means."""
    if index == 0 or traits.shape[1] < 2 * n_types:
        rank = np.argsort(np.argsort(traits[0], kind="stable"))
        labels = rank * n_types // len(rank)
    else:
        from scipy.cluster.vq import kmeans2

        points = traits[: n_types - 1 + (index - 1) % SPARE_DIRECTIONS].T
        with warnings.catch_warnings(action="ignore"):  # an empty cluster is merely a poor start
            labels = kmeans2(points + JITTER * rng.normal(size=points.shape), n_types, minit="++", seed=rng)[
                1
            ]
    return _softened(one_hot(labels, n_types), CLUSTER_DOUBT)


def _softened(types: Floats, doubt: float) -> Floats:
    return (1 - doubt) * types + doubt / len(types)
