"""The value of personalising: learn on a fold's training side, and score on its held-out side (ours)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.actions.hidden import HiddenEvidence
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.analyses.learned_policy import PersonalisedPolicy
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.estimators.registry import REGISTRY
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.inference.scores import LearnedScores, PolicyScores
from unseen.evaluation.nuisances.censoring import SeenWeights
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import total_by
from unseen.evaluation.policy_fit import FoldContext, PolicyFit, TypeFit
from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE
from unseen.evaluation.split import Sides
from unseen.evaluation.task import EvaluationTask
from unseen.transitions import Transitions


def is_wanted(task: EvaluationTask) -> bool:
    question = task.question
    has_logged_starts = task.estimand.initial_states is None
    return (
        task.n_types > 1 and question.personalise and "posterior" in question.estimators and has_logged_starts
    )


def score_personalised(
    fold: FoldContext, evidence: Sequence[ActionEvidence], task: EvaluationTask
) -> LearnedScores | None:
    """With the type known, with it inferred after the warm-up, and with it ignored."""
    if not is_wanted(task):
        return None
    reading, hidden = next((i, one) for i, one in enumerate(evidence) if isinstance(one, HiddenEvidence))
    classes, logs, types = hidden.classes, fold.split.logs, range(task.n_types)
    policy = PersonalisedPolicy.learn(
        logs.train, classes.scaling, classes.samples.train, classes.model, classes.posterior.train, task
    )
    inferred = list(map(policy.early_types, logs, classes.samples))
    seen = fold.censoring.under_usual_care() if fold.censoring else (None, None)
    states, steps, discounts, earned = zip(
        *(_hand_over(log, policy.warm_up, fold.estimand, own) for log, own in zip(logs, seen, strict=True)),
        strict=True,
    )

    blind = fold.basis(policy.rule(-1))
    parts: dict[str, list[TypeFit]] = {TYPE_KNOWN: [], USABLE: []}
    parts[LEARNED_SINGLE] = [fold.fit_type(blind, hidden, i) for i in types]
    taken = []
    for assigned in types:
        basis = fold.basis(policy.rule(assigned))
        is_endless = fold.estimand.horizon is None
        moments = [
            Moments.of(basis.rows.train, hidden.weights(i).by_precision) if is_endless else None
            for i in types
        ]
        parts[TYPE_KNOWN].append(fold.fit_type(basis, hidden, assigned, moments=moments[assigned]))
        taken.append(basis.rows.test.policy_now @ hidden.posterior[assigned].sum(axis=0))
        # Those who are given this rule after the warm-up may truly be of any type.
        weights = (
            discount * (labels == assigned) for discount, labels in zip(discounts, inferred, strict=True)
        )
        later = basis.starting_at(Sides(*states), Sides(*weights), Sides(*steps))
        parts[USABLE] += [fold.fit_type(later, hidden, i, moments=moments[i]) for i in types]

    in_warm_up = (
        total_by(logs.test.initial_subject, earned[1], logs.test.n_subjects) * hidden.types.posterior.test
    )
    policies = []
    for name, own in parts.items():
        fit = PolicyFit(fold, hidden, tuple(own))
        score = REGISTRY["posterior"].score(fit)
        if name == USABLE:
            score = replace(score, start=score.start + in_warm_up)
        policies.append(PolicyScores(name, reading, {"posterior": score}, fit.overlap()))
    return LearnedScores(tuple(policies), np.array(taken))


def _hand_over(
    log: Transitions, warm_up: int, estimand: Estimand, seen: SeenWeights | None
) -> tuple[pd.DataFrame, Ints, Floats, Floats]:
    """Per episode: the state after the warm-up, its step, its weight (zero after an end), and the return.

    An episode whose observation stops during the warm-up is handed over where it stops. If that state is not
    seen, the others stand in for it.
    """
    rows, count = np.flatnonzero((log.step < warm_up) & log.unbroken), len(log.initial_state)
    each = np.ones(len(log))
    if seen is not None and isinstance(log, FollowedLog):
        each = np.where(log.step < log.n_steps - 1, seen.onward[0], seen.last[0])
    weights, earned, returns = np.ones(count), np.zeros(count), estimand.known_return(log)
    for step in np.unique(log.step[rows]):
        at = rows[log.step[rows] == step]
        weights[log.episode[at]] *= each[at]
        earned[log.episode[at]] += weights[log.episode[at]] * estimand.discount(log.step[at]) * returns[at]
    episode = log.episode[rows]
    running = total_by(episode, log.terminal[rows], count) == 0
    source = np.arange(count)
    source[episode] = count + np.arange(len(rows))
    states = pd.concat([log.initial_state, log.next_state.iloc[rows]], ignore_index=True)
    steps = np.bincount(episode, minlength=count)
    weights *= running * estimand.discount(steps)
    return states.iloc[np.where(running, source, np.arange(count))], steps, weights, earned
