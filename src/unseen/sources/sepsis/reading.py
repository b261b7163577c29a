"""One raw file as a typed DuckDB table, whatever its format and the case of its header."""

import csv
import errno
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

import duckdb
import pyarrow as pa
from isal import isal_zlib

from unseen.errors import InputError, suggest
from unseen.sources.sepsis.csv_blocks import ITEM, Keep, MalformedError, Progress, parsed_blocks, unzipped
from unseen.sources.sepsis.database import literal, nothing, parquet, quoted
from unseen.sources.sepsis.release import ID, NUMBER, TEXT, TIME

LONGEST_HEADER = 1 << 16
BATCH_ROWS = 500_000  # enough to give each of DuckDB's threads a share
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, cast(type[Exception], isal_zlib.error))
# MIMIC's shifted dates lie between about 1800 and 2215. A year of two digits is far outside.
FIRST_YEAR, LAST_YEAR = 1700, 2300
KINDS = {
    ID: "a whole number",
    NUMBER: "a number",
    TIME: f"a date between {FIRST_YEAR} and {LAST_YEAR}, written as in 2150-01-31 23:59:00",
}


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to read ``path`` into a message that names it."""
    try:
        yield
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied.") from None
    except (MalformedError, duckdb.InvalidInputException, duckdb.IOException) as error:
        if os.strerror(errno.ENOSPC) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        cause = re.sub(r"^Invalid Input Error: ", "", str(error).splitlines()[0])
        raise InputError(f"{path} cannot be read: {cause[:400]} Mend it, or copy it again.") from None


def header(database: duckdb.DuckDBPyConnection, path: Path, needed: dict[str, str]) -> list[str]:
    """The file's column names in lower case, which must include the ``needed`` ones."""
    with explained(path):
        if is_parquet(path):
            names = database.sql(f"FROM {parquet(path)}").columns
        else:
            with unzipped(path) as (_, plain):
                line = plain.readline(LONGEST_HEADER).decode("utf-8-sig", errors="replace")
            names = next(csv.reader(line.splitlines()[:1]), [])
    names = [name.strip().lower() for name in names]
    if not names:
        raise InputError(f"{path} is empty. Copy or download it again.")
    for name in needed:
        if name not in names:
            raise InputError(f"{path} lacks the column {name!r}. {suggest(name, names)}")
        if names.count(name) > 1:
            raise InputError(f"{path} has the column {name!r} twice. Remove one.")
    return names


def has_rows(database: duckdb.DuckDBPyConnection, path: Path) -> bool:
    with explained(path):
        if is_parquet(path):
            return bool(database.sql(f"SELECT 1 FROM {parquet(path)} LIMIT 1").fetchall())
        with unzipped(path) as (_, plain):
            plain.readline(LONGEST_HEADER)
            return bool(plain.read(LONGEST_HEADER).strip())


def load_raw(
    database: duckdb.DuckDBPyConnection,
    path: Path | None,
    columns: dict[str, str],
    keep: Keep | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """Make the table ``raw`` with these columns and types. One that the file lacks is null.

    Rows are dropped by ``keep`` before their text is converted. With no file, the table is empty.
    """
    database.execute(f"CREATE OR REPLACE TABLE raw AS FROM {nothing(columns)}")
    if path is None:
        return
    names, keep = header(database, path, {}), keep or {}
    names = [n if n in columns and n not in names[:i] else f"unused_{i}" for i, n in enumerate(names)]
    present = [name for name in columns if name in names]
    with explained(path):
        if is_parquet(path):
            database.execute(_insert(_parquet_rows(database, path, names, keep), columns, present))
            progress(path.stat().st_size)
            return
        [(threads,)] = database.sql("SELECT current_setting('threads')").fetchall()
        with closing(parsed_blocks(path, names, present, keep, threads, progress)) as blocks:
            for batch in _batches(blocks):
                database.register("batch", batch)
                database.execute(_insert("batch", columns, present))
                database.unregister("batch")


def _batches(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    gathered: list[pa.Table] = []
    for block in blocks:
        gathered.append(block)
        if sum(map(len, gathered)) >= BATCH_ROWS:
            yield pa.concat_tables(gathered)
            gathered = []
    if gathered:
        yield pa.concat_tables(gathered)


def _parquet_rows(database: duckdb.DuckDBPyConnection, path: Path, names: list[str], keep: Keep) -> str:
    """The rows to keep, with blank text as null, as in a CSV file."""
    kinds = map(str, database.sql(f"FROM {parquet(path)}").types)
    names = list(map(quoted, names))
    cells = (f"nullif({n}, '') AS {n}" if kind == TEXT else n for n, kind in zip(names, kinds, strict=True))
    matches = (
        f"{f'TRY_CAST({name} AS {ID})' if name == ITEM else f'lower({name}::{TEXT})'} IN "
        f"(SELECT unnest([{', '.join(str(value) if name == ITEM else literal(value) for value in values)}]))"
        for name, values in keep.items()
    )
    rows = f"{parquet(path)} AS file({', '.join(names)}) WHERE {' OR '.join(matches) or 'true'}"
    return f"(SELECT {', '.join(cells)} FROM {rows})"


def _insert(rows: str, columns: dict[str, str], present: list[str]) -> str:
    cells = (f'"{n}" AS "given {n}", TRY_CAST("{n}" AS {columns[n]}) AS "{n}"' for n in present)
    checked = (f'{_checked(name, columns[name])} AS "{name}"' for name in present)
    return f"INSERT INTO raw BY NAME SELECT {', '.join(checked)} FROM (SELECT {', '.join(cells)} FROM {rows})"


def _checked(name: str, kind: str) -> str:
    """The converted cell, or an error that names its column."""
    cell, given = f'"{name}"', f'"given {name}"'
    if kind == TEXT:
        return cell
    sound = f"{cell} IS NOT NULL"
    if kind == TIME:
        sound = f"{cell} BETWEEN TIMESTAMP '{FIRST_YEAR}-01-01' AND TIMESTAMP '{LAST_YEAR}-12-31'"
    start, end = literal(f"its column {name!r} has '"), literal(f"', which is not {KINDS[kind]}.")
    complaint = f"error({start} || left({given}::VARCHAR, 40) || {end})"
    return f"CASE WHEN {sound} OR {given} IS NULL THEN {cell} ELSE {complaint} END"
