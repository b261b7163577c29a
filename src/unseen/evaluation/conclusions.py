"""From the folds' scores to estimates, and to every check that binds them. All verdicts come from here."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.checks import stability
from unseen.evaluation.checks.heterogeneity import history_check, response_check
from unseen.evaluation.checks.losses import follow_up_checks, losses_check
from unseen.evaluation.checks.narrowing import set_aside_check
from unseen.evaluation.checks.overlap import overlap_checks
from unseen.evaluation.checks.rates import previous_action_check
from unseen.evaluation.checks.thresholds import OF_TYPES
from unseen.evaluation.checks.verdict import CheckResult, Verdicts
from unseen.evaluation.estimators.registry import REGISTRY
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.inference.estimate import Estimate
from unseen.evaluation.inference.overlap import PooledOverlap
from unseen.evaluation.inference.pooling import Pool
from unseen.evaluation.inference.scores import FoldScores, PolicyScores
from unseen.evaluation.settings import CORRECTING, HIDDEN_ACTION, NAIVE, WITH_ERROR_RATES
from unseen.evaluation.task import EvaluationTask
from unseen.previous_action import PREVIOUS_ACTION
from unseen.transitions import Transitions

Estimates = dict[tuple[str, str], Estimate]
"""By policy and estimator."""
Selection = Callable[[FoldScores], Sequence[PolicyScores]]
"""Takes the same policies out of every fold."""


@dataclass(frozen=True, eq=False)
class Conclusions:
    estimates: Estimates
    learned: Estimates
    """Of the policies that were learned in the folds."""
    overlap: list[dict[str, object]]
    """The rows of `Evaluation.overlap`."""
    verdicts: Verdicts


def conclude(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    scores: Sequence[Sequence[FoldScores]],
    only_reading: int | None = None,
) -> Conclusions:
    """``only_reading`` is for a task whose readings are alternatives, as the sensitivity map's are."""
    numbers = range(len(task.readings)) if only_reading is None else [only_reading]

    def asked(fold: FoldScores) -> Sequence[PolicyScores]:
        return [policy for policy in fold.policies if policy.reading in numbers]

    def learned(fold: FoldScores) -> Sequence[PolicyScores]:
        return fold.learned.policies if fold.learned else ()

    estimates = pool_estimates(log, task, scores, asked)
    overlap, of_overlap = _overlap(log, task, scores, lambda fold: [*asked(fold), *learned(fold)])
    judged = [name for number in numbers for name in task.readings[number].estimators if task.is_judged(name)]
    checks = [*_em_checks(task, pilot, scores), *of_overlap, *_estimate_checks(log, task, estimates)]
    if pilot.losses is not None:
        checks.append(losses_check(pilot.losses).only_for("", judged))
    if isinstance(log, FollowedLog):
        checks += [check.only_for("", judged) for check in follow_up_checks(log)]
    if pilot.propensity_check is not None:
        checks.append(pilot.propensity_check.only_for("", judged))
    if task.is_exact and pilot.view_rates is not None:
        checks += [check.only_for("", judged) for check in pilot.view_rates.against(np.eye(log.n_actions))]
    if pilot.features.set_aside is not None:
        checks.append(set_aside_check(pilot.features.set_aside).only_for("", judged))
    checks += _history_checks(log, task, pilot, scores, estimates, numbers)
    for reading in (task.readings[number] for number in numbers if not task.is_exact):
        checks += [
            c.only_for("", reading.estimators) for c in reading.model.checks(log, task.features(pilot))
        ]
        if PREVIOUS_ACTION in log.record_derived and not reading.trusts_record:
            checks.append(previous_action_check().only_for("", reading.estimators))
    verdicts = Verdicts(tuple(checks), task.is_exact)
    return Conclusions(estimates, pool_estimates(log, task, scores, learned), overlap, verdicts)


def _em_checks(
    task: EvaluationTask, pilot: Pilot, scores: Sequence[Sequence[FoldScores]]
) -> list[CheckResult]:
    """They bind the estimators that rest on EM. With several types, every correcting estimator does."""
    checks = list(pilot.mixture.checks if pilot.mixture else ())
    if fits := [fold.em.figures for folds in scores for fold in folds if fold.em]:
        checks += stability.em_checks(fits)
        checks += [stability.user_learners_check()] * task.learners.enter_em
    if task.n_types > 1:
        # With an exact record, the checks of how well EM found the action have nothing to say.
        kept = [c for c in checks if not task.is_exact or c.id in OF_TYPES]
        return [c.only_for("", CORRECTING) if c.estimators == HIDDEN_ACTION else c for c in kept]
    free = ["lure"] * task.has_two_views
    return [
        c.only_for("", [name for name in c.estimators if name not in free])
        for c in checks
        if not task.is_exact
    ]


def _history_checks(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    scores: Sequence[Sequence[FoldScores]],
    estimates: Estimates,
    readings: Collection[int],
) -> Iterator[CheckResult]:
    """For the estimators that know no types."""
    tested = [key for key in estimates if task.is_judged(key[1]) and (task.n_types == 1 or key[1] in NAIVE)]
    longer = pool_estimates(
        log, task, scores, lambda fold: [p for p in fold.with_history if p.reading in readings]
    )
    for policy, name in tested:
        check = history_check(policy, pilot.history, estimates[policy, name], longer.get((policy, name)))
        yield check.only_for(policy, [name])
    if tested:
        yield response_check(pilot.history).only_for("", list(dict.fromkeys(name for _, name in tested)))


def pool_estimates(
    log: Transitions,
    task: EvaluationTask,
    scores: Sequence[Sequence[FoldScores]],
    select: Selection,
    latent_type: int | None = None,
) -> Estimates:
    """For everybody, or for one type. The estimators that trust the record know no types."""
    pool, estimates = Pool(log, scores), {}
    selected = [[select(fold) for fold in folds] for folds in scores]
    for i, first in enumerate(selected[0][0]):
        for name in first.scores:
            if latent_type is None or name not in NAIVE:
                own = [[fold[i].scores[name] for fold in folds] for folds in selected]
                through_rates = task.readings[first.reading].model.influence
                estimates[first.policy, name] = pool.estimate(own, through_rates, latent_type)
    return estimates


def _overlap(
    log: Transitions, task: EvaluationTask, scores: Sequence[Sequence[FoldScores]], select: Selection
) -> tuple[list[dict[str, object]], list[CheckResult]]:
    folds = [fold for repeat in scores for fold in repeat]
    rows: list[dict[str, object]] = []
    checks = []
    for parts in zip(*map(select, folds), strict=True):
        policy, estimators = parts[0].policy, tuple(parts[0].scores)
        pooled = PooledOverlap.pool(
            log, [fold.held_out for fold in folds], [part.overlap for part in parts], task.is_risk
        )
        rows += [{"policy": policy, "estimator": name, **pooled.figures} for name in estimators]
        if task.is_judged(estimators[0]):
            checks += [check.only_for(policy, estimators) for check in overlap_checks(policy, pooled)]
    return rows, checks


def _estimate_checks(log: Transitions, task: EvaluationTask, estimates: Estimates) -> Iterator[CheckResult]:
    low, high = task.estimand.value_range(log)
    for (policy, name), estimate in estimates.items():
        if not task.is_judged(name):
            continue
        if name in WITH_ERROR_RATES:  # on the scale that the sensitivity map has too, so that the two agree
            estimate = estimate.given_em()
        checks = [
            stability.possible_check(policy, estimate, low, high),
            stability.range_check(policy, estimate, low, high),
        ]
        if name in NAIVE and name != "drl":
            checks.append(stability.single_model_check(name))
        if REGISTRY[name].checked_against_lure:
            checks.append(stability.lure_check(policy, name, estimate, estimates[policy, "lure"]))
        if len(estimate.repeats) > 1:
            checks.append(stability.split_check(policy, estimate))
        yield from (check.only_for(policy, [name]) for check in checks)
