"""Marginalised importance sampling:  1/(1 − γ) · mean ω·R, with DRL's interval."""

from dataclasses import replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.direct import without_correction
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.numerics import TINY
from unseen.evaluation.policy_fit import PolicyFit
from unseen.evaluation.split import TRAIN


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    """The mean is over the training rows, whose equations ω solves. An offset puts it in V(S₀)'s place."""
    models, split = fit.parts[0].models, fit.fold.split
    weights: Floats = (fit.evidence.bridge(TRAIN) * models.density_ratio(TRAIN)).sum(axis=0)
    log, estimand = split.logs.train, fit.fold.estimand
    if estimand.horizon is None:
        # Scaled so that a reward of one at every step, and after every end, is worth exactly 1/(1 − γ).
        weights /= np.mean(weights * (1 + estimand.after_end(log.terminal * 1.0, log.step))) + TINY
        baseline, returns = 0.0, estimand.known_return(log)
    else:
        baseline, returns = estimand.beyond_baseline(log, log)
    value = baseline + estimand.total(float(np.mean(weights * returns)))
    direct = without_correction(fit, doubly_robust(fit, bridged))
    gap = (value * len(split.logs.test.initial_state) - direct.start.sum()) / len(split.whole.initial_state)
    return replace(direct, offset=direct.offset + float(gap))


ESTIMATOR = Estimator(score)
