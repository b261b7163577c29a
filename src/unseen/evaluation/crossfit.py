"""The only fold loop. `evaluate`, the workflow, the sensitivity map and the rehearsal all run through it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from unseen.arrays import Flags, Ints
from unseen.evaluation.actions.classes import FoldClasses, SubjectTypes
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
    split = FoldSplit.make(log, held_out, task.features(pilot).state)

    # What each row says of its true action, and each subject of its type.
    classes = None if em is None else FoldClasses.rebuild(split, em, task.learners)
    types = SubjectTypes.single(split.logs) if classes is None or task.n_types == 1 else classes.types
    if task.is_map:
        types = replace(types, through_em=None)
    designs = split.designs() if classes is None else classes.designs
    inputs = FoldInputs(split, designs, types, classes, task.learners.behaviour)
    evidence = [reading.model.fit(inputs) for reading in task.readings]

    # The nuisances, then the scores, one policy at a time: a policy's basis is the largest thing in memory.
    fold = FoldContext(split, task.estimand, EndRisk.fit(split.logs, designs, task.estimand))
    policies = [scores for policy in task.rules for scores in _score_policy(fold, evidence, task, policy)]
    usual_care = None if task.is_map else _score_usual_care(fold, types)
    learned = None if learn is None else learn(fold, evidence, task)

    summary = None
    if em is not None and classes is not None and pilot.mixture is not None:
        agreement = classes.agreement_with(pilot.mixture.posterior.weights[:, :, held_out[log.subject]])
        summary = EMSummary(em.figures | {"fold_agreement": agreement}, em.path)
    return FoldScores(
        held_out, tuple(policies), fold.start_sums(types, 1.0, 1.0), summary, usual_care, learned
    )


def _score_policy(
    fold: FoldContext, evidence: Sequence[ActionEvidence], task: EvaluationTask, policy: str
) -> Iterator[PolicyScores]:
    bases = [PolicyBasis.make(fold.split, rule, fold.estimand) for rule in task.rules[policy]]
    # A reading that knows no types cannot value a policy that reads them.
    usable = {number: said for number, said in enumerate(evidence) if said.types.count >= len(bases)}
    by_type = bases * (task.n_types // len(bases))
    moments = {
        key: [Moments.of(by_type[i].rows.train, said.weights(i).observed) for i in range(said.types.count)]
        for key, said in {said.observed_key: said for said in usable.values()}.items()
    }
    for number, said in usable.items():
        parts = [
            fold.fit_type(by_type[i], said, i, task.learners.q, of_type)
            for i, of_type in enumerate(moments[said.observed_key])
        ]
        fit = PolicyFit(fold, said, tuple(parts))
        scores = {
            name: REGISTRY[name].score(replace(fit, by_type=name in task.question.estimators))
            for name in task.readings[number].estimators
        }
        yield PolicyScores(policy, number, scores, fit.overlap())


def _score_usual_care(fold: FoldContext, types: SubjectTypes) -> Score:
    evidence = UsualCareEvidence(fold.split.logs, types)
    basis = PolicyBasis.make(fold.split, only_action, fold.estimand, bumps=False)
    parts = tuple(fold.fit_type(basis, evidence, i) for i in range(types.count))
    return doubly_robust(PolicyFit(fold, evidence, parts), bridged)
