"""A `Question` checked against a log, before anything is fitted."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.columns import is_discrete, require
from unseen.errors import InputError
from unseen.evaluation.actions.pilot import Pilot
from unseen.evaluation.estimand import Estimand
from unseen.evaluation.features.losses import unfinished_steps_note
from unseen.evaluation.features.selection import LogFeatures
from unseen.evaluation.features.sieve import PolicyRule
from unseen.evaluation.followed import OWN_STEP, FollowedLog, follow, follow_up_notes
from unseen.evaluation.learners.user import UserLearners
from unseen.evaluation.logs import check_log
from unseen.evaluation.readings import Reading, check_estimators, readings
from unseen.evaluation.settings import (
    NAIVE,
    ModelSettings,
    Question,
    needs_em,
)
from unseen.expression import STEP_VARIABLE
from unseen.policy import Policy, Shift, parse_policy
from unseen.previous_action import PREVIOUS_ACTION
from unseen.transitions import Transitions

MOST_CURVE_STEPS, MOST_CURVE_NUMBERS = 120, 12_000_000
"""Each point of a curve keeps a few numbers per row for every estimate. These bound the time and memory."""


@dataclass(frozen=True, eq=False)
class EvaluationTask:
    question: Question
    settings: ModelSettings
    n_types: int
    estimand: Estimand
    rules: dict[str, list[PolicyRule]]
    """Per policy: one rule, or one for each type if it reads the type."""
    shifts: dict[str, Shift]
    """For the policies that follow usual care."""
    earlier_horizons: tuple[int, ...]
    """At which the curve gives the value too."""
    readings: tuple[Reading, ...]
    learners: UserLearners
    notes: tuple[str, ...]
    is_risk: bool = False
    """Whether a value is the chance of an event."""
    with_usual_care: bool = True
    types_given: bool = False
    """Whether intervals leave out the types' uncertainty, which costs a run of EM for every score."""

    has_two_views: bool = False
    """Whether `lure` does without a model of the outcome."""
    seeks_types: bool = False
    """Whether the pilot fit has searched for their number."""

    @classmethod
    def make(
        cls, log: Transitions, question: Question, settings: ModelSettings, pilot: Pilot | None = None
    ) -> "EvaluationTask":
        """Without the ``pilot`` fit this only checks the question: it has no readings yet, and takes `auto`
        for two types, so that a rule may name one."""
        log = follow(log, question.horizon)
        check_log(log)
        check_estimators(log, question, settings)
        n_types = pilot.n_types if pilot else 2 if settings.n_types == "auto" else settings.n_types
        given = None if question.initial_states is None else _given_states(log, question.initial_states)
        estimand = Estimand.of(log, question.gamma, given)
        policies = [parse_policy(name, spec) for name, spec in question.policies.items()]
        rules = {policy.name: _rules(policy, log, n_types) for policy in policies}
        notes = [
            note for policy in policies for note in _policy_notes(policy, log, len(rules[policy.name]) > 1)
        ]
        shifts = {policy.name: policy.shift(log.action_labels, log.state.columns) for policy in policies}
        if isinstance(log, FollowedLog):
            notes += follow_up_notes(log)
        return cls(
            question,
            settings,
            n_types,
            estimand,
            rules,
            {name: shift for name, shift in shifts.items() if shift is not None},
            _earlier_horizons(log) if question.curve else (),
            tuple(readings(log, question, settings, pilot)) if pilot else (),
            UserLearners.make(settings, question),
            (*notes, *unfinished_steps_note(log)),
            is_risk=isinstance(log, FollowedLog)
            and log.is_risk
            and (estimand.gamma == 1 or log.horizon == 1),
            has_two_views=pilot is not None and pilot.has_two_views(settings),
            seeks_types=pilot is not None and pilot.narrowed(settings).n_types == "auto",
        )

    def after(self, log: Transitions, pilot: Pilot) -> "EvaluationTask":
        return self.make(log, self.question, self.settings, pilot)

    @property
    def is_exact(self) -> bool:
        return self.settings.record == "exact"

    @property
    def needs_pilot_em(self) -> bool:
        """Whether anything that is estimated depends on any EM, if only for the choice of terms."""
        return needs_em(self.question.estimators, self.n_types, self.has_two_views) or self.seeks_types

    @property
    def needs_fold_em(self) -> bool:
        return needs_em(self.question.estimators, self.n_types, self.has_two_views)

    def is_judged(self, estimator: str) -> bool:
        """Whether it gets a verdict of its own, and not `naive`."""
        return self.is_exact or estimator not in NAIVE

    def reads_type(self, policy: str) -> bool:
        return len(self.rules[policy]) > 1

    def features(self, pilot: Pilot) -> LogFeatures:
        return pilot.mixture.structure if self.needs_pilot_em and pilot.mixture else pilot.features


def _earlier_horizons(log: Transitions) -> tuple[int, ...]:
    """Every step, unless they are too many. An outcome has no value before the last."""
    if log.horizon is None or log.outcome is not None:
        return ()
    stride = math.ceil(log.horizon / max(min(MOST_CURVE_NUMBERS // len(log), MOST_CURVE_STEPS), 1))
    return tuple(range(stride, log.horizon, stride))


def _rules(policy: Policy, log: Transitions, n_types: int) -> list[PolicyRule]:
    def for_type(latent_type: int | None) -> PolicyRule:
        def rule(states: pd.DataFrame) -> Floats:
            table = policy.own_probabilities(
                states, log.action_labels, latent_type, ordered=log.actions_ordered
            )
            return np.ascontiguousarray(table.T)

        return rule

    rules = [for_type(i if n_types > 1 else None) for i in range(n_types)]
    first = rules[0](log.state)
    return rules[:1] if all(np.array_equal(rule(log.state), first) for rule in rules[1:]) else rules


def _policy_notes(policy: Policy, log: Transitions, reads_type: bool) -> Iterator[str]:
    if reads_type:
        yield f"Policy '{policy.name}' is told each subject's type, which no one knows at the start."
    expression = policy.expression(log.action_labels)
    read = [column for column in (expression.columns if expression else ()) if column in log.state]
    if read and (missing := int(log.state[read].isna().any(axis=1).sum())):
        yield f"Policy '{policy.name}' meets a missing value in {missing:,} states; comparing it is false."


def _given_states(log: Transitions, frame: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError("initial_states must be a data frame with at least one row and the state's columns.")
    ours = [name for name in log.record_derived if name in (PREVIOUS_ACTION, STEP_VARIABLE, OWN_STEP)]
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
