"""One raw file as typed rows in DuckDB, whatever its format and the case of its header."""

import csv
import errno
import fcntl
import gzip
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

import duckdb
from isal import igzip, isal_zlib

from unseen.errors import InputError, suggest
from unseen.sources.sepsis.database import file_literal, literal, parquet
from unseen.sources.sepsis.release import TEXT, TIME

CHUNK = 1 << 20
BUFFER_CHUNKS = 8
LONGEST_HEADER = 1 << 16
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, cast(type[Exception], isal_zlib.error))
# MIMIC's shifted dates lie between about 1800 and 2215. A year of two digits is far outside.
FIRST_YEAR, LAST_YEAR = 1700, 2300
KINDS = {"BIGINT": "a whole number", "DOUBLE": "a number"}
KINDS[TIME] = f"a date between {FIRST_YEAR} and {LAST_YEAR}, written as in 2150-01-31 23:59:00"

Progress = Callable[[int], object]


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to read ``path`` into a message that names it."""
    try:
        yield
    except GZIP_ERRORS as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied.") from None
    except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as error:
        if os.strerror(errno.ENOSPC) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        # DuckDB goes on to quote the patient's whole row, and to advise ignoring errors.
        lines = re.split(r"\n(?:Possible|LINE|\s+file =)", str(error))[0].splitlines()
        cause = " ".join(line.strip() for line in lines if line and not line.startswith("Original Line"))
        cause = cause.removeprefix("Invalid Input Error: ")
        raise InputError(f"{path} cannot be read: {cause[:400]} Mend it, or copy it again.") from None


def header(database: duckdb.DuckDBPyConnection, path: Path, needed: dict[str, str]) -> list[str]:
    """The file's column names in lower case, which must include the ``needed`` ones."""
    with explained(path):
        if is_parquet(path):
            names = database.sql(f"FROM {parquet(path)}").columns
        else:
            with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
                line = file.readline(LONGEST_HEADER).decode("utf-8-sig", errors="replace")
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
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            file.readline(LONGEST_HEADER)
            return bool(file.read(LONGEST_HEADER).strip())


@contextmanager
def typed_rows(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    needed: dict[str, str],
    optional: dict[str, str] | None = None,
    progress: Progress = lambda _: None,
    where: str = "true",
) -> Iterator[str]:
    """A query for the file's rows with these columns and types, which may be run once within the block.

    The condition ``where`` drops rows before their text is converted, which is most of the cost.
    """
    names = header(database, path, needed)
    wanted = needed | (optional or {})
    aliases = [n if n in wanted and n not in names[:i] else f"unused_{i}" for i, n in enumerate(names)]
    [(threads,)] = database.sql("SELECT current_setting('threads')").fetchall()
    with explained(path), _unzipped(path, progress, threads) as source:
        if is_parquet(path):
            relation = parquet(path)
            found = dict(zip(aliases, map(str, database.sql(f"FROM {relation}").types), strict=True))
        else:
            # The dialect is stated, because CHARTEVENTS has no quotes where a sniffer would look. Only the
            # item id is parsed for every row; the rest is converted for the few rows that are kept.
            found = {name: wanted[name] if name == "itemid" else TEXT for name in aliases}
            columns = ", ".join(f"{literal(name)}: '{kind}'" for name, kind in found.items())
            relation = (
                f"read_csv({source}, auto_detect = false, header = true, delim = ',', quote = '\"', "
                f"escape = '\"', compression = 'none', hive_partitioning = false, columns = {{{columns}}}, "
                f"buffer_size = {BUFFER_CHUNKS * CHUNK})"
            )
        cells, checks = [], []
        for name, kind in wanted.items():
            given = f'"{name}"' if name in found else "NULL"
            if is_parquet(path) and found.get(name) == TEXT:
                given = f"nullif({given}, '')"
            cells.append(f'{given} AS "given {name}", TRY_CAST({given} AS {kind}) AS "{name}"')
            checks.append(f'{_checked(name, kind)} AS "{name}"')
        named = ", ".join(f'"{alias}"' for alias in aliases)
        rows = f"SELECT {', '.join(cells)} FROM (FROM {relation} AS file({named}) WHERE {where})"
        yield f"SELECT {', '.join(checks)} FROM ({rows})"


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


@contextmanager
def _unzipped(path: Path, progress: Progress, threads: int) -> Iterator[str]:
    """The SQL name of the file's plain content.

    A .gz reaches DuckDB through a pipe, because DuckDB's own reader ignores the checksum. DuckDB reads
    a pipe on one thread. Given a second, the unzipping runs ahead of it; otherwise the two take turns.
    """
    if not is_gzip(path):
        yield file_literal(path)
        progress(path.stat().st_size)
        return
    outlet, inlet = os.pipe()
    if sys.platform == "linux":
        with suppress(OSError):  # a bigger pipe is only faster
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, CHUNK)
    with ThreadPoolExecutor(1) as pool:
        pump = pool.submit(_pump, path, inlet, progress, 2 * BUFFER_CHUNKS if threads > 1 else 1)
        try:
            yield literal(f"/dev/fd/{outlet}")
        finally:
            os.close(outlet)  # stops a writer that is still at work
            pump.result()  # a broken archive is the cause of whatever DuckDB made of its last line


def _pump(path: Path, inlet: int, progress: Progress, chunks_ahead: int) -> None:
    with (
        suppress(BrokenPipeError),
        open(inlet, "wb") as pipe,
        path.open("rb") as file,
        ThreadPoolExecutor(1) as unzipper,
    ):
        # ISA-L is four times as fast as zlib.
        plain, done = igzip.IGzipFile(fileobj=file), 0  # type: ignore[no-untyped-call]
        chunks = deque(unzipper.submit(plain.read, CHUNK) for _ in range(chunks_ahead))
        while chunk := chunks.popleft().result():
            chunks.append(unzipper.submit(plain.read, CHUNK))
            pipe.write(chunk)
            progress((position := file.tell()) - done)
            done = position
