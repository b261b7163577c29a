"""The only fold loop. `evaluate`, the workflow, the sensitivity map and the rehearsal all run through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from unseen.arrays import Flags, Ints
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.fold_em import FoldEM, fit_fold_em
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.actions.protocol import ActionEvidence, FoldInputs
from unseen.evaluation.actions.usual_care import UsualCareEvidence, only_action
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.registry import REGISTRY
from unseen.evaluation.inference.scores import EMSummary, FoldScores, LearnedScores, PolicyScores, Score
from unseen.evaluation.nuisances.basis import PolicyBasis
from unseen.evaluation.nuisances.end_risk import EndRisk
from unseen.evaluation.nuisances.moments import Moments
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
) -> list[list[FoldScores]]:
    """The scores by repeat, then by fold. ``assignments`` has each subject's fold in each repeat."""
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
            scores[repeat].append(score_fold(log, task, pilot, held_out, em, learn))
    return scores


def score_fold(
    log: Transitions,
    task: EvaluationTask,
    pilot: Pilot,
    held_out: Flags,
    em: FoldEM | None,
    learn: LearnPolicies | None = None,
) -> FoldScores:
    """Fit on the training subjects, and give the held-out subjects' sums for every policy and estimator."""
    split = FoldSplit.make(log, held_out, task.features(pilot).state)

    # What each row says of its true action, under each reading of the record.
    inputs = FoldInputs.make(split, em, task.learners, task.types_given)
    readings = [reading.model.fit(inputs) for reading in task.readings]

    # The nuisances, then the scores. One policy at a time, since its basis is the largest thing in memory.
    fold = FoldContext(split, task.estimand, EndRisk.fit(split.logs, inputs.designs, task.estimand))
    return FoldScores(
        held_out,
        policies=tuple(scores for name in task.rules for scores in _score_policy(fold, readings, task, name)),
        usual_care=_score_usual_care(fold, inputs.types) if task.with_usual_care else None,
        learned=learn(fold, readings, task) if learn else None,
        shares=fold.type_shares(inputs.types),
        em=_em_summary(inputs, em, pilot),
    )


def _score_policy(
    fold: FoldContext, readings: Sequence[ActionEvidence], task: EvaluationTask, policy: str
) -> Iterator[PolicyScores]:
    bases = [PolicyBasis.make(fold.split, rule, fold.estimand) for rule in task.rules[policy]]
    basis_of_type = bases if task.reads_type(policy) else bases * task.n_types
    # Readings that differ only in their error rates have the same sums over the rows, so those are made once.
    alike = groupby(enumerate(readings), key=lambda numbered: numbered[1].observed_key)
    for group in (list(members) for _, members in alike):
        first = group[0][1]
        types = range(first.types.count)
        if task.reads_type(policy) and len(types) == 1:
            continue  # a reading that knows no types cannot value this policy
        moments = [Moments.of(basis_of_type[i].rows.train, first.weights(i).observed) for i in types]
        for number, evidence in group:
            parts = tuple(
                fold.fit_type(basis_of_type[i], evidence, i, task.learners.q, moments[i]) for i in types
            )
            fit, scores = PolicyFit(fold, evidence, parts), {}
            for name in task.readings[number].estimators:
                is_reported = name in task.question.estimators  # and not run only to check another
                scores[name] = REGISTRY[name].score(replace(fit, by_type=is_reported))
            yield PolicyScores(policy, number, scores, fit.overlap())


def _score_usual_care(fold: FoldContext, types: SubjectTypes) -> Score:
    evidence = UsualCareEvidence(fold.split.logs, types)
    basis = PolicyBasis.make(fold.split, only_action, fold.estimand, bumps=False)
    parts = tuple(fold.fit_type(basis, evidence, i) for i in range(types.count))
    return doubly_robust(PolicyFit(fold, evidence, parts), bridged)


def _em_summary(inputs: FoldInputs, em: FoldEM | None, pilot: Pilot) -> EMSummary | None:
    if em is None or inputs.classes is None or pilot.mixture is None:
        return None
    rows = inputs.split.held_out[inputs.split.whole.subject]
    agreement = inputs.classes.agreement_with(pilot.mixture.posterior.weights[:, :, rows])
    return EMSummary(em.figures | {"fold_agreement": agreement}, em.path)
