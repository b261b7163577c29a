"""One fold of a `CopyModel`. The core runs on the copies, whose scores are summed on the log's rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.history.followers import followed_lately
from unseen.evaluation.learners.encoding import StateFeatures
from unseen.evaluation.measurement.copies import (
    Copies,
    CopyModel,
    RowCopies,
    after_its_own_action,
    holds_previous_action,
    paired_rows,
)
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.mixture.in_fold import SubjectTypes
from unseen.evaluation.numerics import one_hot, total_by, totals_by
from unseen.evaluation.policy_fit import PolicyFit, SharedNuisances
from unseen.evaluation.policy_predictions import fit_policies, fit_shared, with_curve
from unseen.evaluation.predictions import Predictions, Scores, arrange
from unseen.evaluation.scores import residuals_by_action, score
from unseen.evaluation.task import Task


def predict_from_copies(
    model: CopyModel, outer: Fold, types: SubjectTypes, position: int
) -> Iterator[Predictions]:
    """Those of the completed log, with the scores of all copies."""
    fold = CopyFold.make(model, outer.held_out, types, outer.missing_weights)
    held_out = fold.held_out
    for policy, fit in fold.policies():
        found = with_curve(fold.task, fit, policy, model.estimators[0], position)
        yield replace(
            arrange([replace(found, earlier=())], held_out.completed),
            fits=(fit.summary(held_out.number == 0),),
            scores=held_out.summed(score(found)),
            earlier=tuple(map(held_out.summed, found.earlier)),
            residuals=held_out.total(residuals_by_action(found)),
        )


@dataclass(frozen=True, eq=False)
class CopyFold:
    """The completed log's training side, and all copies of the held-out subjects, who keep their types."""

    task: Task
    held_out: "HeldOutCopies"
    shared: SharedNuisances
    actions: ActionFit

    @classmethod
    def make(
        cls,
        model: CopyModel,
        subjects: Flags,
        types: SubjectTypes | None = None,
        missing_weights: Sides[Floats] | None = None,
    ) -> "CopyFold":
        """The ``subjects`` are held out."""
        log, columns = model.task.log, StateFeatures.describe(model.completed)
        is_scored = subjects[log.initial_subject]
        counts = np.where(is_scored, model.counts, 1)
        copies = model.copies(counts)
        fold = Fold.make(copies.log, subjects, columns, has_types=types is not None and types.count > 1)
        held_out = HeldOutCopies(model, copies, subjects[copies.log.subject], counts[is_scored])
        if missing_weights is not None:
            fold = replace(
                fold, missing_weights=missing_weights._replace(test=missing_weights.test[held_out.row])
            )
        types = SubjectTypes.single(fold.logs) if types is None else replace(types, logs=fold.logs)
        task = _on_copies(model, copies, counts)
        propensity, shared = fit_shared(task, fold, reads_record=True)
        actions = RecordModel.exact(model.estimators, log.n_actions).fit(propensity, types)
        return cls(task, held_out, shared, actions)

    def policies(self) -> Iterator[tuple[str, PolicyFit]]:
        reachable = after_its_own_action if isinstance(self.held_out.model, RowCopies) else followed_lately
        fits = fit_policies(self.task, self.actions.types.count, self.shared, [self.actions], reachable)
        return ((policy, fit) for policy, _, fit in fits)


def _on_copies(model: CopyModel, copies: Copies, counts: Ints) -> Task:
    """The same question. Its log is the completed one, from which every choice is made."""
    task, completed = model.task, model.completed
    if task.supplied and (completed.history or holds_previous_action(completed)):
        raise InputError(
            "`corrected` reads the true past here, which your own predictions cannot. Give learners instead."
        )
    given = task.estimand.initial_states
    if given is not None:
        given = given.assign(**{name: 0.0 for name in completed.history if name not in given})
    estimand = replace(
        task.estimand, initial_states=given, episodes_per_row=task.log.n_episodes / len(task.log)
    )
    episode = np.repeat(np.arange(len(counts)), counts)
    supplied = {
        name: arrange([own], {"row": copies.row, "episode": episode}) for name, own in task.supplied.items()
    }
    return replace(task, log=completed, estimand=estimand, supplied=supplied)


@dataclass(frozen=True, eq=False)
class HeldOutCopies:
    model: CopyModel
    copies: Copies
    rows: Flags
    """Which of the copies' rows are held out."""
    counts: Ints
    """Of each held-out episode."""

    @cached_property
    def row(self) -> Ints:
        """For each, its position among the log's own held-out rows."""
        return np.unique(self.copies.row[self.rows], return_inverse=True)[1]

    @cached_property
    def number(self) -> Ints:
        return self.copies.number[self.rows]

    @cached_property
    def completed(self) -> dict[str, Ints]:
        return {"row": np.flatnonzero(self.number == 0), "episode": np.cumsum(self.counts) - self.counts}

    def total(self, values: Floats) -> Floats:
        return totals_by(self.row, values * self.copies.weight[self.rows], 0)

    def variance(self, values: Floats) -> Floats:
        """Per subject, of the weighted sum of their ``values``, where the copies' weights are their chances.

        Sequential trials share one history, and other episodes have their own.
        """
        deviations = (values - self.total(values[None])[0, self.row]) * np.sqrt(self.copies.weight[self.rows])
        log, row = self.model.task.log, self.copies.row[self.rows]
        history = (log.episode if log.is_repeat is None else log.subject)[row]
        _, first, copy = np.unique(
            history * self.counts.max() + self.number, return_index=True, return_inverse=True
        )
        by_copy = total_by(copy, deviations * log.episode_weights[log.episode[row]] / log.n_episodes, 0)
        return total_by(log.subject[row[first]], by_copy**2, log.n_subjects)

    def summed(self, scores: Scores) -> Scores:
        own, slope = arrange([scores], self.completed), None
        option, stands_for = self.copies.option, self.copies.stands_for
        if option is not None and stands_for is not None and self.model.has_estimated_rates:
            log = self.copies.log
            by_option = (
                one_hot(option[self.rows], paired_rows(log)[0] * log.n_actions) * stands_for[self.rows]
            )
            slope = np.array([totals_by(self.row, by_option * terms, 0) for terms in scores.correction])
        if (missed := self.model.missed_weight) is not None:
            own = replace(own, missed_weight=missed[self.copies.row[self.rows][self.number == 0]])
        assert scores.squared_weight is not None and own.squared_weight is not None
        squares = np.array(
            [own.squared_weight[0], self.total(scores.squared_weight)[0] - own.squared_weight[0]]
        )
        remainder = self.total(scores.correction) - own.correction
        return replace(own, remainder=remainder, bridge_slope=slope, squared_weight=squares)
