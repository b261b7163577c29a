"""Read each raw table once, and fill the common tables with the rows that any cohort could need.

The scan has no settings, so it is repeated only when a table or this code changes.
"""

import shutil
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis import refusals
from unseen.sources.sepsis.common import CHECK_TABLES, COMMON_TABLES
from unseen.sources.sepsis.data_check import DataCheck
from unseen.sources.sepsis.database import SQL, connect, literal, nothing, open_tables
from unseen.sources.sepsis.items import load_items
from unseen.sources.sepsis.reading import Progress, is_gzip, typed_rows
from unseen.sources.sepsis.release import RawTable, Release
from unseen.sources.sepsis.tally import tally
from unseen.storage import PARTIAL_SUFFIX, write_json

FILLED = COMMON_TABLES | CHECK_TABLES


def scan(release: Release, data: Path, folder: Path, *, threads: int = 1, memory_mb: int = 4000) -> DataCheck:
    """Write the common tables and scan.json to ``folder``, all or none, and return what was read."""
    files, folder = release.find(data), Path(folder)
    if folder.exists() and any(folder.iterdir()) and not (folder / "scan.json").exists():
        raise InputError(f"{folder} holds files that no scan wrote. Choose another folder for the scan.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    size = sum(path.stat().st_size for path in files.values())
    with (
        TemporaryDirectory(prefix=f".{folder.name}.", suffix=PARTIAL_SUFFIX, dir=folder.parent) as scratch,
        tqdm(total=size, desc="Scanning", unit="B", unit_scale=True, delay=2, mininterval=2) as bar,
    ):
        written = Path(scratch) / "tables"
        written.mkdir()
        _scan_tables(release, files, written, threads, memory_mb, bar.update)
        with _prepared(release, written.parent, threads, memory_mb) as database:
            open_tables(database, written, FILLED)
            if release.joins:
                with _workspace(database):
                    _fill(database, release.joins, written, "joined")
                open_tables(database, written, FILLED)
            refusals.check_tables(database, release, files)
            check = tally(database, release.losses(files))
        for path in written.iterdir():
            if path.name.partition(".")[0] not in COMMON_TABLES:
                path.unlink()
        facts = {"source": str(files[release.stays]), "has_history": not release.no_history}
        write_json(facts, written / "scan.json")
        if folder.exists():
            shutil.rmtree(folder)
        written.rename(folder)
    return check


def _scan_tables(
    release: Release,
    files: dict[RawTable, Path],
    folder: Path,
    threads: int,
    memory_mb: int,
    progress: Progress,
) -> None:
    """DuckDB parses a zipped table on one thread, so the largest is read beside the others."""
    largest = max(files, key=lambda table: files[table].stat().st_size)
    own_threads = min(2, threads - 1) if is_gzip(files[largest]) else 0  # a second one unzips ahead
    waiting = [table for table in release.tables if not (own_threads and table is largest)]
    stopped = False

    def read(database: duckdb.DuckDBPyConnection, first: list[RawTable], end: int) -> None:
        """Whichever reader is free takes the next table from its own end of the queue."""
        while not stopped:
            try:
                table = first.pop() if first else waiting.pop(end)
            except IndexError:
                return
            _scan_table(database, table, files.get(table), folder, progress)

    with ExitStack() as stack:
        shares = [count for count in (threads - own_threads, own_threads) if count]
        databases = [
            stack.enter_context(_prepared(release, folder.parent, count, memory_mb // len(shares)))
            for count in shares
        ]
        refusals.check_files(databases[0], files)
        pool = stack.enter_context(ThreadPoolExecutor(len(databases)))
        readers = list(map(lambda *job: pool.submit(read, *job), databases, ([], [largest]), (0, -1)))
        try:
            for reader in wait(readers, return_when=FIRST_EXCEPTION).done:
                reader.result()
        finally:
            stopped = True
            while wait(readers, 0.05).not_done:  # an error or Ctrl-C need not wait for a table's end
                for database in databases:
                    database.interrupt()


@contextmanager
def _prepared(
    release: Release, beside: Path, threads: int, memory_mb: int
) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect(beside, threads, memory_mb) as database:
        # DuckDB cannot tell a pipe's size, and would hold the raw table in memory in place of the item lists.
        database.execute("SET disabled_optimizers = 'join_order, build_side_probe_side'")
        load_items(database, release)
        database.execute((SQL / "macros.sql").read_text(encoding="utf-8"))
        yield database


@contextmanager
def _workspace(database: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """What is created in the block lies in a schema of its own, and is gone after it."""
    database.execute("CREATE SCHEMA work; SET search_path = 'work,main'")
    yield
    database.execute("SET search_path = 'main'; DROP SCHEMA work CASCADE")


def _scan_table(
    database: duckdb.DuckDBPyConnection, table: RawTable, path: Path | None, folder: Path, progress: Progress
) -> None:
    """An optional table that is absent is read as an empty one."""
    with _workspace(database):
        if path is None:
            database.execute(f"CREATE TABLE raw AS FROM {nothing(table.columns | table.optional)}")
        else:
            with typed_rows(database, path, table.columns, table.optional, progress, table.where) as rows:
                database.execute(f"CREATE TABLE raw AS {rows}")
            refusals.check_key(database, table, path)
            if dates := refusals.first_dates(table, path):
                database.execute(f"CREATE VIEW first_dates AS {dates}")
        _fill(database, table.script, folder, table.stem)


def _fill(database: duckdb.DuckDBPyConnection, script: Path, folder: Path, part: str) -> None:
    """Run a script. Each view whose name does not start with _ becomes a part of the table of that name."""
    database.execute(script.read_text(encoding="utf-8"))
    views = "SELECT view_name FROM duckdb_views() WHERE schema_name = 'work' AND view_name[1] <> '_'"
    for (view,) in database.sql(views).fetchall():
        given = database.sql(f"FROM {view}").columns
        columns = [
            f"{n if n in given else 'NULL'}::{kind} AS {n}" for n, kind in FILLED.get(view, {}).items()
        ]
        target = literal((folder / f"{view}.{part}.parquet").absolute())
        database.execute(
            f"COPY (SELECT {', '.join(columns) or '*'} FROM {view}) TO {target} (FORMAT parquet)"
        )
