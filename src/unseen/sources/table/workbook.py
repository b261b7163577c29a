"""The sheet of an xlsx workbook that holds the table."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from openpyxl import load_workbook

from unseen.arrays import Ints
from unseen.errors import InputError, suggest
from unseen.sources.table.column import MISSING, MISSING_AMONG_NUMBERS, Column, as_text
from unseen.sources.table.header import HEADER_ROWS, best_header
from unseen.sources.table.sheet import Row, Sheet, below_header, check_size, words

_NOT_A_NUMBER = MISSING | MISSING_AMONG_NUMBERS


def read_workbook(path: Path, wanted: Sequence[str], chosen: str | None) -> Sheet:
    try:
        with zipfile.ZipFile(path) as archive:  # which unzips no part beyond the size that it states
            check_size(sum(part.file_size for part in archive.infolist()))
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore", category=UserWarning),  # about styles and charts
            closing(load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            title = _choose_sheet(sheets, wanted, chosen)
            notes = [f"The table was read from sheet {title!r}."] if len(sheets) > 1 else []
            cells, rows = below_header(_sheet_rows(sheets[title]), wanted, notes, ragged=True)
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError, OSError, EOFError) as error:
        raise InputError(f"It is no readable xlsx workbook ({error}). Unzip it, or save it again.") from None
    return Sheet({name: _column(name, column, rows) for name, column in cells.items()}, None, notes)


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
        rows = [words(row) for _, row in islice(_sheet_rows(sheet), HEADER_ROWS)]
        if any(cell.strip() for row in rows for cell in row):
            scores[title] = best_header(rows, wanted)[0][0 if wanted else 1]
    if not scores:
        raise InputError("It is empty. Check the export.")
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]] >= len(wanted):
        raise InputError(f"Sheets {best[0]!r} and {best[1]!r} both hold such a table. Set `table.sheet`.")
    return best[0]


def _column(name: str, cells: Sequence[Any], rows: Ints) -> Column:
    """Numbers if the sheet has only numbers in the column. Otherwise text, with the numbers beside it."""
    numbers = pd.Series([cell + 0 if isinstance(cell, int | float) else np.nan for cell in cells])
    others = (cell for cell in cells if cell is not None and not isinstance(cell, int | float))
    if numbers.notna().any() and all(str(cell).strip().lower() in _NOT_A_NUMBER for cell in others):
        return Column(name, numbers, rows)
    return Column(name, as_text([None if cell is None else str(cell) for cell in cells]), rows, numbers)
