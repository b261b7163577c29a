"""Does the state hold all that matters of the past?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Flags, Floats
from unseen.evaluation.cumulative import Cumulative
from unseen.evaluation.diagnostics.stability import ROUNDING_OF_ESTIMATORS
from unseen.evaluation.diagnostics.thresholds import LEAST_GAP_SE
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.history.columns import Past
from unseen.evaluation.history.selection import Adjustment, score_statistics
from unseen.evaluation.history.summaries import Summary
from unseen.evaluation.numerics import NO_SPREAD
from unseen.evaluation.predictions import Predictions


def cumulative_weights_check(found: Cumulative) -> CheckResult:
    """A Hausman test."""
    policy, estimate, weighted = found.policy, found.markov, found.weighted
    gap, longest = (weighted - estimate).given_em(), int(found.covered.max())
    se = max(gap.se, LEAST_GAP_SE * estimate.se) + ROUNDING_OF_ESTIMATORS * abs(estimate.value) + NO_SPREAD
    if found.is_complete:
        passed = "The value agrees with one by cumulative weights, which needs no Markov assumption."
    elif longest:
        passed = (
            f"The value agrees with one by cumulative weights. Too few follow '{policy}' throughout, so "
            f"some of them reach back only part of the way, and none beyond {longest} step(s)."
        )
    else:
        passed = f"Too few follow '{policy}' for two steps running to check it by cumulative weights."
    return judge(
        "heterogeneity.history",
        "distance from the value by cumulative weights, in standard errors of the difference",
        abs(gap.value) / se,
        passed=passed,
        failed=f"Those who followed '{policy}' give {weighted.value:.3g} (standard error {weighted.se:.2g}), "
        f"against {estimate.value:.3g}. So the state misses something of the past, or a model is wrong.",
        advice="Quote the value by cumulative weights, in the result's `cumulative_weights`. It is less precise, "
        "and does not need the state to sum up the past.",
    )


@dataclass(frozen=True, eq=False)
class RecordedPast:
    """What would bias an estimate if it mattered: the treatment so far, and earlier values that guide it."""

    rows: Flags
    """Of the whole log, those that are used."""
    summaries: Sequence[Summary]
    adjustment: Adjustment
    columns: Floats

    @classmethod
    def of(cls, past: Past) -> "RecordedPast":
        groups = (*past.treatment, *past.stale, past.of_record())
        summaries = list(dict.fromkeys(own for group in groups for own in group))
        adjustment = Adjustment.of(past.log, past.summary.design)
        columns = adjustment.residuals(np.array([own.now(past.log) for own in summaries]))
        return cls(past.rows, summaries, adjustment, columns)

    def check(self, policy: str, predictions: Predictions) -> CheckResult:
        """The residuals go through the bridge, since an earlier record also tells of today's true action."""
        actions = predictions.actions
        terms = sum(
            actions.type_probability[at.latent_type] * at.censoring_weight * at.missing_weight * at.residual
            for at in predictions.nuisances
        )
        by_action = (actions.bridge * terms).compress(self.rows, axis=1)
        targets = np.array([by_action.sum(axis=0), by_action[0], by_action[1:].sum(axis=0)])
        statistics = score_statistics(self.columns, self.adjustment.residuals(targets))
        strongest = self.summaries[int(statistics.max(axis=1).argmax())]
        if strongest.memory is None and strongest.column:
            advice = (
                f"Add its earlier values to the state, with lags: {{{strongest.column!r}: {strongest.lags}}}."
            )
        else:
            advice = (
                "No column made from a wrong record mends that. Get an exact record, if need be for fewer "
                "subjects, or ask about the first decision alone."
            )
        return judge(
            "record.history",
            "p-value of the recorded past predicting nothing beyond the state",
            min(1.0, float(chdtrc(1, statistics.max())) * statistics.size),
            passed="The recorded past predicts nothing that the state and the true action do not.",
            failed=f"The past matters beyond the state ({strongest.name}), and the value leaves it out.",
            advice=advice,
        )
