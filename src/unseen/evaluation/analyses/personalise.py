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
from unseen.evaluation.followed import is_whole
from unseen.evaluation.inference.scores import LearnedScores, PolicyScores
from unseen.evaluation.nuisances.moments import Moments
from unseen.evaluation.numerics import earlier_sums, total_by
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
    states, steps, discounts, earned = zip(
        *(_hand_over(log, policy.warm_up, fold.estimand) for log in logs), strict=True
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
    log: Transitions, warm_up: int, estimand: Estimand
) -> tuple[pd.DataFrame, Ints, Floats, Floats]:
    """Per episode: the state after the warm-up, its step, its discount (zero after an end), the return.

    An episode whose observation stops during the warm-up is handed over where it stops.
    """
    unseen = ~is_whole(log)
    rows = np.flatnonzero(
        (log.step < warm_up)
        & log.unbroken
        & ~unseen
        & (earlier_sums(1.0 * unseen[None], log.episode)[0] == 0)
    )
    episode, count = log.episode[rows], len(log.initial_state)
    earned = total_by(episode, estimand.discount(log.step[rows]) * estimand.known_return(log)[rows], count)
    running = total_by(episode, log.terminal[rows], count) == 0
    source = np.arange(count)
    source[episode] = count + np.arange(len(rows))
    states = pd.concat([log.initial_state, log.next_state.iloc[rows]], ignore_index=True)
    steps = np.bincount(episode, minlength=count)
    return (
        states.iloc[np.where(running, source, np.arange(count))],
        steps,
        running * estimand.discount(steps),
        earned,
    )
