"""DRL with a bridge h of the record in place of 1{A = a} (ours):  Σₐ hₐ·ω·(R + γV(S′) − Q)."""

from dataclasses import replace

from unseen.evaluation.actions.record import RecordEvidence
from unseen.evaluation.estimators.doubly_robust import bridge_terms, bridged, doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.policy_fit import PolicyFit


def score(fit: PolicyFit[RecordEvidence]) -> Score:
    return replace(doubly_robust(fit, bridged), on_bridge=bridge_terms(fit))


ESTIMATOR = Estimator(score)
