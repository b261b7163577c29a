"""Every policy on one fold: what they share, their fits under each measurement model, and their curves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from unseen.arrays import Flags
from unseen.evaluation.baselines import with_baseline
from unseen.evaluation.fold import Fold
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.basis import PolicyRule
from unseen.evaluation.measurement.protocol import ActionFit
from unseen.evaluation.nuisances.censoring import Censoring
from unseen.evaluation.nuisances.propensity import PropensitySource
from unseen.evaluation.nuisances.rare_events import RareEvents
from unseen.evaluation.nuisances.tree_columns import tree_columns, worth_trees
from unseen.evaluation.policy_fit import PolicyFit, SharedNuisances
from unseen.evaluation.predictions import Predictions
from unseen.evaluation.scores import score
from unseen.evaluation.settings import SINGLE_MODEL
from unseen.evaluation.task import Task

Reachable: TypeAlias = Callable[[FollowedLog, PolicyRule, FollowedLog], tuple[Flags, Flags] | None]
"""Such as `followed_lately`."""


def fit_shared(task: Task, fold: Fold, reads_record: bool) -> tuple[PropensitySource, SharedNuisances]:
    trees_for_record, trees_for_value = worth_trees(fold)
    propensity = PropensitySource.make(fold, task.learners.behaviour, trees_for_record, reads_record)
    of_record = propensity.ours.trees if propensity.ours else None
    trees = tree_columns(fold, task.estimand, of_record, trees_for_value)
    censoring = None if fold.whole.horizon is None else Censoring.fit(fold)
    events, extras = RareEvents.fit(fold, task.estimand), () if trees is None else (trees,)
    return propensity, SharedNuisances(fold, task.estimand, events, extras, censoring, task.learners.q)


def fit_policies(
    task: Task, n_types: int, shared: SharedNuisances, actions: Sequence[ActionFit], reachable: Reachable
) -> Iterator[tuple[str, int, PolicyFit]]:
    """With a position in ``actions``. One policy at a time, since its basis takes the most memory."""
    for policy, rules in task.rules(n_types).items() if actions else ():
        bases = [shared.basis(rule, followed=reachable(task.log, rule, shared.fold.whole)) for rule in rules]
        shift = task.shifts.get(policy)
        for position, own in enumerate(actions):
            if len(rules) > own.types.count:  # a model without types cannot value a rule that reads them
                continue
            parts = []
            for i in range(own.types.count):
                basis = bases[i if len(rules) > 1 else 0]
                if shift is not None:
                    basis = basis.following(shift, partial(own.propensity_at, i), shared.fold, task.estimand)
                parts.append(shared.fit(basis, own, i))
            yield policy, position, PolicyFit(shared, own, tuple(parts), task.supplied.get(policy))


def with_curve(task: Task, fit: PolicyFit, policy: str, estimator: str, model: int) -> Predictions:
    is_asked = estimator in task.question.estimators  # otherwise it runs only to check another
    shorter = map(fit.up_to, task.earlier_horizons if is_asked else ())
    earlier = tuple(score(_predict(own, policy, estimator, model)) for own in shorter)
    return replace(_predict(fit, policy, estimator, model, by_type=is_asked), earlier=earlier)


def _predict(fit: PolicyFit, policy: str, estimator: str, model: int, by_type: bool = False) -> Predictions:
    found = fit.predictions(policy, estimator, model, by_type)
    return with_baseline(fit, found) if estimator in SINGLE_MODEL else found
