"""The question, checked against the log before anything is fitted. It is built once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.followed import OWN_STEP, FollowedLog, follow
from unseen.evaluation.groups import subgroup_levels
from unseen.evaluation.history.columns import with_history, with_rule_columns
from unseen.evaluation.learners.basis import PolicyRule
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.logs import check_log, unchecked_action
from unseen.evaluation.mixture.views import view_columns
from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE, ModelSettings, Question, rate_tables
from unseen.evaluation.stated_rates import check_rates
from unseen.evaluation.supplied import SuppliedPredictions, read_supplied
from unseen.expression import PREVIOUS_ACTION, STEP_VARIABLE
from unseen.policy import Policy, Shift, parse_policy
from unseen.transitions import Transitions
from unseen.transitions.columns import is_discrete, require

MOST_CURVE_STEPS, MOST_CURVE_NUMBERS = 120, 12_000_000
"""Each point of a curve keeps a few numbers per row for every estimate. These bound the time and memory."""


@dataclass(frozen=True, eq=False)
class Task:
    log: FollowedLog
    """With its history in the state."""
    question: Question
    settings: ModelSettings
    estimand: Estimand
    policies: dict[str, Policy]
    shifts: dict[str, Shift]
    """For the policies that follow usual care."""
    reads: dict[str, list[str]]
    """By policy, which of the history's columns it is shown."""
    learners: UserLearners
    supplied: dict[str, SuppliedPredictions]
    """By policy, the user's own predictions."""
    subgroups: dict[str, dict[Any, Flags]]
    """The episodes in each level."""

    @classmethod
    def from_log(
        cls,
        log: Transitions,
        question: Question,
        settings: ModelSettings,
        predictions: Mapping[str, Any] | None = None,
    ) -> "Task":
        log = follow(log, question.horizon)
        check_log(log)
        _check_estimators(log, question, settings)
        _check_trials(log, question, settings)
        policies = {name: parse_policy(name, spec) for name, spec in question.policies.items()}
        reads = {name: own.past_variables(log.action_labels, log.state) for name, own in policies.items()}
        estimand = Estimand.of(log, question.gamma)
        subgroups = {name: subgroup_levels(name, log) for name in question.subgroups}
        log = with_rule_columns(log, [name for own in reads.values() for name in own])
        for name, policy in policies.items():  # `auto` may find several types, so a rule may name one
            _rules(policy, log, 2 if settings.n_types == "auto" else settings.n_types, reads[name])
        every_shift = {
            name: own.shift(log.action_labels, log.state.columns) for name, own in policies.items()
        }
        shifts = {name: shift for name, shift in every_shift.items() if shift is not None}
        if settings.record == "exact" and policies:
            log = with_history(log, follows_usual_care=bool(shifts))
        if question.initial_states is not None:
            estimand = replace(estimand, initial_states=_given_states(log, question.initial_states))
        supplied = read_supplied({} if predictions is None else predictions, log, question, settings, shifts)
        learners = UserLearners.make(settings, question)
        return cls(log, question, settings, estimand, policies, shifts, reads, learners, supplied, subgroups)

    def rules(self, n_types: int) -> dict[str, list[PolicyRule]]:
        """Per policy: one rule, or one for each type if it reads the type."""
        return {name: _rules(own, self.log, n_types, self.reads[name]) for name, own in self.policies.items()}

    @property
    def is_exact(self) -> bool:
        return self.settings.record == "exact"

    @property
    def is_risk(self) -> bool:
        """Whether a value is the chance of an event."""
        return self.log.is_risk and (self.estimand.gamma == 1 or self.log.horizon == 1)

    @property
    def earlier_horizons(self) -> tuple[int, ...]:
        """Of the curve: every step, unless they are too many. An outcome has no value before the last."""
        log = self.log
        if not self.question.curve or log.horizon is None or log.outcome is not None:
            return ()
        stride = math.ceil(log.horizon / max(min(MOST_CURVE_NUMBERS // len(log), MOST_CURVE_STEPS), 1))
        return tuple(range(stride, log.horizon, stride))

    def is_judged(self, estimator: str) -> bool:
        """Whether it gets a verdict of its own, and not `naive`."""
        return self.is_exact or estimator not in NAIVE


def _rules(policy: Policy, log: FollowedLog, n_types: int, reads: list[str]) -> list[PolicyRule]:
    names = [name for name in log.state if name not in log.history or name in reads]

    def for_type(latent_type: int | None) -> PolicyRule:
        def rule(states: pd.DataFrame) -> Floats:
            shown = states if states.shape[1] == len(names) else states[names]
            table = policy.own_probabilities(
                shown, log.action_labels, latent_type, ordered=log.actions_ordered
            )
            return np.ascontiguousarray(table.T)

        return rule

    rules = [for_type(i if n_types > 1 else None) for i in range(n_types)]
    first = rules[0](log.state)
    return rules[:1] if all(np.array_equal(rule(log.state), first) for rule in rules[1:]) else rules


def _check_estimators(log: FollowedLog, question: Question, settings: ModelSettings) -> None:
    """Refuse an estimator that has nothing to work with."""
    asked, rates = set(question.estimators), question.error_rates
    if log.horizon is not None and "lstd" in asked:
        raise InputError(
            "`lstd` solves for a sum that goes on for ever, so it has no meaning under a horizon. "
            "Use fqe or drl."
        )
    if settings.record == "exact":
        if hidden := sorted(asked & set(HIDDEN_ACTION)):
            raise InputError(
                f"`{hidden[0]}` looks for the true action, and record: exact says that it is the "
                "recorded one. Use drl, or `corrected` if there are types, or leave record out."
            )
        if any(not np.array_equal(own, np.eye(log.n_actions)) for own in rate_tables(rates)):
            raise InputError(
                "error_rates give the record errors, and record: exact gives it none. Leave one out."
            )
        if wrong := int(((log.validated_action >= 0) & (log.validated_action != log.action)).sum()):
            raise InputError(
                f"record is exact, but {wrong:,} validated row(s) differ from it. Leave record out and use "
                "`corrected`, or mend those rows."
            )
    elif "corrected" in asked and rates is not None:
        check_rates(rates, log)
    elif "corrected" in asked and not len(view_columns(log)):
        if not (log.validated_action >= 0).any():
            raise InputError(
                "`corrected` needs error_rates, or a validated_action column with some rows checked, or a "
                "second_record, or proxies."
            )
        if (absent := unchecked_action(log)) is not None:
            raise InputError(
                f"The validated sample lacks action {absent!r} as a recorded or as a true action. "
                "Validate more rows, or give error_rates."
            )


def _check_trials(log: FollowedLog, question: Question, settings: ModelSettings) -> None:
    if log.entry is not None and question.initial_states is not None:
        raise InputError("The eligibility rules say where follow-up starts. Leave out initial_states.")
    if question.subgroups and question.initial_states is not None:
        raise InputError("Subgroups are of the log's own episodes. Leave out initial_states, or subgroups.")
    if log.is_repeat is not None and settings.n_types != 1:
        raise InputError(
            "Sequential trials repeat a subject's steps, which would pass for a type. Set n_types to 1, or "
            "time_zero to first."
        )


def _given_states(log: FollowedLog, frame: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError("initial_states must be a data frame with at least one row and the state's columns.")
    ours = [name for name in log.record_derived if name in (PREVIOUS_ACTION, STEP_VARIABLE, OWN_STEP)]
    ours += [*log.history, *(name for name in log.lagged if name not in frame)]
    frame = frame.assign(**{name: log.initial_state[name].iloc[0] for name in ours})  # as at any first step
    require(frame, list(log.state.columns))
    columns: dict[str, object] = {}
    for name, dtype in log.state.dtypes.items():
        column = frame[name].reset_index(drop=True)
        if isinstance(dtype, pd.CategoricalDtype):
            bad = column.notna() & ~column.isin(dtype.categories)
            converted = column.astype(object).mask(bad).astype(dtype)
        else:
            converted = pd.to_numeric(
                column.astype(object) if is_discrete(column) else column, errors="coerce"
            )
            converted = converted.astype(float)
            bad = (converted.isna() & column.notna()) | np.isinf(converted)
        bad |= column.isna() & (not log.state[name].hasnans)
        if bad.any():
            raise InputError(
                f"initial_states holds {column[bad].iloc[0]!r} in column {name!r}, which the log never does. "
                "Give values of the kind that the log has."
            )
        columns[str(name)] = converted
    return pd.DataFrame(columns)
