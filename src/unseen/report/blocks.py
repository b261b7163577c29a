"""What a page is made of. All text here is plain text, and the template escapes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import pandas as pd


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str
    verdict: str = ""
    """If given, the paragraph is set apart under this verdict."""


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    text: str


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar[str] = "bullets"
    lines: Sequence[str]
    is_numbered: bool = False


@dataclass(frozen=True)
class Code:
    kind: ClassVar[str] = "code"
    lines: Sequence[str]


@dataclass(frozen=True)
class Cell:
    text: str = ""
    note: str = ""
    """A second, quieter line."""
    verdict: str = ""


@dataclass(frozen=True)
class Column:
    heading: str
    cells: tuple[Cell, ...]
    numeric: bool


def words(heading: str, cells: Iterable[str | Cell]) -> Column:
    return Column(heading, tuple(c if isinstance(c, Cell) else Cell(str(c)) for c in cells), numeric=False)


def numbers(heading: str, cells: Iterable[str | Cell]) -> Column:
    return Column(heading, words(heading, cells).cells, numeric=True)


def verdicts(heading: str, found: Iterable[str]) -> Column:
    return words(heading, (Cell(verdict=verdict) for verdict in found))


@dataclass(frozen=True, eq=False)
class Table:
    kind: ClassVar[str] = "table"
    name: str
    """The CSV file's stem. Never taken from a user's text."""
    caption: str
    columns: Sequence[Column]
    data: pd.DataFrame | None = None
    """The unrounded numbers for the CSV file; by default the table as printed."""
    prose: bool = False
    """Whether cells hold sentences, so that a narrow screen stacks them."""
    folded: bool = False

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))

    def frame(self) -> pd.DataFrame:
        if self.data is not None:
            return self.data
        rows = [[" ".join(filter(None, (c.text, c.note, c.verdict))) for c in row] for row in self.rows]
        return pd.DataFrame(rows, columns=[column.heading for column in self.columns])


@dataclass(frozen=True, eq=False)
class Figure:
    kind: ClassVar[str] = "figure"
    name: str
    """The SVG file's stem. Never taken from a user's text."""
    caption: str
    svg: str
    data: pd.DataFrame | None = None
    """The numbers behind it, where no table holds them."""


Block: TypeAlias = Paragraph | Heading | Bullets | Code | Table | Figure


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: Sequence[Block]
