"""Score one fold's held-out subjects, for every policy and estimator of a question."""

from dataclasses import dataclass

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.fold_fit import FoldFit
from unseen.evaluation.personalise import score_personalised
from unseen.evaluation.question import Plan, always_one_action
from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.scorer import Overlap, Score, Scorer, measure_overlap
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE, ModelSettings, Question
from unseen.evaluation.split import Split
from unseen.evaluation.starts import agreement
from unseen.evaluation.survey import Survey
from unseen.evaluation.target import Start, Target
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class FoldScores:
    held_out: Flags
    scores: tuple[Score, ...]
    usual_care: Score
    personalised: tuple[Score, ...]
    overlaps: tuple[Overlap, ...]
    shares: Floats
    learned_actions: Floats | None
    """(types, actions): how often the personalised policy takes each action in held-out states."""
    em: dict[str, float]
    """How EM went; empty if no estimator needed it."""
    path: Floats
    used_learners: bool


def needs_em(survey: Survey, question: Question) -> bool:
    return survey.n_types > 1 or any(name in HIDDEN_ACTION for name in question.estimators)


def score_fold(
    log: Transitions,
    survey: Survey,
    fit: FoldFit | Flags,
    question: Question,
    settings: ModelSettings,
    plan: Plan | None = None,
) -> FoldScores:
    """``fit`` may be just the flags of the held-out subjects, unless `needs_em`."""
    plan, gamma = plan or Plan.make(log, question, survey.n_types), question.gamma
    held_out, fitted = (fit.held_out, fit) if isinstance(fit, FoldFit) else (fit, None)
    split = Split(log, survey.form, held_out, settings, fitted)
    scorer, start = Scorer(split, gamma, plan.given), Start.initial(split, plan.given)
    families = []
    if hidden := [name for name in HIDDEN_ACTION if name in question.estimators]:
        # `posterior` is checked against `lure`, which leans less on the model.
        families.append((split.hidden, HIDDEN_ACTION if "posterior" in hidden else tuple(hidden)))
    if plan.rates is not None:
        families.append((split.from_record(plan.rates.matrix), ("corrected",)))
    naive = [name for name in question.estimators if name in NAIVE]
    record = split.from_record(None) if naive else None

    scores, overlaps = [], []
    for name, rules in plan.rules.items():
        targets = [Target(split, rule, start, gamma) for rule in rules]
        for weighting, estimators in families:
            solutions = [
                scorer.solve(targets[i % len(targets)], weighting, i, question.q_learner)
                for i in range(survey.n_types)
            ]
            scores += [scorer.score(name, by, solutions, by in question.estimators) for by in estimators]
            overlaps.append(measure_overlap(name, estimators, solutions))
        if record is not None and len(rules) == 1:  # the record-trusting estimators know no types
            solutions = [scorer.solve(targets[0], record, 0, question.q_learner)]
            drl = scorer.score(name, "drl", solutions)
            scores += [scorer.baseline(name, estimator, solutions[0], log, drl) for estimator in naive]
            overlaps.append(measure_overlap(name, naive, solutions))
        targets, solutions = [], []  # free one policy's basis before the next is built

    target, weighting = Target(split, always_one_action, start, gamma, bumps=False), split.without_actions()
    solutions = [scorer.solve(target, weighting, i) for i in range(survey.n_types)]
    usual_care = scorer.score(USUAL_CARE, "on-policy", solutions, by_type=False)
    del target, solutions

    personalised: list[Score] = []
    learned_actions = None
    if survey.n_types > 1 and question.personalise and "posterior" in hidden and plan.given is None:
        personalised, more_overlaps, learned_actions = score_personalised(scorer, question)
        overlaps += more_overlaps
    em: dict[str, float] = {}
    if fitted is not None:
        reference = survey.posterior.weights[:, :, held_out[log.subject]]
        em = fitted.metrics | {"fold_agreement": agreement(split.hidden.weights.test, reference)}
    return FoldScores(
        held_out,
        tuple(scores),
        usual_care,
        tuple(personalised),
        tuple(overlaps),
        scorer.shares(),
        learned_actions,
        em,
        np.empty(0) if fitted is None else fitted.path,
        fitted is not None and fitted.learner_posterior is not None,
    )
