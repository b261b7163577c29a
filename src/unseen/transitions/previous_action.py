"""The record of the step before, as a state column: for treatment that is assigned or started once."""

from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.errors import InputError
from unseen.transitions.action_labels import is_number

START = "start"
"""The level at an episode's first step. Among numbered actions it is −1, so that a rule can compare them."""


def previous_levels(labels: tuple[Any, ...]) -> "pd.Index[Any]":
    """The start, and then the actions."""
    if not labels:
        raise InputError("previous_action needs one column of discrete actions. Cut the dose into levels.")
    if all(is_number(label) for label in labels):
        return pd.Index([min(*labels, 0) - 1, *(label * 1 for label in labels)])
    names = list(map(str, labels))
    return pd.Index([f"({START})" if START in names else START, *names])


def previous_actions(
    recorded: "Ints | Floats", labels: tuple[Any, ...], first: Flags, gap: Flags
) -> "tuple[pd.Categorical[Any], pd.Categorical[Any]]":
    """Per row, the column in its state and in its next state. It is missing after a gap or no record."""
    levels = previous_levels(labels)
    after = np.where(recorded < 0, -1, recorded + 1).astype(np.intp)
    before = np.where(first, 0, np.roll(np.where(gap, -1, after), 1))
    return pd.Categorical.from_codes(before, levels), pd.Categorical.from_codes(after, levels)
