"""Rows of a text file, plain or gzipped. charset-normalizer finds its encoding, and DuckDB its delimiter."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from charset_normalizer import from_bytes
from isal import igzip, isal_zlib

from unseen.errors import InputError
from unseen.sources.table.column import Column, as_text
from unseen.sources.table.header import HEADER_ROWS, best_header
from unseen.sources.table.settings import TableSettings
from unseen.sources.table.sheet import DELIMITERS, Row, Sheet, below_header, check_size

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
UNLIKE_PROSE = 3.0
"""How much odder than prose the text may look to charset-normalizer. A table is mostly digits and marks."""
CHUNK = 2**20
SNIFF = "SELECT Delimiter FROM sniff_csv(?, quote = '', comment = '', ignore_errors = true)"
_ENCLOSED = re.compile(r'(?<![^,\t;|\r\n ])"[^"]*"|\([^()\r\n]*\)')
"""A quoted name, or a remark in brackets. The marks within are no delimiters."""


def read_text(path: Path, wanted: Sequence[str], table: TableSettings, *, gzipped: bool) -> Sheet:
    check_size(path.stat().st_size)
    text, encoding = _decode(_unzip(path) if gzipped else path.read_bytes(), table.encoding)
    delimiter = table.delimiter or _delimiter(text, wanted)
    notes = [f"The file was read as {encoding} text with {DELIMITERS.get(delimiter, repr(delimiter))}."]
    cells, rows = below_header(_rows(text, delimiter), wanted, notes, ragged=False)
    columns = {name: Column(name, as_text(column), rows) for name, column in cells.items()}
    return Sheet(columns, "," if delimiter == ";" else ".", notes)  # semicolons go with decimal commas


def _unzip(path: Path) -> bytes:
    """Measured before any of it is kept, since a gzip file does not state a size above 4 GiB."""
    try:
        with igzip.IGzipFile(path) as file:  # type: ignore[no-untyped-call]
            while file.read(CHUNK):
                check_size(file.tell())
        return bytes(igzip.decompress(path.read_bytes()))  # type: ignore[no-untyped-call]
    except (igzip.BadGzipFile, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise InputError(f"The gzip file is cut short or damaged ({error}). Copy it again.") from None


def _decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if encoding is None:
        fits = from_bytes(content, cp_isolation=ENCODINGS, threshold=UNLIKE_PROSE, preemptive_behaviour=False)
        # By its rank alone, a column of ≥65 can pass for Windows-1252. Nothing is valid UTF-8 by chance.
        encoding = min((fit.encoding for fit in fits), key=lambda name: name != "utf_8", default="utf_8")
    name = codecs.lookup(encoding).name
    remedy = "Save it as CSV in UTF-8, or set `table.encoding`."
    try:
        text = content.decode(name).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeError:
        raise InputError(f"It is not text in {name}. {remedy}") from None
    if (position := text.find("\0")) >= 0:
        row = text.count("\n", 0, position) + 1
        raise InputError(f"It is not text in {name}: row {row} holds a NUL character. {remedy}")
    return text, name


def _delimiter(text: str, wanted: Sequence[str]) -> str:
    """The one that the file states for Excel, or that DuckDB finds in the header.

    It sees no other row: titles, remarks, decimal commas and faulty rows would all mislead it.
    """
    if stated := re.match(r'"?sep=([^"\r\n])"?[\r\n]', text):
        return stated[1]
    start = _ENCLOSED.sub(lambda name: re.sub(r'[,\t;|\r\n"]', " ", name[0]), text[: 4 * CHUNK])
    lines = start.replace('"', "").splitlines()[:HEADER_ROWS]
    header = lines[best_header([re.split(r"[,\t;|]", line) for line in lines], wanted)[1]]
    with TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        (path := Path(folder, "header")).write_text(f"{header}\n", "utf-8")
        [(delimiter,)] = database.execute(SNIFF, [str(path)]).fetchall()
    return str(delimiter)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Each row with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if reader.line_num > line and any(_swallows_rows(cell, delimiter, len(row)) for cell in row):
                raise csv.Error("a quotation mark is never closed")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Row {line} cannot be read ({error}). Check its quotation marks.") from None


def _swallows_rows(cell: str, delimiter: str, width: int) -> bool:
    """A cell may span lines, but not lines that look like the table's own rows."""
    return any(line.count(delimiter) >= max(width - 1, 3) for line in cell.splitlines()[1:])
