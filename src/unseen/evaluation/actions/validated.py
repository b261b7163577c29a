"""A record whose error matrix is estimated from the rows whose true action was checked (ours)."""

from collections.abc import Iterator
from dataclasses import dataclass

from unseen.arrays import Floats
from unseen.evaluation.actions.known_rates import require_better_than_chance
from unseen.evaluation.actions.protocol import ActionModel, FoldInputs
from unseen.evaluation.actions.rate_estimate import RateEstimate
from unseen.evaluation.actions.record import RecordEvidence, RecordReader
from unseen.evaluation.actions.validation import Validation
from unseen.evaluation.checks.rates import implied_shares_check, validated_count_check, validated_fit_checks
from unseen.evaluation.checks.verdict import CheckResult
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.inference.scores import BridgeTerms
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class ValidatedRates(ActionModel):
    rates: RateEstimate
    trust: Floats
    reader: RecordReader

    @classmethod
    def estimate(cls, log: Transitions, validation: Validation) -> "ValidatedRates":
        rates = validation.rates(log)
        if not validation.trust.all():
            require_better_than_chance(rates.matrix)
        return cls(rates, validation.trust, RecordReader(rates.matrix, validation.trust, is_estimated=True))

    def fit(self, fold: FoldInputs) -> RecordEvidence:
        return self.reader.fit(fold, fold.types)

    def influence(self, log: Transitions, terms: BridgeTerms) -> Floats:
        return self.rates.influence_on(log, terms.values)

    def checks(self, log: Transitions, features: LogFeatures) -> Iterator[CheckResult]:
        if (log.validated_action < 0).any():  # otherwise nothing rests on the rates
            yield implied_shares_check(log, self.rates.matrix)
            yield validated_count_check(log, self.trust)
            yield from validated_fit_checks(log, features, self.trust, None)
