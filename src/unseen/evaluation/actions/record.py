"""The one way in which a record is read through an error matrix, wherever that matrix comes from (ours).

The bridge starts as the paper's H. Further views take noise out of it, and a checked action replaces it.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.behaviour import Behaviour
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.further_views import FurtherViews
from unseen.evaluation.actions.protocol import FoldInputs
from unseen.evaluation.latent.bridges import record_bridge
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import TINY, FeatureMatrix, one_hot
from unseen.evaluation.split import TEST, FoldSplit, Sides
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class RecordReader:
    error_rates: Floats
    trust: Floats | None = None
    """Per row of the whole log, `Validation.trust`."""
    views: FurtherViews | None = None
    is_estimated: bool = False
    """Whether the rates have an influence of their own."""

    def fit(self, fold: FoldInputs, types: SubjectTypes) -> "RecordEvidence":
        train, test = fold.split.logs
        likelihood, sharpened = self._likelihood(train), None
        behaviour = [
            fold.behaviour.fit(likelihood, of_type[train.subject], self.error_rates)
            for of_type in types.posterior.train
        ]
        # Bayes' rule, from the state and the record or the checked action.
        posterior = np.stack([b.chances.test for b in behaviour]) * self._likelihood(test)
        posterior *= types.posterior.test[:, None, test.subject] / (
            posterior.sum(axis=1, keepdims=True) + TINY
        )
        if self.trust is not None or self.views is not None:
            log = fold.split.whole
            sharpened = fold.split.sides(
                self._checked(log, self.views.bridge if self.views else self.own_bridge(log))
            )
        return RecordEvidence(self, fold.split, types, behaviour, posterior, sharpened)

    def own_bridge(self, log: Transitions) -> Floats:
        """The paper's H_a(ã): entry [ã, a] of the inverse of the error matrix."""
        return record_bridge(self.error_rates[:, :, None], recorded(log))

    def _checked(self, log: Transitions, bridge: Floats) -> Floats:
        if self.trust is None:
            return bridge
        return bridge + self.trust * (one_hot(log.validated_action, log.n_actions) - bridge)

    def _likelihood(self, log: Transitions) -> Floats:
        of_record = self.error_rates[:, recorded(log)]
        if self.trust is None:
            return of_record
        return np.where(log.validated_action >= 0, one_hot(log.validated_action, log.n_actions), of_record)

    def two_bridges(self, log: Transitions) -> tuple[Floats, Floats]:
        """LURE's H·B on the whole log, with checked actions in its place, and B alone."""
        second = self.views.own_bridge if self.views else np.ones((log.n_actions, len(log)))
        return self._checked(log, self.own_bridge(log) * second), second


@dataclass(frozen=True, eq=False)
class RecordEvidence:
    reader: RecordReader
    split: FoldSplit
    types: SubjectTypes
    behaviour: list[Behaviour]
    """One for each type."""
    posterior: Floats
    sharpened: Sides[Floats] | None
    """The bridge, if it reads more than the record."""

    @property
    def observed_key(self) -> Hashable:
        return ("record", self.types.count) if self.sharpened is None else id(self)

    def bridge(self, side: int) -> Floats:
        return (
            self.reader.own_bridge(self.split.logs[side]) if self.sharpened is None else self.sharpened[side]
        )

    def unchecked(self) -> Floats | float:
        """Per held-out row, the share of its bridge that rests on the error rates."""
        return 1.0 if self.reader.trust is None else 1 - self.split.sides(self.reader.trust)[TEST]

    def record_chances(self) -> Floats:
        """(records, held-out rows): what the behaviour policy implies of the record."""
        of_types = self.types.posterior.test[:, None, self.split.logs.test.subject]
        return np.asarray(
            self.reader.error_rates.T @ (of_types * [b.chances.test for b in self.behaviour]).sum(axis=0)
        )

    def weights(self, latent_type: int) -> ActionWeights:
        log, behaviour = self.split.logs.train, self.behaviour[latent_type]
        of_type = self.types.posterior.train[latent_type, log.subject]
        record, unmix = one_hot(recorded(log), log.n_actions) * of_type, partial(self._unmix, behaviour)
        if self.sharpened is None:
            return ActionWeights(
                record, np.linalg.pinv(self.reader.error_rates), record, unmix, behaviour.chances
            )
        return ActionWeights(
            self.sharpened.train * of_type, np.eye(log.n_actions), record, unmix, behaviour.chances
        )

    def _unmix(self, behaviour: Behaviour, by_record: Floats, design: FeatureMatrix) -> Floats:
        """From E[Y | s, ã] to E[Y | s, a]."""
        rates = self.reader.error_rates
        if np.array_equal(rates, np.eye(len(rates))):
            return by_record
        chances = behaviour.model.predict(design)
        return np.asarray(np.linalg.pinv(rates).T @ (rates.T @ chances * by_record) / chances)
