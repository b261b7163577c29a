"""DRL with EM's held-out posterior η in place of 1{A = a} (ours):  Σₐ η_a·ω·(R + γV(S′) − Q)."""

from functools import partial

from unseen.arrays import Floats
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimators.doubly_robust import doubly_robust
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.nuisances.fit import Nuisances


def if_taken(evidence: ActionEvidence, at: Nuisances, side: int, latent_type: int) -> Floats:
    """The correction under each true action. `doubly_robust` weighs it by η, and sums over a."""
    return at.correction


ESTIMATOR = Estimator(partial(doubly_robust, correction=if_taken), checked_against_lure=True)
