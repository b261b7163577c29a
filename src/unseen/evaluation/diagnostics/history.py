"""Does the state hold all that matters of the past?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from unseen.arrays import Floats, Ints
from unseen.evaluation.cumulative import Cumulative
from unseen.evaluation.diagnostics.stability import ROUNDING_OF_ESTIMATORS
from unseen.evaluation.diagnostics.thresholds import LEAST_GAP_SE, THRESHOLDS
from unseen.evaluation.diagnostics.verdict import CheckResult, judge
from unseen.evaluation.history.past import Past
from unseen.evaluation.history.selection import Adjustment
from unseen.evaluation.history.summaries import in_own_row
from unseen.evaluation.inference import Estimate
from unseen.evaluation.learners.encoding import FEW_VALUES
from unseen.evaluation.learners.summary import standardised
from unseen.evaluation.numerics import NO_SPREAD
from unseen.evaluation.predictions import Predictions
from unseen.evaluation.scores import residuals_by_action


def cumulative_weights_check(found: Cumulative, reported: Estimate) -> CheckResult:
    """A Hausman test. With validated episodes it is made on the completed log."""
    policy, estimate, weighted = found.policy, found.markov, found.weighted
    gap, longest = (weighted - estimate).given_em(), int(found.covered.max())
    se = (
        max(gap.se, LEAST_GAP_SE * max(estimate.se, reported.se * (not found.is_of_record)))
        + ROUNDING_OF_ESTIMATORS * abs(estimate.value)
        + NO_SPREAD
    )
    advice = (
        f"Too few follow '{policy}' throughout for that value to be free of the past either. Shorten the "
        "horizon, or evaluate a policy closer to usual care, until its cumulative weights are complete."
    )
    if found.is_complete:
        passed = "The value agrees with one by cumulative weights, which needs no Markov assumption."
        advice = (
            "Quote the value by cumulative weights. It is less precise, and free of that assumption."
            if found.is_of_record
            else "Shorten the horizon, or add earlier values to the state with `lags`."
        )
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
        failed=f"Cumulative weights on those who followed '{policy}' give {weighted.value:.3g}, against "
        f"{estimate.value:.3g}. So the state does not sum up the past, or a model is wrong.",
        advice=advice,
    )


@dataclass(frozen=True, eq=False)
class RecordedPast:
    """What would bias an estimate if it mattered: the treatment so far, and earlier values that guide it."""

    past: Past
    adjustment: Adjustment
    names: list[str]
    columns: Floats
    """What the state leaves of each summary."""
    n_tests: Ints
    """For each, Bonferroni's factor. Every kind of summary gets the same share of the error rate."""

    @classmethod
    def of(cls, past: Past, skips_a_step: bool = False) -> "RecordedPast":
        """It ``skips_a_step`` where the previous record is needed to reveal the true previous action."""
        by_kind = past.treatment[:FEW_VALUES], past.products, past.stale, [past.guides]
        kinds = [kind for groups in by_kind if (kind := [own for group in groups for own in group])]
        summaries, sizes = [own for kind in kinds for own in kind], np.array(list(map(len, kinds)))
        adjustment = Adjustment.of(past.log, past.summary.design)
        values = (
            in_own_row(past.log, own.now(past.log)) if skips_a_step else own.now(past.log)
            for own in summaries
        )
        columns = np.array([adjustment.residuals(own[None])[0] for own in values])
        return cls(
            past, adjustment, [own.name for own in summaries], columns, np.repeat(sizes * len(kinds), sizes)
        )

    def check(self, policy: str, predictions: Predictions) -> CheckResult:
        """The residuals go through the bridge, since an earlier record also tells of today's true action."""
        by_action = residuals_by_action(predictions).compress(self.past.rows, axis=1)
        targets = np.array([by_action.sum(axis=0), by_action[0], by_action[1:].sum(axis=0)])
        targets = standardised(targets, beside=self.past.summary.outcomes.sum(axis=0, keepdims=True))
        statistics = self.adjustment.score_statistics(self.columns, self.adjustment.residuals(targets))
        p_values = chdtrc(1, statistics.max(axis=1)) * self.n_tests * len(targets)
        p_value, strongest = min(1.0, float(p_values.min())), self.names[int(p_values.argmin())]
        return judge(
            "record.history",
            "p-value of the recorded past predicting nothing beyond the state",
            p_value,
            passed="The recorded past predicts nothing that the state and the true action do not.",
            failed=f"The past matters beyond the state ({strongest}), and the value leaves it out.",
            advice=self._advice if p_value < THRESHOLDS["record.history"].weak else "",
        )

    @cached_property
    def _advice(self) -> str:
        """Earlier values can be added whatever the record. They may explain what the treatment seemed to."""
        found, lags = self.past.of_outcomes(self.past.values), dict[str, int]()
        for own in found:
            if own.column is not None:
                lags[own.column] = max(lags.get(own.column, 0), own.lags)
        advice = (
            "Neither error rates nor single validated rows can reveal the treatment so far. Validate whole "
            "subjects, for `corrected`, or ask about the first decision alone."
        )
        if not lags:
            return advice
        return f"Add earlier values to the state, with lags: {lags}. If the doubt remains: {advice}"
