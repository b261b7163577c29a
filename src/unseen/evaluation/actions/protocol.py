"""What a row says of its true action. Each way of reading the record gives the same four things:

a posterior and a bridge, fold by fold, and an influence term and checks of its own, for the whole log.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.actions.behaviour import BehaviourSource
from unseen.evaluation.actions.classes import FoldClasses, SubjectTypes
from unseen.evaluation.actions.fold_em import FoldEM
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.inference.scores import BridgeTerms
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import FeatureMatrix
from unseen.evaluation.split import FoldSplit, Sides
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class FoldInputs:
    """What an `ActionModel` may use on one fold."""

    split: FoldSplit
    designs: Sides[FeatureMatrix]
    types: SubjectTypes
    classes: FoldClasses | None
    """EM's fit, if there are several types or an estimator needs hidden actions."""
    behaviour: BehaviourSource

    @classmethod
    def make(
        cls,
        split: FoldSplit,
        em: FoldEM | None,
        learners: UserLearners,
        types_given: bool,
        try_trees: bool,
        reads_record: bool,
    ) -> "FoldInputs":
        """With ``types_given``, the types' own uncertainty is left out of every score."""
        types = SubjectTypes.single(split.logs)
        classes = None if em is None else FoldClasses.rebuild(split, em, learners)
        if classes is not None and classes.types.count > 1:
            types = replace(classes.types, through_em=None) if types_given else classes.types
        designs = split.designs() if classes is None else classes.designs
        behaviour = BehaviourSource.make(split, designs, learners.behaviour, try_trees, reads_record)
        return cls(split, designs, types, classes, behaviour)


class ActionEvidence(Protocol):
    """An `ActionModel`, fitted on one fold's training side."""

    @property
    def types(self) -> SubjectTypes: ...

    @property
    def posterior(self) -> Floats:
        """P(type, true action | the row and its subject), as (types, actions, held-out rows)."""

    def bridge(self, side: int) -> Floats:
        """(actions, rows), with mean 1{A = a} given the state and the true action A."""

    def weights(self, latent_type: int) -> ActionWeights: ...

    def likelihood(self) -> Floats:
        """(actions, training rows): of the record, under each true action. No outcome enters."""

    def usual_care(self, latent_type: int, states: pd.DataFrame) -> Floats:
        """The fitted b(a | s) of the true action at any states, as (actions, states)."""


class ActionModel(Protocol):
    def fit(self, fold: FoldInputs) -> ActionEvidence: ...

    def influence(self, log: Transitions, terms: BridgeTerms) -> Floats:
        """Per subject, through any error rates that were estimated outside the folds.

        Influence through a fold's own EM comes with `SubjectTypes`.
        """
        return np.zeros(log.n_subjects)

    def checks(self, log: Transitions, features: LogFeatures) -> Iterable[CheckResult]:
        """What the log can say against this reading. The checks of EM's model come with the pilot fit."""
        return ()
