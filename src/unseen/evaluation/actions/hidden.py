"""The true action as EM's hidden class, found from the record and from what the action moves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.evaluation.actions.classes import FoldClasses, SubjectTypes
from unseen.evaluation.actions.protocol import ActionModel, FoldInputs
from unseen.evaluation.latent.bridges import ViewBridge, record_bridge, view_bridge
from unseen.evaluation.learners.protocol import Predictor
from unseen.evaluation.logs import uses_proxies
from unseen.evaluation.nuisances.weights import ActionWeights
from unseen.evaluation.split import TEST, TRAIN, Sides

OUTCOME, TRACE = 0, 1
"""The views beside the record."""


@dataclass(frozen=True, eq=False)
class HiddenEvidence:
    classes: FoldClasses
    record_bridges: Sides[Floats]
    view_bridges: dict[tuple[int, int, int], ViewBridge]
    """By side, view and type."""
    behaviour: list[tuple[Sides[Floats], Predictor | None]]
    """By type: its chances, and the model that gave them, unless that is EM's own."""

    @property
    def types(self) -> SubjectTypes:
        return self.classes.types

    @property
    def posterior(self) -> Floats:
        return self.classes.posterior.test

    def bridge(self, side: int) -> Floats:
        return self.record_bridges[side]

    def weights(self, latent_type: int) -> ActionWeights:
        return ActionWeights.of_true_action(
            self.classes.posterior.train[latent_type], self.behaviour[latent_type][0]
        )

    def likelihood(self) -> Floats:
        sample = self.classes.samples.train
        return np.exp(self.classes.model.errors.log_likelihood(sample.error_covariates, sample.record))

    def usual_care(self, latent_type: int, states: pd.DataFrame) -> Floats:
        scaling, model = self.classes.scaling, self.behaviour[latent_type][1]
        given = scaling.covariates(states, scaling.encoder.design(states))
        if model is not None:
            return model.predict(given.design)
        return np.asarray(self.classes.model.behaviour.probabilities(given)[latent_type])


class HiddenActions(ActionModel):
    def fit(self, fold: FoldInputs) -> HiddenEvidence:
        classes = fold.classes
        assert classes is not None
        of_record = Sides(
            *(record_bridge(classes.model.error_matrices(s), s.record) for s in classes.samples)
        )
        # Training rows are scored only for the types' influence, and a proxy stands in for both views.
        sides = (TRAIN, TEST) if classes.types.count > 1 else (TEST,)
        views = (TRACE,) if uses_proxies(fold.split.whole) else (OUTCOME, TRACE)
        model = classes.model_of_means()
        of_views = {
            (side, view, latent_type): view_bridge(model, classes.samples[side], view, latent_type)
            for side in sides
            for view in views
            for latent_type in range(classes.types.count)
        }
        behaviour = [
            fold.behaviour.beside_em(posterior, Sides(*own))
            for posterior, *own in zip(classes.posterior.train, *classes.behaviour, strict=True)
        ]
        return HiddenEvidence(classes, of_record, of_views, behaviour)
