"""The estimators that trust the record and rest on one model alone: `fqe`, `lstd`, `mis` and `sis`."""

from dataclasses import replace

import numpy as np

from unseen.arrays import Floats
from unseen.evaluation.fold import TEST, TRAIN
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.ridge import Penalty
from unseen.evaluation.nuisances.discounted_q import LinearQ
from unseen.evaluation.nuisances.values import DiscountedModels, ValueModels
from unseen.evaluation.numerics import TINY, combine, total_by
from unseen.evaluation.policy_fit import PolicyFit
from unseen.evaluation.predictions import Predictions, Scores
from unseen.evaluation.scores import cumulative_weights, doubly_robust, score

SLIGHT = Penalty(design=0.1, curves=0.1, trees=0.1)
"""For `lstd`: a tenth of a row, which only keeps the features solvable."""


def with_baseline(fit: PolicyFit, predictions: Predictions) -> Predictions:
    """``predictions`` are those of `drl`, whose interval `mis` takes, and `fqe` where Q is not linear."""
    models, scores = fit.parts[0][1], score(predictions)
    if predictions.estimator == "sis":
        scores = Scores(_sequential_returns(models, predictions)[None], 0 * scores.correction)
    elif predictions.estimator == "mis":
        scores = replace(scores, plug_in=np.full(scores.start.shape[1], _marginalised_value(fit)))
    else:  # the direct method: mean V(S₀)
        if isinstance(models, DiscountedModels):
            q = models.q
            if predictions.estimator == "lstd":
                q = LinearQ.fit(models.moments, SLIGHT, models.basis, models.estimand)
                predictions = replace(
                    predictions,
                    nuisances=(
                        fit.nuisances(
                            0, replace(models, q=q, basis=replace(models.basis, for_learner=None)), TEST
                        ),
                    ),
                )
            if isinstance(q, LinearQ):
                at, weight = predictions.nuisances[0], _implied_weight(models, q)
                terms = doubly_robust(predictions.actions.bridge, weight, at.residual, at.shift_term)
                scores = replace(scores, start=at.start_value[None], correction=terms.sum(axis=0)[None])
        scores = replace(scores, plug_in=scores.start[0])
    return replace(predictions, scores=scores)


def _implied_weight(models: DiscountedModels, q: LinearQ) -> Floats:
    """A linear fit's influence function is a correction, with the weights that the fit implies for ω."""
    basis, fold = models.basis, models.fold
    start = basis.given or basis.starts.train
    coefficients = q.implied_ratio((start.policy * models.start_weights) @ start.features.T)
    coefficients *= len(fold.logs.train) * fold.whole.n_episodes / len(fold.whole)
    return combine(coefficients, basis.rows.test.now) * basis.rows.test.weight


def _marginalised_value(fit: PolicyFit) -> float:
    """Σ ω·R per episode, over the training rows, whose equations ω solves."""
    models, fold = fit.parts[0][1], fit.shared.fold
    log, estimand = fold.logs.train, models.estimand
    weights = fit.actions.indicators("mis", TRAIN, 0).action * fit.nuisances(0, models, TRAIN).weight
    weights = weights.sum(axis=0) / estimand.mean_weight(fold.whole)
    if estimand.horizon is None:
        # Scaled so that a reward of one at every step, and after every end, is worth exactly 1/(1 − γ).
        weights /= np.mean(weights * (1 + estimand.after_end(log.terminal * 1.0, log.step))) + TINY
        baseline, returns = 0.0, estimand.known_return(log)
    else:
        baseline, returns = estimand.beyond_baseline(log, log)
    return baseline + estimand.total(float(np.mean(weights * returns)))


def _sequential_returns(models: ValueModels, predictions: Predictions) -> Floats:
    """Per held-out episode, Σₜ γᵗ·(Πₖ≤ₜ π/b)·Rₜ, with the training rows' mean reward as a baseline.

    So steps after the longest episode earn that mean.
    """
    (train, log), estimand, at = models.fold.logs, models.estimand, predictions.nuisances[0]
    ratio = (predictions.actions.bridge * at.action_ratio * at.censoring_weight).sum(axis=0)
    rows = log.unbroken
    weights = cumulative_weights(ratio, log.episode)[rows] * estimand.discount(log.step[rows])
    weights /= _still_observed(models.fold.whole)[log.step[rows]]
    baseline, excess = estimand.beyond_baseline(log, train)
    return baseline + total_by(log.episode[rows], weights * excess[rows], log.n_episodes)


def _still_observed(log: FollowedLog) -> Floats:
    """The Kaplan–Meier chance that step t of a running episode is in the log."""
    step = log.step[log.unbroken]
    seen, running = np.bincount(step, minlength=1), total_by(step, ~log.terminal[log.unbroken], 1)
    return np.asarray(np.cumprod(seen / np.append(log.n_episodes, running[:-1])))
