"""The record, with a second record or a proxy beside it, at the error rates that they reveal (ours)."""

from collections.abc import Iterator
from dataclasses import dataclass

from unseen.arrays import Floats
from unseen.evaluation.actions.further_views import FurtherViews, view_columns
from unseen.evaluation.actions.protocol import ActionModel, FoldInputs
from unseen.evaluation.actions.rate_estimate import RateEstimate
from unseen.evaluation.actions.record import RecordEvidence, RecordReader
from unseen.evaluation.actions.view_rates import ViewRates
from unseen.evaluation.checks.rates import implied_shares_check, validated_fit_checks
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.encoding import StateEncoder
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.inference.scores import BridgeTerms
from unseen.evaluation.logs import halves
from unseen.evaluation.numerics import total_by
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class TwoViews(ActionModel):
    learned: ViewRates
    reader: RecordReader

    @classmethod
    def make(
        cls, log: Transitions, features: LogFeatures, learned: ViewRates, trust: Floats | None
    ) -> "TwoViews":
        columns, views = view_columns(log)[learned.in_bridges], None
        if len(columns):
            design = StateEncoder.fit(features.state, log.state).design(log.state)
            views = FurtherViews.fit(columns, learned.rates.bridge(log), design, learned.strata, halves(log))
        return cls(learned, RecordReader(learned.rates.matrix, trust, views, is_estimated=True))

    @property
    def rates(self) -> RateEstimate:
        return self.learned.rates

    def fit(self, fold: FoldInputs) -> RecordEvidence:
        return self.reader.fit(fold, fold.types)

    def influence(self, log: Transitions, terms: BridgeTerms) -> Floats:
        if self.reader.views is None or terms.of_record_alone:
            return self.rates.influence_on(log, terms.values)
        through_means, on_record = self.reader.views.influence(terms.values)
        return total_by(log.subject, through_means, log.n_subjects) + self.rates.influence_on(log, on_record)

    def checks(self, log: Transitions, features: LogFeatures) -> Iterator[CheckResult]:
        yield from self.learned.checks
        yield implied_shares_check(log, self.rates.matrix)
        yield from validated_fit_checks(log, features, self.reader.trust, self.rates.matrix, self.rates.se)
