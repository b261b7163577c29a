"""Subgroups, by what is known at time zero."""

from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags
from unseen.errors import InputError, naming, suggest
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.results import MISSING_LEVEL
from unseen.expression import Expression

MOST_LEVELS = 20
"""A forest plot of more is no longer read, and the column is most likely a measurement."""


def subgroup_levels(subgroup: str, log: FollowedLog) -> dict[Any, Flags]:
    """The episodes in each level that has any weight. ``subgroup`` is a state column, or a rule on them."""
    states = log.initial_state
    with naming(f"Subgroup {subgroup!r}"):
        values = states[subgroup] if subgroup in states else _of_rule(Expression(subgroup), states)
    codes, levels = pd.factorize(values, sort=True)
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f"Subgroup {subgroup!r} has {len(levels):,} values at time zero; the limit is {MOST_LEVELS}. "
            "Cut it by a rule, such as age >= 75."
        )
    members = {_plain(level): codes == code for code, level in enumerate(levels.tolist())}
    members = {
        level: own
        for level, own in (members | {MISSING_LEVEL: codes < 0}).items()
        if log.episode_weights[own].any()
    }
    if len(members) < 2:
        raise InputError(f"Subgroup {subgroup!r} is the same for everybody at time zero. Leave it out.")
    return members


def _of_rule(rule: Expression, states: pd.DataFrame) -> "pd.Series[Any]":
    """It is unknown, and not false, where it reads a missing value without asking whether that is so."""
    for name in rule.columns:
        if name not in states:
            raise InputError(
                f"{name!r} is not in the state, which holds what is known at time zero. "
                f"{suggest(name, states.columns)}"
            )
    read = states[list(rule.columns)]
    found = rule.evaluate({name: states[name] for name in rule.columns})
    values = pd.Series(np.broadcast_to(found, len(states))).astype(object)
    return values if "missing(" in rule.text.replace(" ", "") else values.mask(read.isna().any(axis=1))


def _plain(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level
