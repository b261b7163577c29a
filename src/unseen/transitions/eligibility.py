"""Who enters a target trial, and when: named rules, which read only what was known before a step's action."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError, naming
from unseen.expression import PREVIOUS_ACTION, STEP_VARIABLE, STEPS_TREATED, Expression, eligibility_rules
from unseen.transitions.action_labels import require_no_treatment_first
from unseen.transitions.columns import as_names
from unseen.transitions.episodes import Steps
from unseen.transitions.lags import with_lags
from unseen.transitions.previous_action import previous_actions
from unseen.transitions.roles import Roles

ASSESSED = "assessed"


@dataclass(frozen=True, eq=False)
class Enrolment:
    rules: dict[str, str]
    time_zero: str
    """``first`` or ``every``."""
    flow: pd.DataFrame
    """``rule, subjects, episodes, steps``: all that were `ASSESSED`, and those that each rule leaves."""


def enrol(
    steps: Steps,
    roles: Roles,
    subject: Ints,
    labels: tuple[Any, ...],
    ordered: bool,
    recorded: "Ints | Floats",
) -> tuple[Flags, Enrolment]:
    """The steps that are a time zero. ``subject`` and the ``recorded`` action are by step too."""
    is_last, has_action = np.append(steps.first[1:], True), np.atleast_2d(recorded.T >= 0).all(axis=0)
    has_reward = False if steps.rewards is None else ~np.isnan(steps.rewards)
    eligible = ~is_last | has_action | has_reward | steps.ends  # any other row only closes the step before
    units = (subject, np.cumsum(steps.first), np.arange(len(subject)))
    flow, past = [(ASSESSED, *(len(np.unique(own)) for own in units))], LookBack(steps)
    for name, rule in eligibility_rules(roles.eligibility).items():
        with naming(f"Eligibility rule {name!r}"):
            _refuse_the_future(rule, roles)
            if STEPS_TREATED in {*rule.columns} - {*roles.names}:
                require_no_treatment_first(labels, ordered)
            eligible &= rule.holds(dict(_columns(rule, past, roles, labels, recorded)), past)
        if not eligible.any():
            raise InputError(
                "Nobody is eligible: no step meets the rule "
                f"{name!r}{' and those before it' * (len(flow) > 1)}. A comparison with a missing value is "
                "false, as is one that looks back beyond the first row."
            )
        flow.append((name, *(len(np.unique(own[eligible])) for own in units)))
    if roles.time_zero == "first":
        eligible &= past.running_total(1.0 * eligible) == 0
    table = pd.DataFrame(flow, columns=["rule", "subjects", "episodes", "steps"])
    return eligible, Enrolment(dict(roles.eligibility), roles.time_zero, table)


@dataclass(frozen=True, eq=False)
class LookBack:
    """The functions by which a rule reads the past. Each is missing where it would read a step that is."""

    steps: Steps

    def before(self, values: Any, lag: int | None) -> Any:
        rows = np.arange(len(self._opening))
        wanted = self._key - (lag or 1)
        at = np.minimum(np.searchsorted(self._key, wanted), rows)
        is_seen = (self._key[at] == wanted) & (at >= self._opening)
        return pd.Series(np.broadcast_to(values, rows.shape)[at]).where(is_seen).to_numpy()

    def count(self, values: Floats, window: int | None) -> Floats:
        """Of the last ``window`` steps, or of all earlier ones, those in which the ``values`` are not 0."""
        number = self.steps.number
        values, window_steps = np.broadcast_to(values, number.shape), window or number
        start = np.maximum(np.searchsorted(self._key, self._key - window_steps), self._opening)
        known, found = (self.running_total(1.0 * own) for own in (~np.isnan(values), np.abs(values) > 0))
        return np.where(known - known[start] == window_steps, found - found[start], np.nan)

    def running_total(self, values: Floats) -> Floats:
        """Over the episode's earlier rows."""
        totals = np.cumsum(values) - values
        return np.asarray(totals - totals[self._opening])

    @cached_property
    def _opening(self) -> Ints:
        return np.asarray(np.flatnonzero(self.steps.first)[np.cumsum(self.steps.first) - 1])

    @cached_property
    def _key(self) -> Ints:
        """It rises by one with each step of an episode."""
        return np.asarray(np.cumsum(self.steps.first) * (self.steps.number.max() + 1) + self.steps.number)


def _columns(
    rule: Expression, past: LookBack, roles: Roles, labels: tuple[Any, ...], recorded: "Ints | Floats"
) -> Iterator[tuple[str, Any]]:
    steps = past.steps
    lagged = ((name, steps.cells.state(name), None) for name in roles.lags)
    lags = {name: values for name, values, _ in with_lags(lagged, roles.lags, steps.first, steps.gap)}
    for name in rule.columns:
        if name == roles.reward and name not in roles.state:
            yield name, steps.rewards
        elif name in roles.names:
            yield name, steps.cells.state(name)
        elif name == STEP_VARIABLE:
            yield name, 1.0 * steps.number
        elif name == PREVIOUS_ACTION:
            yield name, previous_actions(recorded, labels, steps.first, steps.gap)[0]
        elif name == STEPS_TREATED:
            yield name, past.count(np.where(recorded < 0, np.nan, recorded), None)
        else:
            yield name, lags[name]


def _refuse_the_future(rule: Expression, roles: Roles) -> None:
    of_the_end = [roles.outcome, roles.follow_up_end, roles.status, roles.terminal, roles.terminal_reward]
    of_charts = [roles.validated_action, roles.validation_chance, roles.validation_requested]
    of_the_step = [
        *as_names(roles.action),
        roles.reward,
        roles.second_record,
        *roles.proxies,
        *roles.measured,
    ]
    parts: Mapping[str, list[Any]] = {
        "says how follow-up went": [*of_the_end, *roles.next_state],
        "belongs to a later review of the charts": of_charts,
    }
    for name in (name for name in rule.columns if name not in roles.state):
        for meaning, columns in parts.items():
            if name in columns:
                raise InputError(f"{name!r} {meaning}, and nothing after time zero may decide who enters.")
        if name in of_the_step and name in rule.current_columns:
            raise InputError(
                f"a step's own {name!r} comes after time zero, so it may not decide who enters. "
                f"Read its past, as in before({name}) or count({name}, 4)."
            )
