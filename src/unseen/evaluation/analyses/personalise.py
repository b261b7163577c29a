"""The value of personalising: learn on a fold's training side, and score on its held-out side (ours)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.evaluation.analyses.learned_policy import PersonalisedPolicy
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Sides
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.measurement.hidden import HiddenFit
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.nuisances.censoring import CensoringWeights
from unseen.evaluation.numerics import NO_SPREAD, total_by
from unseen.evaluation.policy_fit import PolicyFit, SharedNuisances
from unseen.evaluation.predictions import Predictions
from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE
from unseen.evaluation.task import Task


def is_wanted(task: Task, n_types: int) -> bool:
    question, has_logged_starts = task.question, task.estimand.initial_states is None
    return n_types > 1 and question.personalise and "posterior" in question.estimators and has_logged_starts


def predict_personalised(
    task: Task, shared: SharedNuisances, actions: Sequence[ActionFit]
) -> tuple[Predictions, ...]:
    """With the type known, with it inferred after the warm-up, and with it ignored."""
    hidden = actions[0]
    if not isinstance(hidden, HiddenFit) or not is_wanted(task, hidden.types.count):
        return ()
    classes, logs, types = hidden.classes, shared.fold.logs, range(hidden.types.count)
    policy = PersonalisedPolicy.learn(
        logs.train, classes.scaling, classes.samples.train, classes.model, classes.posterior.train, task
    )
    inferred = list(map(policy.early_types, logs, classes.samples))
    censoring = shared.censoring.under_usual_care() if shared.censoring else (None, None)
    states, steps, discounts, earned = zip(
        *(
            _hand_over(log, policy.warm_up, task.estimand, own)
            for log, own in zip(logs, censoring, strict=True)
        ),
        strict=True,
    )

    blind = shared.basis(policy.rule(-1))
    parts = {TYPE_KNOWN: [], USABLE: [], LEARNED_SINGLE: [shared.fit(blind, hidden, i) for i in types]}
    for assigned in types:
        basis = shared.basis(policy.rule(assigned))
        parts[TYPE_KNOWN].append(shared.fit(basis, hidden, assigned))
        # Those who are given this rule after the warm-up may truly be of any type.
        weights = (
            discount * (labels == assigned) for discount, labels in zip(discounts, inferred, strict=True)
        )
        later = basis.starting_at(shared.fold.encoder, Sides(*states), Sides(*weights), Sides(*steps))
        parts[USABLE] += [shared.fit(later, hidden, i) for i in types]

    fits = {name: PolicyFit(shared, hidden, tuple(own)) for name, own in parts.items()}
    found = {
        name: replace(fit.predictions(name, "posterior"), fits=(fit.summary(),)) for name, fit in fits.items()
    }
    in_warm_up, usable = hidden.types.start_terms(earned[1], None, 0.0), list(found[USABLE].nuisances)
    for i in types:  # the first parts are one for each type
        usable[i] = replace(usable[i], start_value=usable[i].start_value + in_warm_up[i])
    found[USABLE] = replace(found[USABLE], nuisances=tuple(usable))
    return tuple(found.values())


def learned_actions(log: FollowedLog, type_known: Sequence[Predictions]) -> pd.DataFrame:
    """`TypeResults.learned_actions`, from each split's predictions for the policy that knows the type."""
    taken = np.sum(
        [
            [at.policy @ own.actions.type_probability[at.latent_type] for at in own.nuisances]
            for own in type_known
        ],
        axis=0,
    )
    rows = [
        (i, str(label), count / max(row.sum(), NO_SPREAD))
        for i, row in enumerate(taken)
        for label, count in zip(log.action_labels, row, strict=True)
    ]
    return pd.DataFrame(rows, columns=["type", "action", "share"])


def _hand_over(
    log: FollowedLog, warm_up: int, estimand: Estimand, seen: CensoringWeights | None
) -> tuple[pd.DataFrame, Ints, Floats, Floats]:
    """Per episode: the state after the warm-up, its step, its weight (zero after an end), and the return.

    An episode whose observation stops during the warm-up is handed over where it stops. If that state is not
    seen, the others are weighted for that censoring.
    """
    rows, count = np.flatnonzero((log.step < warm_up) & log.unbroken), len(log.initial_state)
    each = np.ones(len(log)) if seen is None else seen.at_horizon(log)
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
