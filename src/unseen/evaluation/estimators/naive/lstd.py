"""Least-squares temporal differences:  mean V(S₀), with a nearly unpenalised linear Q."""

from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.direct import linear_direct
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.learners.ridge import Penalty
from unseen.evaluation.nuisances.fit import NuisanceModels
from unseen.evaluation.nuisances.q import LinearQ
from unseen.evaluation.policy_fit import PolicyFit

SLIGHT = Penalty(design=0.1, curves=0.1, trees=0.1)
"""A tenth of a row, which only keeps the features solvable."""


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    models = fit.parts[0].models
    assert isinstance(models, NuisanceModels)
    return linear_direct(fit, LinearQ.fit(models.moments, SLIGHT, models.basis, fit.fold.estimand))


ESTIMATOR = Estimator(score, is_endless=True)
