"""The only fold loop. `evaluate`, the workflow, the sensitivity map and the rehearsal all run through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from unseen.arrays import Flags, Ints
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.fold_em import FoldEM, fit_fold_em
from unseen.evaluation.actions.hidden import HiddenActions
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.actions.protocol import ActionEvidence, FoldInputs
from unseen.evaluation.actions.record import RecordEvidence
from unseen.evaluation.actions.usual_care import UsualCareEvidence, only_action
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.held_out import policy_rows, reading_rows, usual_care_weights
from unseen.evaluation.estimators.registry import REGISTRY
from unseen.evaluation.features.history import History
from unseen.evaluation.inference.rows import kept_subjects
from unseen.evaluation.inference.scores import (
    BehaviourSummary,
    EMSummary,
    FoldRows,
    FoldScores,
    LearnedScores,
    PolicyScores,
    Score,
)
from unseen.evaluation.learners.ridge import FREE
from unseen.evaluation.logs import knows_propensity, recorded
from unseen.evaluation.nuisances.basis import ExtraColumns
from unseen.evaluation.nuisances.behaviour import calibration_sums
from unseen.evaluation.nuisances.censoring import Censoring
from unseen.evaluation.nuisances.end_risk import EndRisk
from unseen.evaluation.nuisances.tree_columns import tree_columns
from unseen.evaluation.policy_fit import FoldContext, PolicyFit
from unseen.evaluation.split import FoldSplit
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions

StoredEM = Mapping[int, Sequence[FoldEM]]
"""By fold, then by repeat: fits that the workflow made in jobs of their own."""
LearnPolicies = Callable[[FoldContext, Sequence[ActionEvidence], EvaluationTask], LearnedScores | None]
"""Learns policies on a fold's training side, and scores them on its held-out side."""


def cross_fit(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    assignments: Ints,
    *,
    only_fold: int | None = None,
    stored_em: StoredEM | None = None,
    learn: LearnPolicies | None = None,
    keep_rows: bool = False,
) -> list[list[FoldScores]]:
    """The scores by repeat, then by fold. ``assignments`` has each subject's fold in each repeat.

    With ``keep_rows``, they also hold what balance and the bound on confounding need.
    """
    kept = kept_subjects(log) if keep_rows else None
    folds = range(assignments.max() + 1) if only_fold is None else [only_fold]
    scores: list[list[FoldScores]] = [[] for _ in assignments]
    for repeat, assignment in enumerate(assignments):
        for fold in folds:
            held_out, em = assignment == fold, None
            if task.needs_fold_em:
                assert pilot.mixture is not None
                em = (
                    stored_em[fold][repeat]
                    if stored_em
                    else fit_fold_em(log, pilot.mixture, held_out, task.settings)
                )
            scores[repeat].append(score_fold(log, task, pilot, held_out, em, learn, kept))
    return scores


def score_fold(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    held_out: Flags,
    em: FoldEM | None,
    learn: LearnPolicies | None = None,
    kept: Flags | None = None,
) -> FoldScores:
    """Fit on the training subjects, and give the held-out subjects' sums for every policy and estimator.

    The subjects that are flagged as ``kept`` give their rows too.
    """
    weights = pilot.losses.weights if pilot.losses else None
    split = FoldSplit.make(log, held_out, task.features(pilot).state, weights)

    # What each row says of its true action, under each reading of the record.
    reads_record = not all(isinstance(reading.model, HiddenActions) for reading in task.readings)
    inputs = FoldInputs.make(
        split, em, task.learners, task.types_given, pilot.curvature.of_record, reads_record
    )
    readings = dict(enumerate(reading.model.fit(inputs) for reading in task.readings))

    # The nuisances, then the scores. One policy at a time, since its basis is the largest thing in memory.
    of_record = inputs.behaviour.ours.trees if inputs.behaviour.ours else None
    trees = tree_columns(split, inputs.designs, task.estimand, of_record, pilot.curvature.of_outcome)
    risk = EndRisk.fit(split, inputs.designs, task.estimand)
    censoring = None if task.estimand.horizon is None else Censoring.fit(split, inputs.designs)
    fold = FoldContext(split, task.estimand, risk, () if trees is None else (trees,), censoring)
    rows = None if kept is None else kept[held_out][split.logs.test.subject]
    policies = tuple(own for name in task.rules for own in _score_policy(fold, readings, task, name, rows))
    usual = _fit_usual_care(fold, inputs.types) if task.with_usual_care else None
    return FoldScores(
        held_out,
        policies=policies,
        usual_care=_score_usual_care(usual, task) if usual else (),
        rows=_fold_rows(usual, readings, rows) if usual and rows is not None else None,
        learned=learn(fold, list(readings.values()), task) if learn else None,
        with_history=_score_with_history(fold, readings, task, pilot.history) if pilot.history else (),
        behaviour=_behaviour_summary(inputs, readings[len(readings) - 1]),
        shares=fold.type_shares(inputs.types),
        em=_em_summary(inputs, em, pilot),
    )


def _score_policy(
    fold: FoldContext,
    readings: Mapping[int, ActionEvidence],
    task: EvaluationTask,
    policy: str,
    kept_rows: Flags | None = None,
) -> Iterator[PolicyScores]:
    bases = [fold.basis(rule) for rule in task.rules[policy]]
    basis_of_type = bases if task.reads_type(policy) else bases * task.n_types
    shift = task.shifts.get(policy)
    for number, evidence in readings.items():
        if task.reads_type(policy) and evidence.types.count == 1:
            continue  # a reading that knows no types cannot value this policy
        own = (fold.following(basis_of_type[i], shift, evidence, i) for i in range(evidence.types.count))
        parts = tuple(fold.fit_type(basis, evidence, i, task.learners.q) for i, basis in enumerate(own))
        fit, names = PolicyFit(fold, evidence, parts), task.readings[number].estimators
        reported = [name for name in names if name in task.question.estimators]  # the rest only check these
        yield PolicyScores(
            policy,
            number,
            {name: REGISTRY[name].score(replace(fit, by_type=name in reported)) for name in names},
            fit.overlap(),
            tuple(part.models.choices for part in parts),
            tuple(
                {name: REGISTRY[name].score(shorter) for name in reported}
                for shorter in map(fit.up_to, task.earlier_horizons)
            ),
            None if kept_rows is None else policy_rows(fit, kept_rows),
        )


def _score_with_history(
    fold: FoldContext, readings: Mapping[int, ActionEvidence], task: EvaluationTask, history: History
) -> tuple[PolicyScores, ...]:
    """For the estimators that get a verdict and know no types. EM's own check speaks for those that do."""
    tested = {
        number: evidence
        for number, evidence in readings.items()
        if evidence.types.count == 1 and task.is_judged(task.readings[number].estimators[0])
    }
    count, sides = len(history.now), fold.split.sides
    columns = ExtraColumns(
        np.full(count, FREE),
        sides(history.now),
        sides(history.following),
        lambda states: np.zeros((count, len(states))),
    )
    longer, task = replace(fold, extras=(*fold.extras, columns)), replace(task, earlier_horizons=())
    return tuple(
        scores for name in task.rules if tested for scores in _score_policy(longer, tested, task, name)
    )


def _behaviour_summary(inputs: FoldInputs, evidence: ActionEvidence) -> BehaviourSummary | None:
    if not isinstance(evidence, RecordEvidence):
        return None
    ours, log = inputs.behaviour.ours, inputs.split.logs.test
    choice = ours.choice if ours is not None and not knows_propensity(log).all() else None
    return BehaviourSummary(choice, calibration_sums(evidence.record_chances(), recorded(log)))


def _fit_usual_care(fold: FoldContext, types: SubjectTypes) -> PolicyFit[UsualCareEvidence]:
    evidence = UsualCareEvidence(fold.split.logs, types)
    basis = fold.basis(only_action, bumps=False)
    parts = tuple(fold.fit_type(basis, evidence, i) for i in range(types.count))
    return PolicyFit(fold, evidence, parts)


def _score_usual_care(fit: PolicyFit[UsualCareEvidence], task: EvaluationTask) -> tuple[Score, ...]:
    return tuple(doubly_robust(own, bridged) for own in chain(map(fit.up_to, task.earlier_horizons), [fit]))


def _fold_rows(
    usual: PolicyFit[UsualCareEvidence], readings: Mapping[int, ActionEvidence], kept_rows: Flags
) -> FoldRows:
    own = tuple(reading_rows(usual.fold.split, evidence, kept_rows) for evidence in readings.values())
    return FoldRows(own, usual_care_weights(usual, kept_rows))


def _em_summary(inputs: FoldInputs, em: FoldEM | None, pilot: Pilot) -> EMSummary | None:
    if em is None or inputs.classes is None or pilot.mixture is None:
        return None
    rows = inputs.split.held_out[inputs.split.whole.subject]
    agreement = inputs.classes.agreement_with(pilot.mixture.posterior.weights[:, :, rows])
    return EMSummary(em.figures | {"fold_agreement": agreement}, em.path)
