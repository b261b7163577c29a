"""Columns whose cells name things: ids, actions, flags, and the levels of a discrete state."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.errors import InputError, suggest
from unseen.sources.table.column import DASHES, MISSING_AMONG_NUMBERS, NOT_KNOWN, Cells, Column, spell
from unseen.sources.table.missing_codes import CODES
from unseen.sources.table.numbers import NumberReader, looks_numeric
from unseen.transitions.action_labels import FEW_ROWS, MAX_ACTIONS, NO_TREATMENT, find_typo

TRUTH = {"false": 0, "true": 1, "falsch": 0, "wahr": 1, "faux": 0, "vrai": 1, "falso": 0, "verdadero": 1}
NO_AND_YES = TRUTH | {"no": 0, "yes": 1, "n": 0, "y": 1, "f": 0, "t": 1, "0": 0, "1": 1, "off": 0, "on": 1}
NO_AND_YES |= {"nein": 0, "ja": 1, "non": 0, "oui": 1, "sí": 1, "si": 1}
FEW_LEVELS = 12
"""A text column with more levels than this, most of which begin like numbers, holds measurements."""
NO_ACTION = NOT_KNOWN | {*map(spell, CODES)}
"""Among named actions, these more likely say that the action is missing."""


def read_ids(column: Column) -> Cells:
    """Integers if every id is written as one, and otherwise text, so that 007 is not 7."""
    cells = column.numbers if column.labels and column.numbers is not None else column.cells
    if cells.dtype.kind == "f":
        column.refuse(~(cells.abs() < 2**53), "an id this long loses digits as a number. Export it as text.")
        return cells.astype("int64") if (cells % 1 == 0).all() else cells
    if not column.is_text:
        return cells
    column.refuse(
        column.matches(r"\d[.,]\d+[eE]\+\d+"),
        "a spreadsheet has rounded this id, so subjects may have merged. Export the column as text.",
    )
    if column.matches(r"(0|-?[1-9][0-9]{0,17})([.,]0)?").all():
        return cells.str.replace(r"[.,]0$", "", regex=True).astype("int64")
    return cells.astype(str)


def read_flags(column: Column, numbers: NumberReader) -> Cells:
    """1 and 0, also from yes and no."""
    coded = _coded(column, NO_AND_YES)
    return numbers.read(column) if coded is None else coded


def read_status(column: Column, numbers: NumberReader) -> Cells:
    """Codes or words for how follow-up ended. Yes and no are 1 and 0."""
    coded = _coded(column, NO_AND_YES)
    return read_state(column, numbers, categorical=False) if coded is None else coded


def read_state(column: Column, numbers: NumberReader, categorical: bool) -> Cells:
    """Numbers, or labels if the column holds words. A mixture is refused unless it is called categorical."""
    if categorical:
        labels = column.spelt().without(frozenset(map(spell, numbers.codes.listed))).cells
        return labels.astype(object).where(labels.notna()).astype("category")
    if isinstance(column.cells.dtype, pd.CategoricalDtype):
        return column.cells
    if not column.is_text:
        return numbers.read(column)
    if (coded := _coded(column, TRUTH)) is not None:
        return coded
    if column.labels:
        return _one_spelling(column).astype("category")
    measured = column.without(MISSING_AMONG_NUMBERS)
    present, numeric = measured.cells.notna(), looks_numeric(measured)
    if numeric.equals(present) and (numeric.any() or column.cells.isna().all()):
        return numbers.read(column)
    with_unit = column.matches(r"[-+−<>≤≥~=$€£(]* ?[0-9].*")
    many = column.cells[with_unit].nunique() > FEW_LEVELS and with_unit.sum() > present.sum() / 2
    if many or numeric.sum() > present.sum() / 5:
        column.refuse(
            present & ~numeric,
            "the column seems numeric, and this is no plain number. Correct the cell, list its text in "
            "`table.missing`, or name the column in `table.categorical` if its cells are labels.",
        )
    if not (column.cells == "+").any():
        column = column.without(DASHES)
    return _one_spelling(column).astype("category")


def read_actions(
    columns: Sequence[Column], numbers: NumberReader, listed: Sequence[Any] | None
) -> tuple[list[Cells], list[Any] | None]:
    """Every record of the action under one set of labels, and their order if it is known."""
    if listed is not None:  # a listed number is no code, and any other is refused below
        listed = [columns[0].label_of(action) for action in listed]
        numbers = replace(numbers, codes=replace(numbers.codes, doubted=()))
    kinds = [column.cells.dtype for column in columns]
    is_ordered = all(
        isinstance(kind, pd.CategoricalDtype) and kind.ordered and kind == kinds[0] for kind in kinds
    )
    if not is_ordered and not all(kind.kind in "biuf" for kind in kinds):
        columns = [column.spelt() for column in columns]  # an unordered categorical is text like any other
    size = len(columns[0].cells)
    stored = [pd.Series(np.nan, c.cells.index) if c.numbers is None else c.numbers for c in columns]
    joined = Column(
        " or ".join(column.name for column in columns),
        pd.concat([column.cells for column in columns], ignore_index=True),
        np.concatenate([column.rows for column in columns]),
        pd.concat(stored, ignore_index=True),
        {} if columns[0].is_text else columns[0].labels,
    )
    cells, order = (joined.cells, None) if is_ordered else _action_labels(joined, numbers, listed, size)
    if listed is None:
        _refuse_slips(joined, cells)
    else:
        found = cells.dropna().unique().tolist()
        order = [listed_label(label, found, joined.name, "columns.actions") for label in listed]
        if (unlisted := cells.notna() & ~cells.isin(order)).any():
            nearest = suggest(cells[unlisted].iloc[0], order)
            joined.refuse(unlisted, f"it is not in `columns.actions`. Correct it or list it. {nearest}")
    return [cells[i * size : (i + 1) * size].reset_index(drop=True) for i in range(len(columns))], order


def _action_labels(
    column: Column, numbers: NumberReader, listed: Sequence[Any] | None, size: int
) -> tuple[Cells, list[Any] | None]:
    """The first ``size`` cells are the record that the policies speak of; the rest are other records."""
    if not column.is_text:
        return numbers.read(column), None
    named = {str(label).lower() for label in listed or ()}
    doses = column.without(MISSING_AMONG_NUMBERS - named)
    present, numeric = doses.cells.notna(), looks_numeric(doses)
    if numeric.equals(present) and numeric.any():
        return numbers.read(doses), None
    if (coded := _coded(doses, NO_AND_YES)) is not None and coded.nunique() == 2:
        # Y, yes and 1 are one action, known by its commonest spelling. TRUE and FALSE are 1 and 0.
        own = coded.where(coded.index < size) if coded[:size].nunique() == 2 else coded
        order: list[Any] = [doses.cells[own == code].mode()[0] for code in (0, 1)]
        if {label.lower() for label in order} & {*TRUTH, "0", "1"}:
            return coded, None
        return coded.map(dict(enumerate(order))), order
    if listed is None and numeric.sum() > present.sum() / 2:
        column.refuse(
            present & ~numeric,
            "the other actions are numbers. Correct it, or list its text in `table.missing`.",
        )
    cells = _one_spelling(column)
    found = cells.dropna().unique().tolist()
    if len(found) > MAX_ACTIONS:
        raise InputError(
            f"Column {column.name!r} has {len(found):,} actions; the limit is {MAX_ACTIONS}. Group them."
        )
    untreated = [label for label in found if label.lower() in NO_TREATMENT]
    if listed is None and len(found) > 2:
        column.refuse(
            column.cells.str.lower().isin(MISSING_AMONG_NUMBERS if len(untreated) > 1 else DASHES),
            "it may be an action or a missing value. List it in `columns.actions` or in `table.missing`.",
        )
    return cells, None


def _refuse_slips(column: Column, actions: Cells) -> None:
    """Refuse what would become an action of its own, and is more likely a slip or a missing value."""
    remedy = "Correct it, or list all the actions in `columns.actions`."
    counts = actions.value_counts()
    if actions.dtype.kind == "f":
        if set(counts.index[:2]) == {0, 1} and counts.iloc[2:].sum() <= min(FEW_ROWS, counts.iloc[1] / 10):
            column.refuse(actions.isin(counts.index[2:]), f"the other actions are 0 and 1. {remedy}")
        return
    unknown = [name for name in counts.index if str(name).lower() in NO_ACTION or _is_formula_error(name)]
    column.refuse(
        actions.isin(unknown),
        "it may be an action or a missing value. List it in `columns.actions` or in `table.missing`.",
    )
    if typo := find_typo(actions):
        column.refuse(actions == typo[0], f"it looks like {typo[1]!r} mistyped. {remedy}")


def _is_formula_error(name: object) -> bool:
    return re.fullmatch(r"#[A-Z/0]+[!?]", str(name)) is not None


def listed_label(label: Any, found: list[Any], name: str, setting: str) -> Any:
    """The value in the file that an entry of a ``setting`` means. YAML turns yes and no into booleans."""

    def key(value: Any) -> Any:
        text = spell(value).strip().lower()
        return NO_AND_YES.get(text, text)

    if label in found:
        return found[found.index(label)]
    if same := [other for other in found if key(other) == key(label)]:
        return same[0]
    raise InputError(f"`{setting}` has {label!r}, which column {name!r} never holds. {suggest(label, found)}")


def _coded(column: Column, codes: dict[str, int]) -> "Cells | None":
    """The cells as 0 and 1, if all of them are among ``codes``."""
    if not column.is_text:
        return None
    words = column.without(MISSING_AMONG_NUMBERS).cells.str.lower()
    coded = words.astype(object).map(codes).astype(float)
    return coded if words.notna().any() and coded.notna().equals(words.notna()) else None


def _one_spelling(column: Column) -> Cells:
    """Give Male, male and MALE their commonest spelling. Case may tell apart short codes, as in Aa and aa."""
    cells = column.cells.astype(object).where(column.cells.notna())
    commonest: dict[str, str] = {}
    spellings = {}
    for label in column.cells.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
        spellings[label] = commonest.setdefault(key, label)
        if spellings[label] != label and len(key) < 3 and key not in NO_AND_YES:
            column.refuse(
                cells == label,
                f"other rows hold {spellings[label]!r}. Use one spelling, or name the column in "
                "`table.categorical` if they are different levels.",
            )
    return cells.map(spellings)
