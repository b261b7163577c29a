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
from unseen.evaluation.measurement.record import RecordModel
from unseen.evaluation.mixture.in_fold import SubjectTypes
from unseen.evaluation.numerics import one_hot, totals_by
from unseen.evaluation.policy_predictions import fit_policies, fit_shared, with_curve
from unseen.evaluation.predictions import Predictions, Scores, arrange
from unseen.evaluation.scores import residuals_by_action, score
from unseen.evaluation.task import Task


def predict_from_copies(
    model: CopyModel, outer: Fold, types: SubjectTypes, position: int
) -> Iterator[Predictions]:
    """Those of the completed log, with the scores of all copies. Copies keep their subject's types."""
    log, completed = outer.whole, model.completed
    is_scored = outer.held_out[log.initial_subject]
    counts = np.where(is_scored, model.counts, 1)
    copies = model.copies(counts)
    fold = Fold.make(copies.log, outer.held_out, StateFeatures.describe(completed), has_types=types.count > 1)
    held_out = _HeldOutCopies(model, copies, outer.held_out[copies.log.subject], counts[is_scored])
    fold = replace(
        fold, missing_weights=Sides(outer.missing_weights.train, outer.missing_weights.test[held_out.row])
    )

    task = _on_copies(model, copies, counts)
    propensity, shared = fit_shared(task, fold, reads_record=True)
    actions = RecordModel.exact(model.estimators, log.n_actions).fit(
        propensity, replace(types, logs=fold.logs)
    )
    reachable = after_its_own_action if isinstance(model, RowCopies) else followed_lately
    for policy, _, fit in fit_policies(task, types.count, shared, [actions], reachable):
        found = with_curve(task, fit, policy, model.estimators[0], position)
        yield replace(
            arrange([replace(found, earlier=())], held_out.completed),
            fits=(fit.summary(held_out.number == 0),),
            scores=held_out.summed(score(found)),
            earlier=tuple(map(held_out.summed, found.earlier)),
            residuals=held_out.total(residuals_by_action(found)),
        )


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
class _HeldOutCopies:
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
