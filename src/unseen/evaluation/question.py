"""A `Question` checked against a log, before anything is fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.columns import is_discrete, require
from unseen.errors import InputError
from unseen.evaluation.form import check_log
from unseen.evaluation.known_rates import ErrorRates
from unseen.evaluation.settings import Question
from unseen.evaluation.sieve import Rule
from unseen.policy import Policy, parse_policy
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class Plan:
    rules: dict[str, list[Rule]]
    """Per policy: one rule, or one for each type if it reads the type."""
    rates: ErrorRates | None
    given: pd.DataFrame | None
    notes: tuple[str, ...]

    @classmethod
    def make(cls, log: Transitions, question: Question, n_types: int) -> "Plan":
        check_log(log)
        given = None if question.initial_states is None else _given_states(log, question.initial_states)
        rules, notes = {}, []
        for name, spec in question.policies.items():
            policy = parse_policy(name, spec)
            by_type = [_rule(policy, log, i if n_types > 1 else None) for i in range(n_types)]
            first = by_type[0](log.state)
            reads_type = any(not np.array_equal(rule(log.state), first) for rule in by_type[1:])
            rules[name] = by_type if reads_type else by_type[:1]
            if reads_type:
                notes.append(f"Policy '{name}' is told each subject's type, which no one knows at the start.")
            expression = policy.expression(log.action_labels)
            read = [column for column in (expression.columns if expression else ()) if column in log.state]
            if read and (missing := int(log.state[read].isna().any(axis=1).sum())):
                notes.append(
                    f"Policy '{name}' meets a missing value in {missing:,} states; comparing it is false."
                )
        rates = ErrorRates.find(log, question.error_rates) if "corrected" in question.estimators else None
        return cls(rules, rates, given, tuple(notes))


def _rule(policy: Policy, log: Transitions, latent_type: int | None) -> Rule:
    def rule(states: pd.DataFrame) -> Floats:
        table = policy.probabilities(states, log.action_labels, latent_type, ordered=log.actions_ordered)
        return np.ascontiguousarray(table.T)

    return rule


def always_one_action(states: pd.DataFrame) -> Floats:
    return np.ones((1, len(states)))


def _given_states(log: Transitions, frame: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise InputError("initial_states must be a data frame with at least one row and the state's columns.")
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
