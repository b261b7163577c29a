"""A trial's known chance of each action, from the forms in which a user may give it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats
from unseen.errors import InputError
from unseen.transitions.action_labels import is_number
from unseen.transitions.columns import Cells

Propensity: TypeAlias = float | str | Sequence[float | str]

ROUNDING = 0.005
"""How far from 1 the chances may sum: enough for ten of them written to three decimals, such as 0.333."""


def propensity_columns(given: Propensity | None) -> list[str]:
    return [part for part in _parts(given) if isinstance(part, str)]


def read_propensity(
    cells: Cells, given: Propensity, labels: tuple[Any, ...], ordered: bool, needed: Flags
) -> Floats:
    """(rows, actions), each row summing to 1. A row that is not ``needed`` is NaN if it lacks a chance."""
    if not labels:
        raise InputError("A propensity needs one column of discrete actions. Cut the dose into levels.")
    parts = _parts(given)
    chances = [_chance(cells, part, needed) for part in parts]
    if not _is_list(given) and len(labels) == 2:
        chances.insert(0, 1 - chances[0])
    if len(chances) != len(labels):
        raise InputError(
            f"propensity gives {len(parts)} of the {len(labels)} actions a chance. Give a list with a number "
            f"or a column for each of {list(labels)}, or, with two actions, the second one's chance alone."
        )
    table = np.column_stack(chances)
    total = table.sum(axis=1)
    if (off := np.abs(total - 1) > ROUNDING).any():
        problem = f"the chances {parts} sum to {total[off][0]:.4g}, and must sum to 1."
        if columns := propensity_columns(given):
            cells.refuse(columns[0], off, problem)
        raise InputError(f"In propensity, {problem}")
    if not ordered and (np.ptp(table, axis=1) > 0).any():
        raise InputError(
            f"The actions {list(labels)} have no order, so it is unclear whose chance propensity gives. "
            "List them in `actions`."
        )
    return np.asarray(table / total[:, None])


def _is_list(given: object) -> bool:
    return isinstance(given, list | tuple | np.ndarray | pd.Index)


def _parts(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    return [] if given is None else list(given) if _is_list(given) else [given]


def _chance(cells: Cells, part: Any, needed: Flags) -> Floats:
    if isinstance(part, str):
        values = cells.numbers(part)
        cells.refuse(part, needed & np.isnan(values), "every transition needs its propensity. Fill it in.")
        cells.refuse(part, (values < 0) | (values > 1), "a propensity is a chance, from 0 to 1.")
        return values
    if isinstance(part, bool) or not is_number(part):
        raise InputError(
            f"propensity holds a {type(part).__name__}. Give a number, a column's name, or a list of them."
        )
    if not 0 <= float(part) <= 1:
        raise InputError(f"propensity holds {part}. A chance is from 0 to 1.")
    return np.full(len(needed), float(part))
