"""The cells of the table of two views: strata of the state, and bins of the proxy."""

import warnings

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.numerics import NO_SPREAD, one_hot

ROWS_PER_STRATUM, FEWEST_STRATA, STRATA_PER_ACTION, MOST_STRATA = 300, 4, 10, 30
"""Strata are added while their cells stay filled. Ten bands hold nearly all of one chance's variation."""
BIN_EDGES = (0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97)
"""Quantiles of the proxy, about evenly spaced on a normal scale, since its tails show the rates."""
LLOYD_ROUNDS = 10
"""Of k-means. Any strata are valid; good ones are only more precise."""


def stratify(chances: Floats, n_used: int) -> Ints:
    """Groups of rows with like chances, by k-means from evenly spaced ones."""
    from scipy.cluster.vq import kmeans2

    k, n_rows = chances.shape
    count = min(
        max(n_used // ROWS_PER_STRATUM, FEWEST_STRATA, k + 1),
        STRATA_PER_ACTION * (k - 1),
        max(MOST_STRATA, 2 * k),
    )
    order = np.lexsort([*chances[:-1], chances[-1].round(1)] if k > 2 else chances)
    first = chances.T[order[((np.arange(count) + 0.5) * n_rows / count).astype(int)]]
    with warnings.catch_warnings(action="ignore"):  # a centre without points makes no stratum
        labels = kmeans2(chances.T, first, LLOYD_ROUNDS, minit="matrix")[1]
    return np.asarray(np.unique(labels, return_inverse=True)[1])


def proxy_bins(proxies: Floats, design: Floats, record: Floats, strata: Ints) -> tuple[Ints, Floats | None]:
    """Each row's bin, or -1, and the cuts if the proxy is continuous."""
    present = np.asarray(~np.isnan(proxies).all(axis=0))
    bins = np.full(len(present), -1)
    if not present.any():
        return bins, None
    index = _index(proxies[:, present], design[:, present], record[:, present])
    values, codes = np.unique(index, return_inverse=True)
    if len(values) <= len(BIN_EDGES) + 1:
        bins[present] = codes
        return bins, None
    index = _without_the_state(index, design[:, present], strata[present])
    index = (index - index.mean()) / index.std()
    cuts = np.unique(np.quantile(index, BIN_EDGES))
    bins[present] = np.searchsorted(cuts, index)
    return bins, cuts[: bins.max()]


def _index(proxies: Floats, design: Floats, record: Floats) -> Floats:
    """Several proxies as one: the direction that the record follows most, given the state."""
    if len(proxies) == 1:
        return np.asarray(proxies[0])
    left = residuals(design, proxies)
    fit = regress(np.vstack([design[:1], left]), residuals(design, record), design[:1])[0]
    slopes = fit[:, 1:]
    direction = np.linalg.svd(slopes @ left, full_matrices=False)[0][:, 0] @ slopes
    return np.asarray(
        direction @ np.where(np.isnan(proxies), np.nanmean(proxies, axis=1, keepdims=True), proxies)
    )


def _without_the_state(index: Floats, design: Floats, strata: Ints) -> Floats:
    """The table lets the state shift a proxy between strata. If it does so within them too, both go."""
    groups = np.vstack([design[:1], one_hot(strata, strata.max() + 1)[1:]])
    within = residuals(groups, np.vstack([design[1:], index]))
    left: Floats = residuals(np.vstack([design[:1], within[:-1]]), within[-1:])[0]
    gain = len(index) * np.log((within[-1].var() + NO_SPREAD) / (left.var() + NO_SPREAD))
    price = 2 * (len(design) - 1) + np.log(len(index))  # AIC's, and BIC's for having a regression at all
    return left if gain > price else index
