"""Which summaries of the past predict what the state does not? Forward selection on the extended BIC."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unseen.arrays import Floats, Ints
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.summaries import TREATMENT_LAGS, Summary, treated
from unseen.evaluation.learners.screening import EXPLAINED, ROWS_PER_KEPT_FEATURE
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import recorded
from unseen.evaluation.nuisances.missingness import unmatched_steps
from unseen.evaluation.numerics import NO_SPREAD, PRIOR_STEPS, inverse_root, one_hot, totals_by

Groups = Sequence[Sequence[Summary]]
"""The summaries of each series of one kind. The more series there are, the more a summary must show."""


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Takes out of any column its regression on some controls, with one regression for each step.

    Summaries grow with the step, so one regression for all would take any bend in time for a memory. Steps
    with too few rows share their slopes. In an endless sum, so do all the later ones.
    """

    rows: Sequence[Ints]
    subject: Ints
    """Of each of those rows in turn."""
    bases: list[Floats]
    """Orthonormal, and spanning the controls on those rows. Single precision is enough for a search."""

    @classmethod
    def of(cls, log: FollowedLog, controls: Floats) -> "Adjustment":
        step = log.step if log.horizon is not None else np.minimum(log.step, TREATMENT_LAGS)
        step = np.where(np.isin(log.step, unmatched_steps(log)), step.max() + 1, step)  # these hold only ends
        order, least, cuts = np.argsort(step, kind="stable"), ROWS_PER_KEPT_FEATURE * len(controls), [0]
        for end in np.cumsum(np.bincount(step)):
            if min(end - cuts[-1], len(log) - end) >= least:
                cuts.append(int(end))
        rows = [order[start:end] for start, end in pairwise([*cuts, len(log)])]
        parts = (
            np.vstack([controls.take(own, axis=1), step[own] == np.unique(step[own])[1:, None]])
            for own in rows
        )
        bases = [(inverse_root(part @ part.T) @ part).astype(np.float32) for part in parts]
        return cls(rows, log.subject[order], bases)

    def residuals(self, columns: Floats) -> Floats:
        """With the rows in this adjustment's own order. A missing value counts as its step's mean."""
        parts, columns = [], columns.astype(np.float32)
        for rows, basis in zip(self.rows, self.bases, strict=True):
            part = columns.take(rows, axis=1)
            if (missing := np.isnan(part)).any():
                part[missing] = 0
                part += missing * (part.sum(axis=1) / np.maximum((~missing).sum(axis=1), 1))[:, None]
            parts.append(part - (part @ basis.T) @ basis)
        left = np.hstack(parts)
        return np.asarray(left * (np.einsum("jn,jn->j", left, left) > EXPLAINED * left.shape[1])[:, None])

    def score_statistics(self, columns: Floats, targets: Floats, by_subject: bool = False) -> Floats:
        """(columns, targets): χ² on one degree of freedom, for `residuals`.

        The variance is the larger of the sandwich and the classical one, since the first is too small for a
        rare event that a few rows happen to lack. ``by_subject``, it is at least the clustered one too.
        """
        squares, noise = columns**2, targets**2
        variances = np.maximum(squares @ noise.T, np.outer(squares.sum(axis=1), noise.mean(axis=1)))
        if by_subject:
            sums = np.array([totals_by(self.subject, own * targets, 0) for own in columns])
            variances = np.maximum(variances, sums.var(axis=-1) * sums.shape[-1])
        free_share = max(1 - sum(map(len, self.bases)) / columns.shape[1], 0)
        return np.asarray(free_share * (columns @ targets.T) ** 2 / (variances + NO_SPREAD))


def outcome_predictors(
    log: FollowedLog, summary: LogSummary, kinds: Sequence[Groups], within_subjects: bool = False
) -> list[Summary]:
    """Of the reward or the next state's worth, or of the treatment's effect on either.

    ``within_subjects`` also allows for each subject's level and response, as their other steps show them.
    """
    is_treated, given = treated(log), summary.design
    if within_subjects:
        own = np.vstack(
            [summary.outcome_residuals, summary.outcome_residuals * summary.record_residuals.sum(axis=0)]
        )
        others = totals_by(log.subject, own, 0)[:, log.subject] - own
        given = np.vstack([given, others / (np.bincount(log.subject)[log.subject] + PRIOR_STEPS)])
    controls = np.vstack([given, given * is_treated, one_hot(recorded(log), log.n_actions)[2:]])
    modifiers = np.array([np.ones(len(log)), is_treated - is_treated.mean()])
    return _select(log, Adjustment.of(log, controls), summary.outcome_residuals, modifiers, kinds)


def record_predictors(log: FollowedLog, summary: LogSummary, kinds: Sequence[Groups]) -> list[Summary]:
    adjustment = Adjustment.of(log, summary.design)
    return _select(log, adjustment, summary.record_residuals, np.ones((1, len(log))), kinds)


def _select(
    log: FollowedLog, adjustment: Adjustment, targets: Floats, modifiers: Floats, kinds: Sequence[Groups]
) -> list[Summary]:
    """A summary enters times each of the ``modifiers``, and pays AIC's price for those that it needs."""
    targets, pool = adjustment.residuals(targets), {}

    def gains(columns: Floats, by_subject: bool = False) -> Floats:
        statistics = adjustment.score_statistics(columns.reshape(-1, len(log)), targets, by_subject)
        return np.asarray(statistics.reshape(len(columns), -1).max(axis=1))

    for groups in kinds:
        for group in groups:
            searched = len(groups) * len(modifiers) * len(targets)
            prices = np.log(len(log)) + 2 * np.log(searched) + [2 * len(own.needs) for own in group]
            values = np.array([own.now(log) for own in group])[:, None] * modifiers
            columns = adjustment.residuals(values.reshape(-1, len(log))).reshape(values.shape)
            for i in np.flatnonzero(gains(columns) > prices).tolist():
                pool[group[i]] = prices[i], columns[i].copy()

    chosen: list[Summary] = []
    if not pool:
        return chosen
    names, (prices, left) = list(pool), (np.array(own, float) for own in zip(*pool.values(), strict=True))
    while (excess := gains(left) - prices).max() > 0:
        best = int(excess.argmax())
        if gains(left[best : best + 1], by_subject=True)[0] > prices[best]:
            chosen.append(names[best])
            basis = inverse_root(left[best] @ left[best].T) @ left[best]
            left, targets = (part - (part @ basis.T) @ basis for part in (left, targets))
        prices[best] = np.inf
    return chosen
