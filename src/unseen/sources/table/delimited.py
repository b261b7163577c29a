"""Rows of a text file, whatever its encoding and delimiter."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice

from unseen.errors import InputError
from unseen.sources.table.header import HEADER_ROWS, best_header
from unseen.sources.table.settings import TableSettings

DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "vertical bars"}
MAX_BYTES = 4 * 2**30
_MARKS = (
    *((mark, "utf-32") for mark in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)),
    *((mark, "utf-16") for mark in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)),
    (codecs.BOM_UTF8, "utf-8"),
)


def decode(content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"The gzip file is cut short or damaged ({error}). Copy it again.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"It has more than {MAX_BYTES >> 30} GiB of text. Save it as Parquet.")
    candidates = [encoding] if encoding else _likely_encodings(content)
    for candidate in candidates:
        try:
            text = content.decode(candidate).lstrip("\ufeff").rstrip("\x1a")
        except UnicodeError:
            continue
        if "\0" not in text:
            return text, candidate
    raise InputError(
        f"It is not text in {' or '.join(candidates)}. Save it as CSV in UTF-8, or set `table.encoding`."
    )


def _likely_encodings(content: bytes) -> list[str]:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return [name]
    start = content[:1000]
    if start.count(0) > len(start) / 4:
        return ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    return ["utf-8", "cp1252"]


def split_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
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


def find_delimiter(text: str, wanted: Sequence[str], table: TableSettings) -> str:
    if table.delimiter:
        return table.delimiter
    if stated := re.match(r'"?sep=([^"\r\n])"?[\r\n]', text):
        return stated[1]
    lines = list(islice(io.StringIO(text[: 2**24], newline=""), HEADER_ROWS))

    def score(delimiter: str) -> tuple[int, int]:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return (0, 0)
        return best_header(rows, wanted)[0] if any(map(any, rows)) else (0, 0)

    return max(DELIMITERS, key=score)
