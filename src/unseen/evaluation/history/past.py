"""The summaries that a log offers, and which of them predict the outcomes or the record."""

from dataclasses import dataclass, replace
from functools import cached_property

from unseen.arrays import Flags
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.history.selection import Groups, outcome_predictors, record_predictors
from unseen.evaluation.history.summaries import (
    Summary,
    stale_summaries,
    treatment_summaries,
    value_summaries,
)
from unseen.evaluation.learners.encoding import StateEncoder, StateFeatures
from unseen.evaluation.learners.features import choose_state_features
from unseen.evaluation.learners.screening import rows_to_search
from unseen.evaluation.learners.summary import LogSummary
from unseen.evaluation.logs import follows_on, subsample


@dataclass(frozen=True, eq=False)
class Past:
    log: FollowedLog
    """A large log lends random subjects."""
    rows: Flags
    """Which they are, of the whole log's."""
    summary: LogSummary
    measured: StateFeatures
    """Without the columns that are summaries of the past already."""

    @classmethod
    def of(cls, log: FollowedLog, features: StateFeatures | None = None) -> "Past":
        features, made = features or _features(log), (*log.history, *log.derived)
        some, subjects = subsample(log, rows_to_search(features))
        measured = replace(
            features,
            continuous=tuple(own for own in features.continuous if own.name not in made),
            discrete=tuple(own for own in features.discrete if own.name not in made),
        )
        summary = LogSummary.of(some, StateEncoder.fit(features, some.state))
        return cls(some, subjects[log.subject], summary, measured)

    @cached_property
    def treatment(self) -> Groups:
        return treatment_summaries(self.log)

    @cached_property
    def stale(self) -> Groups:
        return stale_summaries(self.log, self.measured)

    @cached_property
    def _values_and_products(self) -> tuple[Groups, Groups]:
        return value_summaries(self.log, self.measured)

    @property
    def values(self) -> Groups:
        return self._values_and_products[0]

    @property
    def products(self) -> Groups:
        return self._values_and_products[1]

    def of_outcomes(self, values: Groups, within_subjects: bool = False) -> list[Summary]:
        """A stale column is known to hide something, so one of its summaries brings them all."""
        kinds = [self.treatment, self.products, self.stale, values]
        found = outcome_predictors(self.log, self.summary, kinds, within_subjects)
        return [*found, *(own for group in self.stale if set(group) & set(found) for own in group)]

    @cached_property
    def habits(self) -> list[Summary]:
        """The summaries of the treatment that predict the record."""
        return record_predictors(self.log, self.summary, [self.treatment])

    @cached_property
    def guides(self) -> list[Summary]:
        """The same, among all summaries."""
        return record_predictors(self.log, self.summary, [self.treatment, self.stale, self.values])

    @property
    def guiding_values(self) -> Groups:
        return [group for group in self.values if set(group) & set(self.guides)]


def has_past(log: FollowedLog) -> bool:
    return bool(follows_on(log.since_first_row).any())


def summarised(log: FollowedLog) -> LogSummary:
    return LogSummary.of(log, StateEncoder.fit(_features(log), log.state))


def _features(log: FollowedLog) -> StateFeatures:
    return choose_state_features(log, StateFeatures.describe(log), len(log))
