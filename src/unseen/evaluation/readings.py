"""Which way of reading the record each estimator gets, from what the user knows and the log holds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.arrays import Floats
from unseen.errors import InputError
from unseen.evaluation.actions.exact import ExactRecord
from unseen.evaluation.actions.further_views import view_columns
from unseen.evaluation.actions.hidden import HiddenActions
from unseen.evaluation.actions.known_rates import KnownRates, given_rates
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.actions.protocol import ActionModel
from unseen.evaluation.actions.record import RecordReader
from unseen.evaluation.actions.two_views import TwoViews
from unseen.evaluation.actions.validated import ValidatedRates
from unseen.evaluation.actions.validation import unchecked_action
from unseen.evaluation.estimators.registry import REGISTRY
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE, WITH_ERROR_RATES, ModelSettings, Question
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Reading:
    """One way of reading the record, with the estimators that are run on it."""

    model: ActionModel
    estimators: tuple[str, ...]

    @property
    def trusts_record(self) -> bool:
        if isinstance(self.model, KnownRates):
            return bool((np.diag(self.model.reader.error_rates) == 1).all())
        return isinstance(self.model, ExactRecord)


def check_estimators(log: Transitions, question: Question, settings: ModelSettings) -> None:
    """Refuse an estimator that has nothing to work with, before anything is fitted."""
    asked, rates = set(question.estimators), question.error_rates
    if log.horizon is not None and (endless := sorted(name for name in asked if REGISTRY[name].is_endless)):
        raise InputError(
            f"`{endless[0]}` solves for a sum that goes on for ever, so it has no meaning under a horizon. "
            "Use fqe or drl."
        )
    if settings.record == "exact":
        if hidden := sorted(asked & set(HIDDEN_ACTION)):
            raise InputError(
                f"`{hidden[0]}` looks for the true action, and record: exact says that it is the "
                "recorded one. Use drl, or `corrected` if there are types, or leave record out."
            )
        if rates is not None and not np.array_equal(rates, np.eye(log.n_actions)):
            raise InputError(
                "error_rates give the record errors, and record: exact gives it none. Leave one out."
            )
        if wrong := int(((log.validated_action >= 0) & (log.validated_action != log.action)).sum()):
            raise InputError(
                f"record is exact, but {wrong:,} validated row(s) differ from it. Leave record out and use "
                "`corrected`, or mend those rows."
            )
    elif asked & set(WITH_ERROR_RATES):
        if rates is not None:
            given_rates(rates, log.n_actions)
        elif (absent := unchecked_action(log)) is None or len(view_columns(log)):
            return
        elif (log.validated_action >= 0).any():
            raise InputError(
                f"The validated sample lacks action {absent!r} as a recorded or as a true action. "
                "Validate more rows, or give error_rates."
            )
        else:
            raise InputError(
                "`corrected` needs error_rates, or a validated_action column with some rows checked, or a "
                "second_record, or proxies."
            )


def readings(
    log: Transitions, question: Question, settings: ModelSettings, pilot: Pilot
) -> Iterator[Reading]:
    asked = set(question.estimators)
    if any(REGISTRY[name].checked_against_lure for name in asked):
        asked.add("lure")
    hidden, corrected = (
        [name for name in names if name in asked] for names in (HIDDEN_ACTION, WITH_ERROR_RATES)
    )
    trust, by_views = pilot.validation.trust if pilot.validation else None, []
    if "lure" in hidden and pilot.has_two_views(settings):
        by_views, hidden = ["lure"], [name for name in hidden if name != "lure"]
    if hidden:
        yield Reading(HiddenActions(), tuple(hidden))

    if corrected and settings.record == "exact":
        yield at_rates(np.eye(log.n_actions), pilot, tuple(corrected))
    elif corrected and question.error_rates is not None:
        yield at_rates(given_rates(question.error_rates, log.n_actions), pilot, tuple(corrected))
    elif corrected and pilot.validation is not None and unchecked_action(log) is None:
        yield Reading(ValidatedRates.estimate(log, pilot.validation), tuple(corrected))
    else:
        by_views += corrected
    if by_views:
        assert pilot.view_rates is not None
        yield Reading(TwoViews.make(log, pilot.features, pilot.view_rates, trust), tuple(by_views))

    if names := tuple(name for name in dict.fromkeys(question.estimators) if name in NAIVE):
        yield Reading(ExactRecord(), names)


def at_rates(matrix: Floats, pilot: Pilot, estimators: tuple[str, ...] = ("corrected",)) -> Reading:
    reader = RecordReader(matrix, pilot.validation.trust if pilot.validation else None)
    return Reading(KnownRates(reader, pilot.view_rates), estimators)
