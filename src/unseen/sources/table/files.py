"""Open a CSV, TSV, Parquet or xlsx file, and take the wanted columns out of it. Its content decides which."""

import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.errors import InputError, suggest
from unseen.sources.table.column import MISSING, MISSING_AMONG_NUMBERS, Cells, Column, as_text
from unseen.sources.table.delimited import DELIMITERS, decode, find_delimiter, split_rows
from unseen.sources.table.header import HEADER_ROWS, best_header, locate
from unseen.sources.table.settings import TableSettings

Row = tuple[int, Sequence[Any]]
_NOT_A_NUMBER = MISSING | MISSING_AMONG_NUMBERS


@dataclass(frozen=True, eq=False)
class Sheet:
    columns: dict[str, Column]
    """Under the names that were asked for."""
    delimiter: str | None = None
    notes: list[str] = field(default_factory=list)
    """How the file was read, and what was passed over. They quote no cell."""


def open_sheet(path: Path, wanted: Sequence[str], table: TableSettings) -> Sheet:
    """With nothing ``wanted``, every column is read."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start == b"PAR1":
            return _parquet(path, wanted)
        if start == b"PK\x03\x04":
            return _workbook(path, wanted, table.sheet)
        if start == b"\xd0\xcf\x11\xe0":
            raise InputError("It is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
        text, encoding = decode(path.read_bytes(), table.encoding)
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror or error}). Name the table's file.") from None
    delimiter = find_delimiter(text, wanted, table)
    notes = [f"The file was read as {encoding} text with {DELIMITERS.get(delimiter, repr(delimiter))}."]
    cells, rows = _body(split_rows(text, delimiter), wanted, notes, ragged=False)
    return Sheet(
        {name: Column(name, as_text(column), rows) for name, column in cells.items()}, delimiter, notes
    )


def _words(row: Sequence[Any]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _is_filled(cell: Any) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def _body(
    rows: Iterator[Row], wanted: Sequence[str], notes: list[str], *, ragged: bool
) -> tuple[dict[str, Sequence[Any]], Any]:
    """The wanted cells below the header, by column, and their rows' numbers."""
    first = list(islice(rows, HEADER_ROWS))
    position = best_header([_words(row) for _, row in first], wanted)[1]
    number, header = first[position]
    positions = locate(_words(header), wanted)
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
        notes.append(f"{len(short):,} rows stop early; their last cells were taken as missing.")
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


def _parquet(path: Path, wanted: Sequence[str]) -> Sheet:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            header = file.schema_arrow.names
            best_header([header], wanted)
            names = {name: header[position] for name, position in locate(header, wanted).items()}
            data = file.read(columns=list(names.values()))
    except pa.ArrowException as error:
        raise InputError(f"The Parquet file is cut short or damaged ({error}). Copy it again.") from None
    if not len(data):
        raise InputError("It has a header but no rows. Check the export.")
    columns = {}
    for name, stored in names.items():
        values = data[stored]
        if pa.types.is_nested(values.type) and wanted:
            raise InputError(f"Column {name!r} holds lists or records. Give each value a column of its own.")
        as_string = pa.types.is_decimal(values.type) or pa.types.is_date(values.type)
        cells = (values.cast(pa.string()) if as_string else values).to_pandas()
        if pa.types.is_boolean(values.type):
            cells = cells.astype(float)
        elif cells.dtype == object or isinstance(cells.dtype, pd.StringDtype):
            cells = as_text(cells.map(str, na_action="ignore") if cells.dtype == object else cells)
        columns[name] = Column(name, cells, np.arange(1, len(data) + 1))
    return Sheet(columns)


def _workbook(path: Path, wanted: Sequence[str], chosen: str | None) -> Sheet:
    from xml.etree.ElementTree import ParseError

    from openpyxl import load_workbook

    try:
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore", category=UserWarning),  # about styles and charts
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            title = _choose_sheet(sheets, wanted, chosen)
            notes = [f"The table was read from sheet {title!r}."] if len(sheets) > 1 else []
            cells, rows = _body(_sheet_rows(sheets[title]), wanted, notes, ragged=True)
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError, OSError, EOFError) as error:
        raise InputError(f"It is no readable xlsx workbook ({error}). Unzip it, or save it again.") from None
    return Sheet({name: Column(name, _typed(column), rows) for name, column in cells.items()}, None, notes)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a size that would cut the table short
    for number, row in enumerate(sheet.iter_rows(), start=1):
        yield number, [_shown(cell) for cell in row]


def _shown(cell: Any) -> Any:
    """A cell's value. A whole number in the format 0000 is an id, and keeps the zeros that the user sees."""
    if type(cell.value) is int and len(form := cell.number_format) > 1 and not form.strip("0"):
        return f"{cell.value:0{len(form)}}"
    return cell.value


def _choose_sheet(sheets: dict[str, Any], wanted: Sequence[str], chosen: str | None) -> str:
    if chosen is not None:
        if chosen not in sheets:
            raise InputError(f"There is no sheet {chosen!r}. {suggest(chosen, sheets)}")
        return chosen
    scores = {}
    for title, sheet in sheets.items():
        rows = [_words(row) for _, row in islice(_sheet_rows(sheet), HEADER_ROWS)]
        if any(cell.strip() for row in rows for cell in row):
            scores[title] = best_header(rows, wanted)[0][0 if wanted else 1]
    if not scores:
        raise InputError("It is empty. Check the export.")
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] >= len(wanted):
        raise InputError(f"Sheets {best[0]!r} and {best[1]!r} both hold such a table. Set `table.sheet`.")
    return best[0]


def _typed(cells: Sequence[Any]) -> Cells:
    """Numbers if the sheet has only numbers in the column, and otherwise the cells as text."""
    if all(cell is None or isinstance(cell, int | float) or _is_gap(cell) for cell in cells):
        numbers = pd.Series([cell + 0 if isinstance(cell, int | float) else np.nan for cell in cells])
        if numbers.notna().any():
            return numbers
    return as_text([None if cell is None else str(cell) for cell in cells])


def _is_gap(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _NOT_A_NUMBER
