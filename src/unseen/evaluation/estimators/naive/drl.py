"""Double reinforcement learning, with the record as the action:  ω·(R + γV(S′) − Q)."""

from functools import partial

from unseen.evaluation.estimators.doubly_robust import bridged, doubly_robust
from unseen.evaluation.estimators.interface import Estimator

ESTIMATOR = Estimator(partial(doubly_robust, correction=bridged))
