"""The record's error rates, learned from a second record or a proxy on the whole log (ours).

No model of the outcome enters. Rows are counted in a table, which `rate_table.py` fits.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.learners.curvature import gains_of_splits
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import halves, recorded
from unseen.evaluation.measurement.error_rates import RateEstimate, relative_error
from unseen.evaluation.measurement.rate_table import ViewTable, fit_table
from unseen.evaluation.mixture.views import proxy_columns, second_record_columns, view_columns
from unseen.evaluation.nuisances.missingness import missing_weights
from unseen.evaluation.nuisances.presence import undo_selection_by_record
from unseen.evaluation.nuisances.propensity import PropensityLearner
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, FeatureMatrix, one_hot, total_by

PRECISE = 0.1
"""The correction divides by the record's distance from chance. Past a tenth of it, its errors are skewed."""
LEAST_VARIATION = 4.0
"""Of `ViewRates.variation`. With ten strata, chance reaches it in three logs of 1,000."""
ROWS_PER_STRATUM, FEWEST_STRATA, STRATA_PER_ACTION, MOST_STRATA = 300, 4, 10, 30
"""Strata are added while their cells stay filled. Ten bands hold nearly all of one chance's variation."""
BIN_EDGES = (0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97)
"""Quantiles of the proxy, about evenly spaced on a normal scale, since its tails show the rates."""
LLOYD_ROUNDS = 10
"""Of k-means. Any strata are valid; good ones are only more precise."""


@dataclass(frozen=True, eq=False)
class ViewRates:
    rates: RateEstimate
    second: Floats
    """The second record's matrix; without columns if there is none."""
    source: str
    records_by_stratum: Floats
    misfit: float
    """Pearson's χ² of the table."""
    degrees: int
    n_rows: int
    se: Floats
    """`TableFit.se`."""
    presence: Floats
    """Per column of the further views, `undo_selection_by_record`."""
    strata: Ints
    """Per row, its group of states with like chances of each record."""
    missing_weights: Floats

    @property
    def variation(self) -> float:
        """How far the chance of each record differs between strata: the root of their χ², beyond chance."""
        counts = self.records_by_stratum
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        degrees = (len(counts) - 1) * (counts.shape[1] - 1)
        return float(np.sqrt(max(((counts - expected) ** 2 / (expected + NO_ROWS)).sum() - degrees, 0)))

    @property
    def relative_error(self) -> float:
        return relative_error(self.rates.matrix, self.se)

    @property
    def are_identified(self) -> bool:
        """If not, as in a fair trial, `lure` does better with the outcome's help."""
        return self.relative_error <= PRECISE and self.variation >= LEAST_VARIATION

    @classmethod
    def learn(cls, log: FollowedLog, summary: LogSummary, is_exact: bool) -> "ViewRates":
        record, k, half = recorded(log), log.n_actions, halves(log.subject)
        second, proxies, flags = second_record_columns(log), proxy_columns(log), one_hot(record, k)[1:]

        @cache
        def undone(present: bytes) -> Floats:
            return undo_selection_by_record(np.frombuffer(present, dtype=bool), log, summary)

        # Only rows with a further view count. Which views they have may follow the outcome, and so the
        # action, so each pattern has strata of its own.
        pattern = np.asarray((~np.isnan(second)).any(axis=0) + 2 * (~np.isnan(proxies)).any(axis=0))
        used = pattern > 0
        weights: Floats = np.sum(
            [undone((pattern == own).tobytes()) for own in np.unique(pattern[used])], axis=0
        )
        (for_missing,) = missing_weights(log, [log], summary.encoder, is_exact)
        weights = (weights * for_missing)[used]

        (gains,) = gains_of_splits(summary.encoder.features, summary.design, half, summary.record_residuals)
        learner = PropensityLearner.choose(
            FeatureMatrix(summary.design), record, k, half, bool(gains.sum() > 0)
        )
        chances = learner.held_out(record, half)
        if log.propensity is not None:
            chances = np.where(np.isnan(log.propensity.T), chances, log.propensity.T)
        of_all = stratify(chances, int(used.sum()))
        strata = np.unique((4 * of_all + pattern)[used], return_inverse=True)[1]
        bins, cuts = proxy_bins(proxies[:, used], summary.design[:, used], flags[:, used], strata)
        seconds = (
            log.second_record[used]
            if log.second_record is not None and len(second)
            else np.full(used.sum(), -1)
        )
        counts = np.zeros((strata.max() + 1, k, (k if len(second) else 0) + 1, bins.max() + 2))
        np.add.at(counts, cell := (strata, record[used], seconds, bins), weights)
        shares = counts.sum(axis=(2, 3))
        trend = (shares / (shares.sum(axis=1, keepdims=True) + NO_ROWS)).T[1:]
        trend = (trend - trend.mean(axis=1, keepdims=True)) / (trend.std(axis=1, keepdims=True) + NO_SPREAD)
        fit = fit_table(ViewTable(counts, cuts, trend))

        # Each subject's influence on the rates.
        by_subject = [
            total_by(log.subject[used], entry[cell] * weights, log.n_subjects)
            for entry in fit.influence.reshape(k * k, *counts.shape)
        ]
        rates = RateEstimate(fit.record, np.reshape(by_subject, (k, k, -1)))
        presence = np.array([undone(own.tobytes()) for own in ~np.isnan(view_columns(log))])
        source = " and ".join(
            name for name, own in (("second record", second), ("proxy", proxies)) if len(own)
        )
        return cls(
            rates,
            fit.second,
            source,
            shares,
            fit.misfit,
            fit.degrees,
            int(used.sum()),
            fit.se,
            presence,
            of_all,
            for_missing,
        )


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
