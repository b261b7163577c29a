"""Least-squares temporal differences:  mean V(S₀), with a nearly unpenalised linear Q."""

from dataclasses import replace

from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.direct import linear_direct
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.nuisances.q import LinearQ
from unseen.evaluation.policy_fit import PolicyFit

PENALTY_SHARE = 1 / 30
"""Of the usual penalty: a tenth of a row on the smooth features, which only keeps them solvable."""


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    models = fit.parts[0].models
    penalty = replace(models.penalty, values=PENALTY_SHARE * models.penalty.values)
    return linear_direct(fit, LinearQ.fit(models.moments, penalty, fit.fold.estimand))


ESTIMATOR = Estimator(score)
