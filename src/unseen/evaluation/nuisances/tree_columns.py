"""Boosted trees' predictions as further features of the basis. They know no policy, so a fold grows them
once, and Q and the density ratio stay single solves."""

import numpy as np

from unseen.arrays import Flags, Floats
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.fold import Fold, Sides
from unseen.evaluation.learners.curvature import MOST_SEARCHED_ROWS, gains_of_splits
from unseen.evaluation.learners.ridge import TREE
from unseen.evaluation.learners.summary import LogSummary, typical, usual_care_outcomes, within_records
from unseen.evaluation.learners.trees import HalfTrees
from unseen.evaluation.logs import halves, subsample
from unseen.evaluation.nuisances.policy_basis import ExtraColumns
from unseen.evaluation.numerics import NO_SPREAD, FeatureMatrix


def worth_trees(fold: Fold) -> tuple[bool, bool]:
    """For the record, and for the outcome."""
    log = subsample(fold.logs.train, MOST_SEARCHED_ROWS)[0]
    designs = (fold.designs.train.values, fold.next_designs.train) if log is fold.logs.train else None
    summary = LogSummary.of(log, fold.encoder, designs)
    for_record, for_value = gains_of_splits(
        fold.encoder.features,
        summary.design,
        halves(log.subject),
        summary.record_residuals,
        summary.outcome_residuals,
    )
    return bool(for_record.sum() > 0), bool(for_value.max() > 0)  # each record has trees of its own


def tree_columns(
    fold: Fold, estimand: Estimand, of_record: HalfTrees | None, for_value: bool
) -> ExtraColumns | None:
    """The chance of each record, and what a linear model misses of R + γV(S′) under usual care."""
    if of_record is None and not for_value:
        return None
    log, half, designs = fold.logs.train, fold.half, fold.designs
    following = Sides(*map(FeatureMatrix, fold.next_designs))
    of_value = None
    if for_value:
        now, asked = designs.train.values, estimand if estimand.horizon is None else typical(log)
        target = usual_care_outcomes(log, now, following.train.values, asked)[1].sum(axis=0)
        of_value = HalfTrees.grow(designs.train, within_records(log, now, target[None])[0], half)
    if not (grown := [trees for trees in (of_record, of_value) if trees is not None]):
        return None

    def predict(design: FeatureMatrix, own_half: Flags | None = None) -> Floats:
        # The chances of the records sum to one, so the first is left out.
        return np.vstack([trees.predict(design, own_half)[bool(trees.n_classes) :] for trees in grown])

    training = predict(designs.train, half)
    centre, scale = training.mean(axis=1, keepdims=True), training.std(axis=1, keepdims=True) + NO_SPREAD

    def scaled(design: FeatureMatrix, own_half: Flags | None = None) -> Floats:
        return np.asarray((predict(design, own_half) - centre) / scale)

    return ExtraColumns(
        kinds=np.full(len(training), TREE),
        now=Sides((training - centre) / scale, scaled(designs.test)),
        following=Sides(scaled(following.train, half), scaled(following.test)),
        at_start=lambda states: scaled(FeatureMatrix(fold.encoder.design(states))),
    )
