"""One raw file as a typed DuckDB view, whatever its format and the case of its header."""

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
from unseen.sources.mimic.database import file_literal, literal

CHUNK = 1 << 20
BUFFER_CHUNKS = 8
LONGEST_HEADER = 1 << 16
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error, cast(type[Exception], isal_zlib.error))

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
        raise InputError(f"{path} cannot be read: {cause[:400]} Mend it, or copy it again.") from None


def header(database: duckdb.DuckDBPyConnection, path: Path, needed: dict[str, str]) -> list[str]:
    """The file's column names in lower case, which must include the ``needed`` ones."""
    with explained(path):
        if is_parquet(path):
            names = database.sql(f"FROM {_parquet(path)}").columns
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


@contextmanager
def raw_view(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    needed: dict[str, str],
    progress: Progress = lambda _: None,
    where: str = "true",
) -> Iterator[None]:
    """Within the block, the view ``raw`` has the ``needed`` columns and types, and may be read once.

    The condition ``where`` drops rows before their text is converted, which is most of the cost.
    """
    names = header(database, path, needed)
    [(threads,)] = database.sql("SELECT current_setting('threads')").fetchall()
    with explained(path), _unzipped(path, progress, threads) as source:
        if is_parquet(path):
            relation = _parquet(path)
            kinds = [str(kind) for kind in database.sql(f"FROM {relation}").types]
        else:
            # The dialect is stated, because CHARTEVENTS has no quotes where a sniffer would look. Only the
            # item id is parsed for every row; the rest is converted for the few rows that are kept.
            kinds = ["BIGINT" if name == "itemid" else "VARCHAR" for name in names]
            columns = ", ".join(f"c{i}: '{kind}'" for i, kind in enumerate(kinds))
            relation = (
                f"read_csv({source}, auto_detect = false, header = true, delim = ',', quote = '\"', "
                f"escape = '\"', compression = 'none', hive_partitioning = false, columns = {{{columns}}}, "
                f"buffer_size = {BUFFER_CHUNKS * CHUNK})"
            )
        aliases = ", ".join(name if name in needed else f"unused_{i}" for i, name in enumerate(names))
        blank_is_null = {
            name: f"nullif({name}, '')"
            if is_parquet(path) and kinds[names.index(name)] == "VARCHAR"
            else name
            for name in needed
        }
        typed = ", ".join(f"{blank_is_null[name]}::{kind} AS {name}" for name, kind in needed.items())
        rows = f"FROM {relation} AS file({aliases}) WHERE {where}"
        database.execute(f"CREATE OR REPLACE VIEW raw AS SELECT {typed} FROM ({rows})")
        yield


def _parquet(path: Path) -> str:
    return f"read_parquet({file_literal(path)}, hive_partitioning = false)"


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
