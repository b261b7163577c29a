"""Sequential importance sampling, per decision:  Σₜ γᵗ·(Πₖ≤ₜ π/b)·Rₜ."""

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.actions.protocol import ActionEvidence
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.estimators.interface import Estimator
from unseen.evaluation.inference.scores import Score
from unseen.evaluation.numerics import TINY, earlier_sums, total_by
from unseen.evaluation.policy_fit import PolicyFit
from unseen.evaluation.split import TEST
from unseen.transitions import Transitions


def score(fit: PolicyFit[ActionEvidence]) -> Score:
    models, split = fit.parts[0].models, fit.fold.split
    train, test = split.logs
    ratio = (fit.evidence.bridge(TEST) * models.action_ratio(TEST)).sum(axis=0)
    returns = _returns(test, train, ratio, _still_observed(split.whole), fit.fold.estimand)
    start = total_by(test.initial_subject, returns, test.n_subjects)[None]
    return Score(start, np.zeros_like(start), np.zeros((2, test.n_subjects)), np.zeros((1, 2, 0)))


def _still_observed(log: Transitions) -> Floats:
    """The Kaplan–Meier chance that step t of a running episode is in the log."""
    step = log.step[log.unbroken]
    seen = np.bincount(step, minlength=1)
    running = total_by(step, ~log.terminal[log.unbroken], 1)
    return np.asarray(np.cumprod(seen / np.append(len(log.initial_state), running[:-1])))


def _returns(
    log: Transitions, train: Transitions, ratio: Floats, observed: Floats, estimand: Estimand
) -> Floats:
    """Per episode, the weighted sum of the rewards' excess over the training mean, and that mean's own value.

    So steps after the longest episode earn the mean. ``ratio`` is π/b at the recorded action.
    """
    logs = np.stack([np.log(np.where(ratio > 0, ratio, 1.0)), ratio <= 0])
    log_product, zeros = logs + earlier_sums(logs, log.episode)
    rows = log.unbroken & (zeros == 0)
    step = log.step[rows]
    weights = np.exp(log_product[rows] + np.log(estimand.discount(step) + TINY)) / observed[step]
    baseline, excess = estimand.beyond_baseline(log, train)
    return baseline + total_by(log.episode[rows], weights * excess[rows], len(log.initial_state))


ESTIMATOR = Estimator(score)
