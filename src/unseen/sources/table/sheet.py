"""The table among a file's rows: what is below the header, without titles, remarks and empty rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from unseen.errors import InputError
from unseen.sources.table.column import Column
from unseen.sources.table.header import HEADER_ROWS, best_header, locate

DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "vertical bars"}
MAX_BYTES = 4 * 2**30
Row = tuple[int, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: dict[str, Column]
    """Under the names that were asked for."""
    decimal: str | None
    """The decimal mark that text has in this kind of file. In a workbook it may be either."""
    notes: list[str] = field(default_factory=list)
    """How the file was read, and what was passed over. They quote no cell."""


def check_size(unzipped: int) -> None:
    if unzipped > MAX_BYTES:
        raise InputError(f"It has more than {MAX_BYTES / 2**30:g} GiB of text. Save it as Parquet.")


def words(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _is_filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def below_header(
    rows: Iterator[Row], wanted: Sequence[str], notes: list[str], *, ragged: bool
) -> tuple[dict[str, Sequence[Any]], Any]:
    """The wanted cells below the header, by column, and their rows' numbers."""
    first = list(islice(rows, HEADER_ROWS))
    position = best_header([words(row) for _, row in first], wanted)[1]
    number, header = first[position]
    positions = locate(words(header), wanted)
    if any(_is_filled(cell) for _, row in first[:position] for cell in row):
        notes.append(f"The header is row {number}; the rows above it were taken as a title.")
    width = max(i for i, cell in enumerate(header) if _is_filled(cell)) + 1
    kept, numbers = [], []
    for number, row in _records(chain(first[position + 1 :], rows), header, width, notes, ragged):
        kept.append([row[i] for i in positions.values()])
        numbers.append(number)
    if not kept:
        raise InputError("It has a header but no rows. Check the export.")
    return dict(zip(positions, zip(*kept, strict=True), strict=True)), np.array(numbers)


def _records(
    rows: Iterable[Row], header: Sequence[Any], width: int, notes: list[str], ragged: bool
) -> Iterator[Row]:
    """The rows that hold data, each as wide as the header. A text file's row of another width is refused."""
    remarks: list[Row] = []
    short: list[int] = []
    repeats, ends_in_empty_cell = 0, False
    for number, row in rows:
        filled = list(islice(filter(_is_filled, row), 2))
        if not filled:
            continue
        if row == header:
            repeats += 1
            continue
        if len(filled) == 1 and isinstance(filled[0], str) and _is_remark(filled[0], width):
            remarks.append((number, row))
            continue
        if not ragged and any(map(_is_filled, row[max(width, len(header)) :])):
            raise InputError(
                f"Row {number} has {len(row)} cells, and the header has {width}. "
                "Put quotation marks around any cell that contains the delimiter."
            )
        if len(row) < width:
            short.append(number)
            row = [*row, *[None] * (width - len(row))]
        else:
            ends_in_empty_cell |= not _is_filled(row[width - 1])
        yield number, row
    # Some programs leave out all empty cells at the end of a row. A lone short row has lost something.
    if short and not ragged and (len(short) == 1 or ends_in_empty_cell):
        raise InputError(
            f"Row {short[0]} has fewer cells than the header's {width}, so the file may be cut short. "
            "Give the row a cell for every column, empty if need be."
        )
    if short and not ragged:
        notes.append("Where a row stops early, its last cells were taken as missing.")
    if repeats:
        notes.append(f"The header is repeated {repeats:,} times; those rows were passed over.")
    if remarks:
        notes.append(
            f"Rows that hold only a remark were passed over: {len(remarks):,}, from row {remarks[0][0]}."
        )


def _is_remark(cell: str, width: int) -> bool:
    """Several words, unless they are a row of data with another delimiter."""
    is_data = any(cell.count(delimiter) >= width - 1 for delimiter in DELIMITERS)
    return cell.lstrip().startswith("#") or (len(cell.split()) > 1 and not is_data)
