"""DRL with the record's bridge H in place of 1{A = a} (ours):  Σₐ H_a(Ã)·ω·(R + γV(S′) − Q)."""

from dataclasses import replace

import numpy as np

from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.logs import recorded
from unseen.evaluation.numerics import one_hot
from unseen.evaluation.policy_fit import PolicyFit


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    """With what multiplies each entry of H, through which estimated rates enter the interval."""
    log, types = fit.fold.split.logs.test, fit.evidence.types
    record = one_hot(recorded(log), log.n_actions)
    by_record = np.zeros((types.count, log.n_actions, log.n_actions))
    for part in fit.parts:
        of_type = types.posterior.test[part.latent_type, log.subject]
        by_record[part.latent_type] += (record * of_type) @ part.held_out.weighted_residual.T
    return replace(doubly_robust(fit, bridged), by_record=fit.fold.estimand.total(by_record))


ESTIMATOR = Estimator(score)
