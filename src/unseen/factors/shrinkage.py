"""Empirical Bayes (ours): effects that the data do not clearly show are shrunk to nothing."""

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from unseen.arrays import Floats, Ints

EVIDENCE = 2.0
"""The squared z-score that a coefficient must pass. It is AIC's price for one."""
VARIANCE_RANGE = 1e-9, 25.0
"""Of a coefficient's prior, on columns of order one. The top keeps a perfect predictor finite."""
STRENGTHS = 2.0 ** np.array([-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 20])
"""The prior counts to choose from. The last leaves no effect."""
NEGLIGIBLE = 0.01
"""In log odds: a coefficient that is on its way to zero."""
VARIANCE_ROUNDS, NEWTON_ROUNDS = 10, 6


def sparse_solve(information: Floats, score: Floats, *, intercept: bool = False) -> Floats:
    """Solve a stack of normal equations, with a normal prior of its own variance on each coefficient.

    The variances are those of automatic relevance determination. With uncorrelated columns, an estimate is
    multiplied by max(0, 1 − `EVIDENCE` / z²). With ``intercept``, the first coefficient is not selected.
    """
    variance, identity = np.ones_like(score), np.eye(score.shape[-1])
    for _ in range(VARIANCE_ROUNDS):
        if intercept:
            variance[..., 0] = VARIANCE_RANGE[1]
        system = information + identity / variance[..., None]
        covariance = 1 / system if len(identity) == 1 else np.linalg.inv(system)
        estimate = np.einsum("...ij,...j->...i", covariance, score)
        determined = np.einsum("...ij,...ji->...i", covariance, information).clip(1e-12)
        variance = (estimate**2 / (EVIDENCE * determined)).clip(*VARIANCE_RANGE)
    return np.asarray(estimate)


def shrunk_ratios(observed: Floats, expected: Floats, family: Ints) -> Floats:
    """(observed + α) / (expected + α): the posterior mean of a Poisson rate under a gamma prior around one.

    Rows are sorted by ``family``. Each family and column has its own α, averaged by its marginal likelihood.
    """
    alpha = STRENGTHS[:, None, None]
    evidence = gammaln(observed + alpha) - gammaln(alpha) + alpha * np.log(alpha)
    evidence -= (observed + alpha) * np.log(expected + alpha)
    starts = np.flatnonzero(np.diff(family, prepend=-1))
    weights = softmax(np.add.reduceat(evidence, starts, axis=1), axis=0)[:, family]
    return np.asarray((weights * (observed + alpha) / (expected + alpha)).sum(axis=0))


def log_total(logs: Floats) -> Floats:
    """(rows, 1): log Σ exp over the types. NumPy reduces a short last axis slowly, so they go first."""
    by_type = np.ascontiguousarray(logs.T)
    top = by_type.max(axis=0)
    return np.asarray(top + np.log(np.exp(by_type - top).sum(axis=0)))[:, None]


def log_chances(design: Floats, coefficients: Floats) -> Floats:
    """Of each type, by a multinomial logistic regression."""
    logits = design @ coefficients
    return logits - log_total(logits)


def logistic_step(design: Floats, posterior: Floats, coefficients: Floats) -> Floats:
    """One Newton step of a sparse regression of the types on ``design``, whose first column is one.

    The commonest type is the reference. No coefficient moves by more than one, so the step cannot run away.
    """
    reference = posterior.sum(axis=0).argmax()
    coefficients, others = (
        coefficients - coefficients[:, [reference]],
        np.arange(posterior.shape[1]) != reference,
    )
    if not others.any():
        return coefficients
    chances = np.exp(log_chances(design, coefficients)[:, others])
    weighted = (design * root[:, None] for root in np.sqrt(chances * (1 - chances)).T)
    information = np.stack([part.T @ part for part in weighted])
    score = (posterior[:, others] - chances).T @ design
    score += np.einsum("kij,jk->ki", information, coefficients[:, others])
    move = np.zeros_like(coefficients)
    move[:, others] = sparse_solve(information, score, intercept=True).T - coefficients[:, others]
    return np.asarray(coefficients + move / np.abs(move).max(axis=0).clip(1))


def fit_logistic(design: Floats, posterior: Floats) -> Floats:
    coefficients = shares_only(design, np.log(posterior.sum(axis=0) + 1))
    for _ in range(NEWTON_ROUNDS):
        coefficients = logistic_step(design, posterior, coefficients)
    return coefficients


def fit_prior(design: Floats, likelihoods: Floats, log_shares: Floats) -> Floats | None:
    """EM for P(type | first state), with each subject's log-likelihood under each type held fixed.

    None unless it beats the shares alone at BIC's price, extended for the search among the coefficients.
    """
    coefficients = shares_only(design, log_shares)
    for _ in range(NEWTON_ROUNDS):
        posterior = softmax(likelihoods + design @ coefficients, axis=1)
        coefficients = logistic_step(design, posterior, coefficients)
    gains = logsumexp(likelihoods + log_chances(design, coefficients), axis=1)
    gains -= logsumexp(likelihoods + log_shares, axis=1)
    n_used = max(1, int((np.abs(coefficients[1:]) > NEGLIGIBLE).sum()))
    return coefficients if gains.sum() > 0.5 * n_used * np.log(len(design) * coefficients.size) else None


def shares_only(design: Floats, log_shares: Floats) -> Floats:
    return np.vstack([log_shares, np.zeros((design.shape[1] - 1, len(log_shares)))])
