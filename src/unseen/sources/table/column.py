"""One column of a user's file, which knows where each of its cells came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from unseen.arrays import Ints
from unseen.errors import InputError

Cells: TypeAlias = "pd.Series[Any]"

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "missing"}
    | {".", "..", "?", "--"}
)
"""Spellings of a missing value in any column, in lower case."""
DASHES = frozenset({"-", "–", "—"})
NOT_KNOWN = frozenset(
    {"unknown", "unk", "not known", "not recorded", "not documented", "no data", "don't know", "refused"}
    | {"not applicable"}
)
"""These may be a level of a state, but no action and no number."""
MISSING_AMONG_NUMBERS = DASHES | {"none", "nil"}
"""Among labels, these can be labels: no drug, or a negative test."""


@dataclass(frozen=True, eq=False)
class Column:
    """``cells`` is text, or has the type that a workbook or a Parquet file gave it."""

    name: str
    cells: Cells
    rows: Ints
    """Each cell's row, as an editor or a spreadsheet numbers it."""
    numbers: "Cells | None" = None
    """Where the file stored a text column's cell as a number, that number. It has no mark to doubt."""
    labels: Mapping[float, str] = field(default_factory=dict)
    """Value labels. If every value has one, they are the ``cells``, and their codes the ``numbers``."""

    @property
    def is_text(self) -> bool:
        return isinstance(self.cells.dtype, pd.StringDtype)

    def spelt(self) -> Self:
        """The column with its numbers or its categorical's levels spelt out."""
        if self.is_text:
            return self
        return replace(self, cells=as_text(self.cells.astype(object).map(spell, na_action="ignore")))

    def typed(self) -> Self:
        """The cells that the file stored as text."""
        return self if self.numbers is None else replace(self, cells=self.cells.mask(self.numbers.notna()))

    def take(self, flags: Cells) -> Self:
        """The flagged cells alone."""
        at = flags.to_numpy()
        numbers = None if self.numbers is None else self.numbers[at].reset_index(drop=True)
        return replace(self, cells=self.cells[at].reset_index(drop=True), rows=self.rows[at], numbers=numbers)

    def refuse(self, bad: ArrayLike, problem: str) -> None:
        """Raise for the first cell where ``bad`` holds, if there is one."""
        where = np.flatnonzero(bad)
        if len(where):
            cell = self.cells.iloc[where[0]]
            content = "is empty" if pd.isna(cell) else f"holds {str(cell)[:60]!r}"
            others = f" (and {len(where) - 1:,} more)" if len(where) > 1 else ""
            raise InputError(
                f"Column {self.name!r} {content} in row {self.rows[where[0]]}{others}: {problem}"
            )

    def without(self, spellings: frozenset[str]) -> Self:
        """The column with these spellings, in any case, made missing."""
        if isinstance(self.cells.dtype, pd.CategoricalDtype):
            levels = [level for level in self.cells.cat.categories if str(level).strip().lower() in spellings]
            return replace(self, cells=self.cells.cat.remove_categories(levels))
        if not self.is_text:
            return self
        labels = {label.lower() for code, label in self.labels.items() if spell(code) in spellings}
        return replace(self, cells=self.cells.mask(self.cells.str.lower().isin(spellings | labels)))

    def label_of(self, value: Any) -> Any:
        """A setting may give a labelled value by its code."""
        return self.labels.get(value, value) if self.is_text and not isinstance(value, bool) else value

    def matches(self, pattern: str) -> Cells:
        """Which cells of a text column are wholly the pattern. Missing ones are not."""
        return self.cells.str.fullmatch(pattern).fillna(False).astype(bool)


def spell(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_text(cells: Any) -> Cells:
    """Text without the spaces around it, or the ``="..."`` that keeps a spreadsheet's hands off it."""
    text = pd.Series(cells, dtype="string").str.strip().str.strip("\u200b\ufeff")
    if not text.str.fullmatch(r"[ -~]*").all():
        text = text.str.normalize("NFC")
    return text.str.replace(r'^="(.*)"$', r"\1", regex=True) if text.str.startswith('="').any() else text
