"""Fitted Q evaluation:  mean V(S₀), with the Q learner."""

from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.direct import linear_direct, without_correction
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.nuisances.q import LinearQ
from unseen.evaluation.policy_fit import PolicyFit


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    """With a user's learner or a horizon, whose influence is not known, it takes DRL's interval."""
    if isinstance(q := fit.parts[0].models.q, LinearQ):
        return linear_direct(fit, q)
    return without_correction(fit, doubly_robust(fit, bridged))


ESTIMATOR = Estimator(score)
