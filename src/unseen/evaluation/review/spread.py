"""How much each chart could change the primary estimate: the variance of a score, given all but the chart."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.copy_fit import CopyFold
from unseen.evaluation.crossfit import predict_usual_care
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.past import has_past
from unseen.evaluation.inference import estimate
from unseen.evaluation.learners.trees import HalfTrees
from unseen.evaluation.logs import random_halves, some_subjects
from unseen.evaluation.measurement.copies import CopyModel
from unseen.evaluation.measurement.evidence import Evidence
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.predictions import Scores
from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.review.doubt import possible_truths
from unseen.evaluation.scores import score
from unseen.evaluation.task import Task

MOST_ROWS = 60_000
"""Histories are drawn for random subjects with about this many rows. A regression speaks for the others."""


@dataclass(frozen=True, eq=False)
class Spread:
    """The arrays are by subject, and read the charts of other subjects only."""

    sd: Floats
    """Of their share of the estimate, as far as it can be foreseen. The allocation follows it."""
    variance: Floats
    """A noisier figure for its square, whose sums are right. The forecast rests on it."""
    floor: float
    """The variance of the estimate from an exact record."""

    @classmethod
    def of(cls, task: Task, primary: tuple[str, ...]) -> "Spread":
        """The ``task`` has no other policies."""
        log = task.log
        has_histories = has_past(log)
        subjects = some_subjects(log, MOST_ROWS if has_histories else len(log), task.settings.seed)
        found, floor = _over_copies(possible_truths(task, subjects), primary)
        share, variance = subjects.mean(), np.zeros(log.n_subjects)
        variance[subjects] = found * share
        sd = _expected(log, np.sqrt(variance), subjects) if has_histories else np.sqrt(variance)
        return cls(sd, variance, floor * share)


def _over_copies(model: CopyModel, primary: tuple[str, ...]) -> tuple[Floats, float]:
    """Each subject's variance, and the floor. The nuisances are fitted to each half of the subjects."""
    log, half = model.task.log, random_halves(np.arange(model.task.log.n_subjects))
    start, mean, variance = np.zeros(log.n_episodes), np.zeros(len(log)), np.zeros(log.n_subjects)
    for subjects in (half, ~half):
        fold, episodes = CopyFold.make(model, subjects), subjects[log.initial_subject]
        held_out, scores = fold.held_out, dict(_scores(fold, primary))
        signed = list(zip((1, -1), map(scores.__getitem__, primary), strict=False))
        starts = np.sum([sign * own.start[0] for sign, own in signed], axis=0)
        terms = np.sum([sign * own.correction for sign, own in signed], axis=0)
        start[episodes] = starts[held_out.completed["episode"]]
        mean[subjects[log.subject]] = held_out.total(terms)[0]
        variance += held_out.variance(terms[0])
    floor = estimate(log, Scores(start[None], mean[None])).se ** 2 + variance.sum()
    return variance, floor


def _scores(fold: CopyFold, primary: tuple[str, ...]) -> Iterator[tuple[str, Scores]]:
    for policy, fit in fold.policies():
        yield policy, score(fit.predictions(policy, "drl"))
    if len(fold.task.policies) < len(primary):
        yield USUAL_CARE, score(predict_usual_care(fold.task, fold.shared, fold.actions.types))


def _expected(log: FollowedLog, sd: Floats, is_drawn: Flags) -> Floats:
    """A few draws often miss the one history that would matter, so the subjects lend each other theirs."""
    present, unit = np.unique(log.subject, return_inverse=True)
    features, is_drawn = Evidence.of(log).by_unit(unit), is_drawn[present]
    seen, expected = sd[present][is_drawn], np.zeros(log.n_subjects)
    trees = HalfTrees.grow(FeatureMatrix(features[:, is_drawn]), seen, random_halves(present)[is_drawn])
    expected[present] = 1.0 if trees is None else np.maximum(trees.predict(FeatureMatrix(features))[0], 0)
    return expected
