"""The one way in which a record is read through an error matrix, wherever that matrix comes from (ours).

The bridge starts as the paper's H. Further views take noise out of it, and a checked action replaces it.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.actions.behaviour import Behaviour
from unseen.evaluation.actions.classes import SubjectTypes
from unseen.evaluation.actions.further_views import FurtherViews
from unseen.evaluation.actions.protocol import FoldInputs
from unseen.evaluation.latent.bridges import record_bridge
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.numerics import TINY, FeatureMatrix, one_hot
from unseen.evaluation.split import TEST, TRAIN, FoldSplit, Sides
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
        likelihood, sharpened = self.likelihood(train), None
        behaviour = [
            fold.behaviour.fit(likelihood, of_type[train.subject], self.error_rates)
            for of_type in types.posterior.train
        ]
        # Bayes' rule, from the state and the record or the checked action.
        posterior = np.stack([b.chances.test for b in behaviour]) * self.likelihood(test)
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
        return self._bridge_by_record.take(recorded(log), axis=1)

    @cached_property
    def _bridge_by_record(self) -> Floats:
        return record_bridge(self.error_rates[:, :, None], np.arange(len(self.error_rates)))

    def _checked(self, log: Transitions, bridge: Floats) -> Floats:
        if self.trust is None:
            return bridge
        return bridge + self.trust * (one_hot(log.validated_action, log.n_actions) - bridge)

    def likelihood(self, log: Transitions) -> Floats:
        of_record = self.error_rates.take(recorded(log), axis=1)
        if self.trust is None:
            return of_record
        return np.where(log.validated_action >= 0, one_hot(log.validated_action, log.n_actions), of_record)

    def two_bridges(self, log: Transitions) -> tuple[Floats, Floats, Floats]:
        """On the whole log, LURE's H·B and H, with checked actions in their place, and B."""
        second = self.views.own_bridge if self.views else np.ones((log.n_actions, len(log)))
        first = self.own_bridge(log)
        return self._checked(log, first * second), self._checked(log, first), second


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
        bridge = self.bridge(TRAIN)
        noise = max(float(np.mean(bridge**2 - bridge)), 0.0)  # an indicator is its own square
        return ActionWeights(bridge * of_type, noise, record, unmix, behaviour.chances)

    def likelihood(self) -> Floats:
        return self.reader.likelihood(self.split.logs.train)

    def usual_care(self, latent_type: int, states: pd.DataFrame) -> Floats:
        return self.behaviour[latent_type].model.predict(self.split.design(states))

    def _unmix(self, behaviour: Behaviour, by_record: Floats, design: FeatureMatrix) -> Floats:
        """From E[Y | s, ã] to E[Y | s, a]."""
        rates = self.reader.error_rates
        if np.array_equal(rates, np.eye(len(rates))):
            return by_record
        chances = behaviour.model.predict(design)
        return np.asarray(np.linalg.pinv(rates).T @ (rates.T @ chances * by_record) / chances)
