"""The actions of a log: which there are, in what order, and whether one is only a slip of the finger."""

import re
from collections.abc import Sequence
from decimal import Decimal
from difflib import SequenceMatcher
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unseen.errors import InputError

MAX_ACTIONS = 50
NO_TREATMENT = frozenset({"none", "placebo", "control", "untreated", "no treatment", "sham", "-"})
MAY_BE_NO_TREATMENT = re.compile(
    r"\b(none|placebo|controls?|sham|vehicle|un(treated|exposed|vaccinated)|usual|standard|never|without)\b"
    r"|^no[nt]?\b|^non",
    re.IGNORECASE,
)
_NO_AND_YES = ({"no": 0, "yes": 1}, {"n": 0, "y": 1}, {"false": 0, "true": 1}, {"0": 0, "1": 1})
RARE_SHARE = 0.1
"""A name is rare beside another if it has at most this share of the other's rows."""
FEW_ROWS = 2
"""So is a name in this few rows, if the other has twice as many."""
LONG_NAME = 8
"""Letters from which a name in few rows may hold two slips, and not just one."""


def action_labels(column: "pd.Series[Any]", given: Sequence[Any] | None) -> tuple[tuple[Any, ...], bool]:
    """The actions in order, and whether that order means something.

    Alphabetical order does not, nor does that of an unordered categorical, whose levels are often as they
    first appeared. Nor does an ordered one's if no treatment is not first in it: pandas orders the labels of
    Stata by their codes. A name for no treatment comes first, which settles the order of two actions.
    """
    if given is not None:
        if len(set(given)) != len(given):
            raise InputError(f"The list of actions, {list(given)}, names one twice. Name each once.")
        return tuple(np.asarray(given, dtype=object).tolist()), True
    found = [label.item() if isinstance(label, np.generic) else label for label in column.dropna().unique()]
    numeric = all(is_number(label) for label in found)
    if len(found) > MAX_ACTIONS or (numeric and not np.isfinite(np.array(found, dtype=float)).all()):
        raise InputError(
            f"Action column {column.name!r} has {len(found):,} distinct values; they must be finite, and at "
            f"most {MAX_ACTIONS}. Cut it into levels, or, to find types, pass continuous actions as a list."
        )
    if numeric:
        return tuple(int(label) if label == int(label) else label for label in sorted(found)), True
    for words in _NO_AND_YES:
        if {str(label).lower() for label in found} == set(words) and len(found) == 2:
            return tuple(sorted(found, key=lambda label: words[str(label).lower()])), True
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        levels = tuple(label for label in column.cat.categories if label in found)
        may_be_none = [bool(MAY_BE_NO_TREATMENT.search(str(label))) for label in levels]
        if str(levels[0]).lower() in NO_TREATMENT or not any(may_be_none[1:]):
            return levels, True
    untreated = [label for label in found if str(label).lower() in NO_TREATMENT]
    labels = sorted(found, key=lambda label: (label not in untreated, str(label)))
    return tuple(labels), len(found) == 2 and len(untreated) == 1


def is_number(label: Any) -> bool:
    return isinstance(label, Real | Decimal)


def find_typo(actions: "pd.Series[Any]") -> tuple[str, str] | None:
    """A name that seems to be a commoner one mistyped, and that one.

    Drugs have similar names, so letters that differ count only in a rare name, and not if just two are left.
    """
    counts = {name: rows for name, rows in actions.value_counts().items() if isinstance(name, str) and rows}
    names = list(counts)  # the commonest first
    for position, name in enumerate(names):
        for other in names[:position]:
            few = counts[name] <= min(FEW_ROWS, counts[other] / 2)
            rare = len(names) > 2 and (few or counts[name] <= RARE_SHARE * counts[other])
            allowed = 2 if few and len(other) >= LONG_NAME else 1
            slips = _slips(name, other)
            if slips == 0 or (rare and slips <= allowed and name.lower() not in NO_TREATMENT):
                return name, other
    return None


def _slips(name: str, other: str) -> float:
    """Letters added, dropped, changed or swapped. Other doses and other codes, as in arm B, are no slips."""
    mine, theirs = _words(name), _words(other)
    doses = [re.findall(r"[<>≤≥]?=?[\d.,]*\d", "".join(words)) for words in (mine, theirs)]
    if all(doses) and doses[0] != doses[1]:
        return np.inf
    first, second = "".join(mine), "".join(theirs)
    if first == second:  # but case tells apart short codes, such as Aa and aa
        return 0 if len(first) > 2 or name.casefold() != other.casefold() else np.inf
    if second != "no" and all(len(word) <= 2 for word in set(theirs) - set(mine)):
        return np.inf
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return max(len(first), len(second)) - shared


def without_marks(name: str) -> str:
    return "".join(_words(name))


def _words(name: str) -> list[str]:
    """Without case, or the marks around and between the words. The sign of HER2- stays."""
    return re.split(r"[\s_]+|(?<=\w)-(?=[^\W\d])", name.casefold().strip(" \t.,;:!?'\"`´’*"))


def require_no_treatment_first(labels: tuple[Any, ...], ordered: bool) -> None:
    if not ordered:
        raise InputError(
            f"steps_treated counts every action but the first, and {list(labels)} have no order. "
            "List them as `actions`, with no treatment first."
        )
