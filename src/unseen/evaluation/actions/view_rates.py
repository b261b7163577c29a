"""The record's error rates, learned from a second record or a proxy on the whole log (ours).

No model of the outcome enters. The outcome is looked at only afterwards, to test that the views are
independent of it.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.actions.further_views import ActionMeans, proxy_columns, second_record_columns
from unseen.evaluation.actions.rate_estimate import RateEstimate
from unseen.evaluation.checks import two_views
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.encoding import FEW_VALUES
from unseen.evaluation.features.presence import TIED, RecordTie
from unseen.evaluation.features.summary import LogSummary
from unseen.evaluation.latent.rate_table import ViewTable, fit_table
from unseen.evaluation.learners.linear import regress, residuals
from unseen.evaluation.logs import halves, recorded
from unseen.evaluation.nuisances.behaviour import BehaviourLearner
from unseen.evaluation.numerics import NO_SPREAD, one_hot, total_by
from unseen.transitions import Transitions

ROWS_PER_STRATUM, FEWEST_STRATA, STRATA_PER_ACTION, MOST_STRATA = 300, 4, 10, 30
"""Strata are added while their cells stay filled. Ten bands hold nearly all of one chance's variation."""
BIN_EDGES = (0.03, 0.1, 0.22, 0.4, 0.6, 0.78, 0.9, 0.97)
"""Quantiles of the proxy, about evenly spaced on a normal scale, since its tails show the rates."""
LLOYD_ROUNDS = 10
SUSPECT = 0.1
"""The p-value of shared noise below which the bridges do without the further views. It is lenient, since
that costs only precision."""


@dataclass(frozen=True, eq=False)
class ViewRates:
    rates: RateEstimate
    second: Floats
    """The second record's matrix; without columns if there is none."""
    source: str
    checks: tuple[CheckResult, ...]
    in_bridges: Flags
    """Per column of the further views, whether it may stand beside the record in a bridge."""
    strata: Ints
    """Per row, its group of states with like chances of each record."""

    @property
    def are_identified(self) -> bool:
        return all(check.status != "violated" for check in self.checks)

    @classmethod
    def learn(cls, log: Transitions, summary: LogSummary, learner: BehaviourLearner) -> "ViewRates":
        """``learner`` predicts the record on the whole log."""
        second, proxies = second_record_columns(log), proxy_columns(log)
        columns, record, k = np.vstack([second, proxies]), recorded(log), log.n_actions

        ties = [RecordTie.find(~np.isnan(column), log, summary).p_value for column in (*second[:1], *proxies)]
        used, flags = ~np.isnan(columns).all(axis=0), one_hot(record, k)[1:]
        weights = RecordTie.find(used, log, summary).weights[used]
        is_tied = np.array([*ties[:1] * len(second), *ties[len(second[:1]) :]]) < TIED

        chances = learner.held_out(record, halves(log)) if log.propensity is None else log.propensity.T
        of_all = _strata(chances, int(used.sum()))
        strata = np.unique(of_all[used], return_inverse=True)[1]
        bins, cuts = _proxy_bins(proxies[:, used], summary.design[:, used], flags[:, used], strata)
        seconds = np.full(used.sum(), -1) if log.second_record is None else log.second_record[used]
        counts = np.zeros((strata.max() + 1, k, (k if len(second) else 0) + 1, bins.max() + 2))
        np.add.at(counts, cell := (strata, record[used], seconds, bins), weights)
        shares = counts.sum(axis=(2, 3))
        trend = (shares / shares.sum(axis=1, keepdims=True)).T[1:]
        trend = (trend - trend.mean(axis=1, keepdims=True)) / (trend.std(axis=1, keepdims=True) + NO_SPREAD)
        fit = fit_table(ViewTable(counts, cuts, trend))

        by_subject = [
            total_by(log.subject[used], entry[cell] * weights, log.n_subjects)
            for entry in fit.influence.reshape(k * k, *counts.shape)
        ]
        rates = RateEstimate(fit.record, np.reshape(by_subject, (k, k, -1)))
        p_shared, correlation = _shared_noise(log, summary, columns[~is_tied], rates)
        source = " and ".join(
            name for name, own in (("second record", second), ("proxy", proxies)) if len(own)
        )
        checks = (
            two_views.variation_check(shares),
            two_views.precision_check(fit.record, fit.se),
            two_views.constant_rates_check(source, fit.misfit, fit.degrees, int(used.sum())),
            two_views.absence_check(source, min(1.0, min(ties) * len(ties))),
            two_views.shared_noise_check(source, p_shared, correlation),
        )
        return cls(rates, fit.second, source, checks, ~is_tied & (p_shared > SUSPECT), of_all)


def _strata(chances: Floats, n_used: int) -> Ints:
    """Groups of rows with like chances, by k-means from evenly spaced ones."""
    from scipy.cluster.vq import kmeans2

    k, n_rows = chances.shape
    count = min(
        max(n_used // ROWS_PER_STRATUM, FEWEST_STRATA, k + 1),
        STRATA_PER_ACTION * (k - 1),
        max(MOST_STRATA, 2 * k),
    )
    order = np.lexsort(np.round(chances, 1 if k > 2 else 12))
    first = chances.T[order[((np.arange(count) + 0.5) * n_rows / count).astype(int)]]
    with warnings.catch_warnings(action="ignore"):  # a centre without points makes no stratum
        labels = kmeans2(chances.T, first, LLOYD_ROUNDS, minit="matrix")[1]
    return np.asarray(np.unique(labels, return_inverse=True)[1])


def _proxy_bins(proxies: Floats, design: Floats, record: Floats, strata: Ints) -> tuple[Ints, Floats | None]:
    """Each row's bin, or -1, and the cuts if the proxy is continuous. Several make one index."""
    present = np.asarray(~np.isnan(proxies).all(axis=0))
    bins = np.full(len(present), -1)
    if not present.any():
        return bins, None
    proxies, design, strata = proxies[:, present], design[:, present], strata[present]
    index = proxies[0]
    if len(proxies) > 1:  # the direction that the record follows most, given the state
        left = residuals(design, proxies)
        slopes = regress(np.vstack([design[:1], left]), residuals(design, record[:, present]), design[:1])[0][
            :, 1:
        ]
        direction = np.linalg.svd(slopes @ left, full_matrices=False)[0][:, 0] @ slopes
        index = direction @ np.where(np.isnan(proxies), np.nanmean(proxies, axis=1, keepdims=True), proxies)
    values, codes = np.unique(index, return_inverse=True)
    if len(values) <= max(FEW_VALUES, len(BIN_EDGES) + 1):
        bins[present] = codes
        return bins, None

    # The table allows the state to shift the proxy between strata. If it does so within them too, a
    # regression takes out both.
    within = residuals(
        np.vstack([design[:1], one_hot(strata, strata.max() + 1)[1:]]), np.vstack([design[1:], index])
    )
    left = residuals(np.vstack([design[:1], within[:-1]]), within[-1:])[0]
    gain = len(index) * np.log((within[-1].var() + NO_SPREAD) / (left.var() + NO_SPREAD))
    if gain > 2 * (len(design) - 1) + np.log(
        len(index)
    ):  # AIC, and BIC's price for having a regression at all
        index = left
    index = (index - index.mean()) / index.std()
    cuts = np.unique(np.quantile(index, BIN_EDGES))
    bins[present] = np.searchsorted(cuts, index)
    return bins, cuts[: bins.max()]


def _shared_noise(
    log: Transitions, summary: LogSummary, columns: Floats, rates: RateEstimate
) -> tuple[float, float]:
    """The p-value that no view is correlated with an outcome given the state and the true action, and the
    clearest correlation. Errors in the rates would show as one too, so their influence is in the test."""
    bridge = rates.bridge(log)
    real = summary.surprises.any(axis=1)
    outcomes = [ActionMeans.fit(y / y.std(), bridge, summary.design).noise for y in summary.outcomes[real]]
    z_scores, correlations = [0.0], [0.0]
    for column in columns:
        view = ActionMeans.fit(column, bridge, summary.design)
        for noise in outcomes:
            products = view.noise * noise
            terms = total_by(log.subject, (bridge * products).sum(axis=0), log.n_subjects)
            influence = terms - terms.mean() + rates.influence_on(log, products)
            spreads = np.vdot(bridge, view.noise**2) * np.vdot(bridge * view.present, noise**2)
            z_scores.append(abs(terms.sum()) / float(np.linalg.norm(influence) + NO_SPREAD))
            correlations.append(abs(terms.sum()) / np.sqrt(max(float(spreads), NO_SPREAD)))
    clearest = int(np.argmax(z_scores))
    return min(1.0, float(2 * ndtr(-z_scores[clearest])) * max(len(z_scores) - 1, 1)), correlations[clearest]
