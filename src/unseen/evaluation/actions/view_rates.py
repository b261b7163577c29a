"""The record's error rates, learned from a second record or a proxy on the whole log (ours).

No model of the outcome enters. The outcome is looked at only afterwards, to test that the views are
independent of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from unseen.arrays import Flags, Floats, Ints
from unseen.evaluation.actions.further_views import (
    ActionMeans,
    proxy_columns,
    second_record_columns,
    view_columns,
)
from unseen.evaluation.actions.rate_estimate import RateEstimate
from unseen.evaluation.actions.view_cells import proxy_bins, stratify
from unseen.evaluation.checks import two_views
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.losses import Losses
from unseen.evaluation.features.presence import TIED, RecordTie, tie_p_value
from unseen.evaluation.features.summary import LogSummary
from unseen.evaluation.latent.rate_table import ViewTable, fit_table
from unseen.evaluation.logs import halves, recorded
from unseen.evaluation.nuisances.behaviour import BehaviourLearner
from unseen.evaluation.numerics import NO_ROWS, NO_SPREAD, one_hot, total_by
from unseen.transitions import Transitions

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
        """Whether they are precise, and not refuted. If not, `lure` does better with the outcome's help."""
        status = {check.id: check.status for check in self.checks}
        return status["record.rates_precision"] == "supported" and "violated" not in status.values()

    def against(self, claimed: Floats) -> Iterator[CheckResult]:
        """An objection to a matrix that is better than the one learned, if that has passed all its checks."""
        if all(check.status == "supported" for check in self.checks):
            check = two_views.claim_check(self.source, claimed, self.rates.matrix, self.rates.se)
            if check.status != "supported":
                yield check

    @classmethod
    def learn(
        cls, log: Transitions, summary: LogSummary, learner: BehaviourLearner, losses: Losses | None
    ) -> "ViewRates":
        """``learner`` predicts the record on the whole log."""
        columns, record, k = view_columns(log), recorded(log), log.n_actions
        presence = {way.tobytes(): way for way in ~np.isnan(columns)}
        ties = {key: RecordTie.find(way, log, summary).p_value for key, way in presence.items()}
        is_tied = np.array([ties[way.tobytes()] < TIED for way in ~np.isnan(columns)])

        # Only rows with a further view count. Weights undo any way in which having one follows the record.
        second, proxies = _for_the_table(log, summary)
        used, flags = ~np.isnan(np.vstack([second, proxies])).all(axis=0), one_hot(record, k)[1:]
        weights = (RecordTie.find(used, log, summary).weights * (losses.weights if losses else 1))[used]

        # The table.
        chances = learner.held_out(record, halves(log))
        if log.propensity is not None:
            chances = np.where(np.isnan(log.propensity.T), chances, log.propensity.T)
        of_all = stratify(chances, int(used.sum()))
        strata = np.unique(of_all[used], return_inverse=True)[1]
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

        # Each subject's influence on the rates, and the checks.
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
            two_views.copy_check(source, fit.record, fit.se),
            two_views.constant_rates_check(source, fit.misfit, fit.degrees, int(used.sum())),
            two_views.absence_check(source, min(1.0, min(ties.values()) * len(ties))),
            two_views.shared_noise_check(source, p_shared, correlation),
        )
        return cls(rates, fit.second, source, checks, ~is_tied & (p_shared > SUSPECT), of_all)


def _for_the_table(log: Transitions, summary: LogSummary) -> tuple[Floats, Floats]:
    """The second record and the proxies. One whose presence follows the outcome, and so the action, would be
    seen in other rows than the rest. It is left out if any other view can serve."""
    second, proxies = second_record_columns(log), proxy_columns(log)
    steady = np.array(
        [
            tie_p_value(~np.isnan(view), summary.outcomes, summary.design, log.subject) >= TIED
            for view in (*second, *proxies)
        ]
    )
    return (
        (second[steady[: len(second)]], proxies[steady[len(second) :]]) if steady.any() else (second, proxies)
    )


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
    return min(1.0, float(2 * ndtr(-z_scores[clearest])) * max(len(z_scores) - 1, 1)), min(
        correlations[clearest], 1.0
    )
