"""The estimators' formulas. They take arrays, and know nothing of models, folds or the log.

Every doubly robust estimate is the augmented inverse probability weighted (AIPW) one of Kallus and Uehara,

    V̂ = mean over episodes of  V(S₀) + Σₜ Σₐ hₐ·ω(Sₜ, a)·(Rₜ + γV(Sₜ₊₁) − Q(Sₜ, a)),

with its own hₐ in the place of 1{A = a}: the record for `drl`, a bridge of the record for `corrected`, and
EM's posterior for `posterior`. The last two are ours. `lure` splits the bracket in two.
"""

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.numerics import earlier_sums
from unseen.evaluation.predictions import Indicators, Nuisances, Predictions, Scores


def doubly_robust(indicator: Floats, weight: Floats, residual: Floats, shift_term: Floats) -> Floats:
    """hₐ·[ω·(R + γV(S′) − Q) + w·D], as (actions, rows)."""
    return indicator * (weight * residual + shift_term)


def lure(
    for_reward: Floats, for_next_value: Floats, weight: Floats, residual: Floats, reward_residual: Floats
) -> Floats:
    """ω·H_a(Ã)·[B_a(S′)·(R − θ_R) + B_a(R)·γ·(V(S′) − MV)]: Bian, Zhou and Cui (arXiv:2607.25241).

    The first two arguments are H·B(S′) and H·B(R). With a separate proxy Z, both are H·B(Z) (ours).
    """
    return weight * (for_reward * reward_residual + for_next_value * (residual - reward_residual))


def correction(at: Nuisances, h: Indicators) -> Floats:
    """Each row's term under each action, if its subject is of the nuisances' type."""
    if h.for_reward is None or h.for_next_value is None:
        return doubly_robust(h.action, at.weight, at.residual, at.shift_term)
    terms = lure(h.for_reward, h.for_next_value, at.weight, at.residual, at.reward - at.mean_reward)
    return terms + h.action * at.shift_term


def score(predictions: Predictions) -> Scores:
    if predictions.scores is not None:
        return predictions.scores
    actions, first = predictions.actions, predictions.nuisances[0]
    n_types, _, n_rows = actions.posterior.shape
    start, corrections = np.zeros((n_types, len(first.start_value))), np.zeros((n_types, n_rows))
    slopes = np.zeros_like(actions.posterior) if actions.has_estimated_rates else None
    events = None if first.event_jumps is None else np.zeros((n_types, 2, n_rows))
    squares = np.zeros((2, n_rows)) if predictions.estimator == "corrected" else None
    for at in predictions.nuisances:
        i = at.latent_type
        h, of_type = predictions.indicators[i], actions.type_probability[i]
        start[i] += at.start_value
        corrections[i] += of_type * correction(at, h).sum(axis=0)
        if slopes is not None:
            factor = 1.0 if h.slope_factor is None else h.slope_factor
            slopes[i] += of_type * (factor * at.weight * at.residual + at.shift_term)
        if squares is not None:
            both = np.array([actions.posterior[i], of_type * h.action - actions.posterior[i]])
            squares += (both * at.weight**2).sum(axis=1)
        if events is not None:
            on_next_value = h.action if h.for_next_value is None else h.for_next_value
            events[i] += of_type * (on_next_value * at.weight).sum(axis=0) * at.event_jumps
    return Scores(start, corrections, predictions.em_influence, slopes, events, squared_weight=squares)


def residuals_by_action(predictions: Predictions) -> Floats:
    """hₐ·κ·(R + γV(S′) − Q), as (actions, rows). Their mean is zero given any past if the state holds it."""
    if predictions.residuals is not None:
        return predictions.residuals
    actions = predictions.actions
    terms = (
        actions.type_probability[at.latent_type] * at.censoring_weight * at.missing_weight * at.residual
        for at in predictions.nuisances
    )
    return np.asarray(actions.bridge * sum(terms))


def cumulative_weights(ratio: Floats, episode: Ints) -> Floats:
    """Πₖ≤ₜ π/b within each episode, for `sis`."""
    logs = np.stack([np.log(np.where(ratio > 0, ratio, 1.0)), ratio <= 0])
    log_product, zeros = logs + earlier_sums(logs, episode)
    return np.exp(np.where(zeros == 0, log_product, -np.inf))
