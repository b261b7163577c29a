"""Open a table's file, and take the wanted columns out of it. Its content decides which kind it is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from unseen.errors import InputError
from unseen.sources.table.column import Column, as_text
from unseen.sources.table.delimited import read_text
from unseen.sources.table.header import best_header, locate
from unseen.sources.table.labelled import find_reader, read_labelled
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.sheet import Sheet
from unseen.sources.table.workbook import read_workbook


def open_sheet(path: Path, wanted: Sequence[str], table: TableSettings) -> Sheet:
    """With nothing ``wanted``, every column is read."""
    try:
        with path.open("rb") as file:
            start = file.read(32)
        if reader := find_reader(start):
            return read_labelled(path, wanted, table.encoding, reader)
        if start.startswith(b"PAR1"):
            return _parquet(path, wanted)
        if start.startswith(b"PK\x03\x04"):
            return read_workbook(path, wanted, table.sheet)
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError("It is an old .xls workbook, or has a password. Save it as .xlsx or CSV.")
        return read_text(path, wanted, table, gzipped=start.startswith(b"\x1f\x8b"))
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror or error}). Name the table's file.") from None


def _parquet(path: Path, wanted: Sequence[str]) -> Sheet:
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
    columns, rows = {}, np.arange(1, len(data) + 1)
    for name, stored in names.items():
        values = data[stored]
        if pa.types.is_nested(values.type) and wanted:
            raise InputError(f"Column {name!r} holds lists or records. Give each value a column of its own.")
        cells = values.to_pandas()
        # A decimal keeps its digits as text, since it may be a long id.
        numbers = cells.astype(float) if pa.types.is_decimal(values.type) else None
        if pa.types.is_boolean(values.type):
            cells = cells.astype(float)
        elif cells.dtype == object or isinstance(cells.dtype, pd.StringDtype):
            cells = as_text(cells.map(str, na_action="ignore") if cells.dtype == object else cells)
        columns[name] = Column(name, cells, rows, numbers)
    return Sheet(columns, ".")
