"""Read each raw table once, and fill the common tables with the rows that any cohort could need.

The scan has no settings, so it is repeated only when a table or this code changes.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.sepsis import refusals
from unseen.sources.sepsis.common import CHECK_TABLES, COMMON_TABLES
from unseen.sources.sepsis.csv_blocks import ITEM, Keep, Progress
from unseen.sources.sepsis.data_check import DataCheck
from unseen.sources.sepsis.database import SQL, connect, literal, open_tables, workspace
from unseen.sources.sepsis.items import load_items
from unseen.sources.sepsis.reading import load_raw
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
        connect(Path(scratch), threads, memory_mb) as database,
    ):
        written = Path(scratch) / "tables"
        written.mkdir()
        refusals.check_files(database, files)
        load_items(database, release)
        database.execute((SQL / "macros.sql").read_text(encoding="utf-8"))
        for table in release.tables:
            _scan_table(database, table, files.get(table), written, bar.update)
            open_tables(database, written, {})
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


def _scan_table(
    database: duckdb.DuckDBPyConnection, table: RawTable, path: Path | None, folder: Path, progress: Progress
) -> None:
    """An optional table that is absent is read as an empty one."""
    keep: Keep = table.keep
    if table.only_readings:
        keep = {ITEM: [item for (item,) in database.sql("SELECT itemid FROM reading_items").fetchall()]}
    with workspace(database):
        load_raw(database, path, table.columns | table.optional, keep, progress)
        if path:
            refusals.check_key(database, table, path)
            if dates := refusals.first_dates(table, path):
                database.execute(f"CREATE VIEW first_dates AS {dates}")
        if table.script:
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
