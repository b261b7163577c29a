"""Files of Stata, SPSS and SAS, with their value labels. What they declare missing is missing."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from unseen.errors import InputError
from unseen.sources.table.catalog import find_catalog
from unseen.sources.table.column import Cells, Column, as_text
from unseen.sources.table.header import best_header, locate
from unseen.sources.table.sheet import Sheet

Reader = Callable[..., Any]
READERS: dict[bytes, Reader] = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": pyreadstat.read_dta,
    rb"\$FL[23]": pyreadstat.read_sav,
    rb"HEADER RECORD\*{7}LIB": pyreadstat.read_xport,
    rb"\x00{12}\xc2\xea\x81\x60": pyreadstat.read_sas7bdat,
}
"""By how the file begins."""


def find_reader(start: bytes) -> Reader | None:
    return next((reader for pattern, reader in READERS.items() if re.match(pattern, start)), None)


def read_labelled(path: Path, wanted: Sequence[str], encoding: str | None, read: Reader) -> Sheet:
    try:
        header = read(path, metadataonly=True, encoding=encoding)[1].column_names
        best_header([header], wanted)
        names = {name: header[position] for name, position in locate(header, wanted).items()}
        data, about = read(
            path, usecols=list(names.values()), encoding=encoding, dates_as_pandas_datetime=True
        )
        labels = about.variable_value_labels
        if catalog := find_catalog(path):
            formats = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
            labels = {name: formats.get(own, {}) for name, own in about.variable_to_label.items()}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"It cannot be read ({error}). Copy it again, or set `table.encoding`, such as to cp1252."
        ) from None
    if not len(data):
        raise InputError("It has a header but no rows. Check the export.")
    return Sheet({name: _column(name, data[own], labels.get(own, {})) for name, own in names.items()}, ".")


def _column(name: str, cells: Cells, labels: Mapping[Any, str]) -> Column:
    """Its labels, if every value has one. Otherwise its numbers, of which some have a label."""
    rows = np.arange(1, len(cells) + 1)
    if cells.dtype.kind in "mM":
        return Column(name, cells, rows)
    if pd.api.types.infer_dtype(cells) in ("integer", "floating", "mixed-integer-float", "empty"):
        cells = cells if cells.dtype.kind in "iu" else cells.astype(float)
    else:
        return Column(name, as_text(cells.map(lambda cell: labels.get(cell, str(cell)), "ignore")), rows)
    occurring = {float(code): labels[code].strip() for code in cells.dropna().unique() if code in labels}
    if not occurring or len(occurring) < cells.nunique():
        return Column(name, cells, rows, labels=occurring)
    text = as_text(cells.map(occurring))
    if pd.to_numeric(text, errors="coerce").count() == text.count():  # numbers that were coded as text
        return Column(name, text, rows)
    return Column(name, text, rows, cells.astype(float), occurring)
