"""A policy for each latent type, learned offline by posterior-weighted fitted Q-iteration (ours)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.em import Mixture
from unseen.evaluation.question import always_one_action
from unseen.evaluation.regression import cross_product, one_hot, total_by
from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE
from unseen.evaluation.sample import Layout
from unseen.evaluation.scorer import Overlap, Score, Scorer, measure_overlap
from unseen.evaluation.settings import Question
from unseen.evaluation.sieve import Rule, Sieve, Steps
from unseen.evaluation.split import Sides
from unseen.evaluation.target import Start, Target
from unseen.evaluation.type_summary import early_posterior
from unseen.evaluation.values import block_diagonal, combine
from unseen.evaluation.views import rewards
from unseen.transitions import Transitions

_TIES = (1e1, 1e2, 1e3, 1e4, 1e6)
"""Penalties on the differences between the actions' slopes, in rows' worth."""


@dataclass(frozen=True, eq=False)
class PersonalisedPolicy:
    """Give usual care for ``warm_up`` steps, infer the type from them, then follow that type's rule."""

    layout: Layout
    model: Mixture
    sieve: Sieve
    coefficients: Floats
    """Of Q, with rewards signed so that more is better: one (actions, features) table per type, then one
    that is blind to the type."""
    shares: Floats
    min_support: float
    warm_up: int
    action_labels: tuple[object, ...]

    @classmethod
    def learn(
        cls, log: Transitions, layout: Layout, model: Mixture, weights: Floats, question: Question
    ) -> "PersonalisedPolicy":
        sieve = Sieve.fit(layout.encoder, log.state, always_one_action)
        steps, shares = sieve.steps(log, always_one_action), weights.sum(axis=(1, 2)) / len(log)
        tables = np.zeros((len(weights) + 1, log.n_actions, len(sieve.penalty)))
        policy = cls(
            layout, model, sieve, tables, shares, question.min_support, question.warm_up, log.action_labels
        )
        allowed = policy._allowed(log.next_state, steps.following)
        for i, of_class in enumerate([*weights, weights.sum(axis=0)]):
            tables[i] = _fitted_q_iteration(steps, of_class, allowed[i], sieve.penalty, question)
        return policy

    def _allowed(self, states: pd.DataFrame, features: Floats) -> Floats:
        """Per table, the actions that are common enough in each state; always at least the commonest."""
        design = features[: self.layout.form.state.size].astype(float)
        behaviour = self.model.behaviour.probabilities(self.layout.inputs(states, design))
        behaviour = np.concatenate([behaviour, np.tensordot(self.shares, behaviour, axes=1)[None]])
        return np.asarray(behaviour >= np.minimum(self.min_support, behaviour.max(axis=1, keepdims=True)))

    def _choices(self, states: pd.DataFrame) -> Ints:
        features = self.sieve.features(states, always_one_action(states))
        q = np.stack([combine(table, features) for table in self.coefficients])
        return np.asarray(np.where(self._allowed(states, features), q, -np.inf).argmax(axis=1))

    def rule(self, table: int) -> Rule:
        return lambda states: one_hot(self._choices(states)[table], len(self.action_labels))

    def infer_types(self, log: Transitions) -> Ints:
        """Each episode's most probable type, from its first ``warm_up`` steps and nothing later."""
        if log.action_labels != self.action_labels:
            raise InputError(
                f"Build the log with actions={list(self.action_labels)}, as the policy was learned."
            )
        return np.asarray(
            early_posterior(self.model, log, self.layout.sample(log), self.warm_up).argmax(axis=0)
        )

    def probabilities(self, states: pd.DataFrame, types: Ints | int) -> Floats:
        """π(a | s, type), as (rows, actions), for one type per row or one for all."""
        chosen = self._choices(states)[types, np.arange(len(states))]
        return one_hot(chosen, len(self.action_labels)).T


def _fitted_q_iteration(
    steps: Steps, weights: Floats, allowed: Floats, penalty: Floats, question: Question
) -> Floats:
    """Q for the greedy policy among the allowed actions.

    The actions' slopes are tied together by a penalty chosen by Mallows' Cp, so that the policy varies with
    the state only where the log shows that it should.
    """
    gamma, sign, (k, size) = (
        question.gamma,
        1 if question.higher_is_better else -1,
        (len(weights), len(penalty)),
    )
    known = sign * steps.known_return(gamma)
    extremes = sign * np.concatenate([steps.reward, steps.terminal_reward]) / (1 - gamma)
    gram = block_diagonal(np.stack([cross_product(steps.now, w, steps.now) for w in weights]))
    differences = np.kron(np.eye(k) - 1 / k, np.diag(np.arange(size) > 0))
    solvers = [np.linalg.inv(gram + np.diag(np.tile(penalty, k)) + tie * differences) for tie in _TIES]
    live, rounds = steps.following[0], int(np.clip(np.log(0.01) / np.log(max(gamma, 1e-9)) + 1, 1, 300))
    solver, table = solvers[-1], np.zeros((k, size))
    for round_ in range(2 * rounds):
        onward = np.where(allowed, combine(table, steps.following), -np.inf).max(axis=0)
        target = known + gamma * live * np.clip(onward, extremes.min(), extremes.max())
        moments = combine(weights * target, steps.now.T).ravel()
        if round_ == rounds:
            errors = [
                weights.sum(axis=0) @ target**2 + (b := s @ moments) @ (gram @ b - 2 * moments)
                for s in solvers
            ]
            noise = errors[0] / max(weights.sum() - k * size, 1)
            solver = solvers[
                int(
                    np.argmin(
                        [e + 2 * noise * np.vdot(s, gram) for e, s in zip(errors, solvers, strict=True)]
                    )
                )
            ]
        table = (solver @ moments).reshape(k, size)
    return table


def _hand_over(log: Transitions, warm_up: int, gamma: float) -> tuple[pd.DataFrame, Floats, Floats]:
    """Per episode: the state after the warm-up, its discount (zero after an end), and the return until then.

    An episode whose observation stops during the warm-up is handed over where it stops.
    """
    rows = np.flatnonzero((log.step < warm_up) & log.unbroken)
    episode, count = log.episode[rows], len(log.initial_state)
    known = rewards(log) + gamma / (1 - gamma) * log.terminal_reward
    earned = total_by(episode, gamma ** log.step[rows] * known[rows], count)
    running = total_by(episode, log.terminal[rows], count) == 0
    source = np.arange(count)
    source[episode] = count + np.arange(len(rows))
    states = pd.concat([log.initial_state, log.next_state.iloc[rows]], ignore_index=True)
    discount = running * gamma ** np.bincount(episode, minlength=count)
    return states.iloc[np.where(running, source, np.arange(count))], discount, earned


def score_personalised(scorer: Scorer, question: Question) -> tuple[list[Score], list[Overlap], Floats]:
    """Learn on the training side; value on the held-out side with the type known, inferred, and ignored."""
    split, gamma = scorer.split, question.gamma
    hidden, types, test = split.hidden, range(split.form.n_types), split.logs.test
    policy = PersonalisedPolicy.learn(
        split.logs.train, split.layout, split.model, hidden.weights.train, question
    )
    initial = Start.initial(split, None)
    states, discounts, earned = zip(
        *(_hand_over(log, question.warm_up, gamma) for log in split.logs), strict=True
    )
    inferred = [
        early_posterior(split.model, log, sample, question.warm_up).argmax(axis=0)
        for log, sample in zip(split.logs, split.samples, strict=True)
    ]
    single = Target(split, policy.rule(-1), initial, gamma)
    solutions = {TYPE_KNOWN: [], USABLE: [], LEARNED_SINGLE: [scorer.solve(single, hidden, i) for i in types]}
    taken = []
    for assigned in types:
        target = Target(split, policy.rule(assigned), initial, gamma)
        solutions[TYPE_KNOWN].append(scorer.solve(target, hidden, assigned))
        taken.append(target.steps.test.policy_now @ hidden.weights.test[assigned].sum(axis=0))
        weights = Sides(
            *(discount * (labels == assigned) for discount, labels in zip(discounts, inferred, strict=True))
        )
        later = target.starting_at(Start(Sides(*states), weights))
        solutions[USABLE] += [scorer.solve(later, hidden, i) for i in types]
    scores = {
        name: scorer.score(name, "posterior", parts, by_type=False) for name, parts in solutions.items()
    }
    before = total_by(test.initial_subject, earned[1], test.n_subjects)
    scores[USABLE] = replace(scores[USABLE], start=scores[USABLE].start + before * hidden.types.test)
    overlaps = [measure_overlap(name, ["posterior"], parts) for name, parts in solutions.items()]
    return list(scores.values()), overlaps, np.array(taken)
