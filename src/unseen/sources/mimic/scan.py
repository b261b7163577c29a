"""Read each raw table once, and keep the rows that any cohort could need, in common units.

The scan has no settings, so it is repeated only when a table or this code changes.
"""

import logging
import re
import shutil
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from tqdm import tqdm

from unseen.errors import InputError
from unseen.sources.mimic.database import SQL, connect, file_literal, literal
from unseen.sources.mimic.reading import Progress, header, is_gzip, raw_view
from unseen.sources.mimic.tables import COLUMNS, find_tables
from unseen.storage import PARTIAL_SUFFIX, write_json

ITEMS = Path(__file__).parent / "items.toml"
SCRIPTS = {
    "PATIENTS": "patients.sql",
    "ADMISSIONS": "admissions.sql",
    "ICUSTAYS": "icustays.sql",
    "MICROBIOLOGYEVENTS": "microbiologyevents.sql",
    "PRESCRIPTIONS": "prescriptions.sql",
    "OUTPUTEVENTS": "outputevents.sql",
    "INPUTEVENTS_MV": "inputevents_mv.sql",
    "INPUTEVENTS_CV": "inputevents_cv.sql",
    "LABEVENTS": "labevents.sql",
    "CHARTEVENTS": "chartevents.sql",
}
READINGS = ("OUTPUTEVENTS", "LABEVENTS", "CHARTEVENTS")
KEYS = {"PATIENTS": "subject_id", "ADMISSIONS": "hadm_id", "ICUSTAYS": "icustay_id"}

Counts = dict[str, int]

logger = logging.getLogger(__name__)


def scan(data: Path, folder: Path, *, threads: int = 1, memory_mb: int = 4000) -> None:
    """Write one Parquet file per table in ``data``, and scan.json, to ``folder``: all or none."""
    files, folder = find_tables(data), Path(folder)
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
        counts = _scan_tables(files, written, threads, memory_mb, bar.update)
        write_json({"source": str(files["ICUSTAYS"]), "rows": counts}, written / "scan.json")
        if folder.exists():
            shutil.rmtree(folder)
        written.rename(folder)


def _scan_tables(
    files: dict[str, Path], folder: Path, threads: int, memory_mb: int, progress: Progress
) -> dict[str, Counts]:
    """DuckDB parses a zipped table on one thread, so the largest is read beside the others."""
    largest = max(files, key=lambda table: files[table].stat().st_size)
    own_threads = min(2, threads - 1) if is_gzip(files[largest]) else 0  # a second one unzips ahead
    share = memory_mb // 2 if own_threads else memory_mb

    def read(database: duckdb.DuckDBPyConnection, tables: list[str]) -> dict[str, Counts]:
        return {table: _scan_table(database, table, files[table], folder, progress) for table in tables}

    with _prepared(folder.parent, threads - own_threads, share) as database:
        for table, path in files.items():
            header(database, path, COLUMNS[table])
        if not own_threads:
            return read(database, list(files))
        with _prepared(folder.parent, own_threads, share) as other, ThreadPoolExecutor(1) as pool:
            reading = pool.submit(read, other, [largest])
            try:
                counts = read(database, [table for table in files if table != largest]) | reading.result()
            finally:
                while not wait([reading], 0.05).done:  # an error or Ctrl-C need not wait for the table's end
                    other.interrupt()
    return {table: counts[table] for table in files}


@contextmanager
def _prepared(beside: Path, threads: int, memory_mb: int) -> Iterator[duckdb.DuckDBPyConnection]:
    with connect(beside, threads, memory_mb) as database:
        # DuckDB cannot tell a pipe's size, and would hold the raw table in memory in place of the item lists.
        database.execute("SET disabled_optimizers = 'join_order, build_side_probe_side'")
        _load_items(database)
        database.execute(_script("macros.sql"))
        yield database


def _script(name: str) -> str:
    return (SQL / "scan" / name).read_text(encoding="utf-8")


def _scan_table(
    database: duckdb.DuckDBPyConnection, table: str, path: Path, folder: Path, progress: Progress
) -> Counts:
    target = folder / f"{table.lower()}.parquet"
    *steps, rows = (part.query for part in database.extract_statements(_script(SCRIPTS[table])))
    where = "itemid::BIGINT IN (SELECT itemid FROM readings)" if table in READINGS else "true"
    with raw_view(database, path, COLUMNS[table], progress, where):
        for step in steps:
            database.execute(step)
        database.execute(
            f"COPY ({rows.rstrip().rstrip(';')}) TO {literal(target.absolute())} (FORMAT parquet)"
        )
    database.execute("DROP TABLE IF EXISTS inputs")

    kept = database.sql(f"FROM read_parquet({file_literal(target)}, hive_partitioning = false)")
    usable = "value" if "value" in kept.columns else "*"
    [(n_rows, n_usable)] = kept.aggregate(f"count(*), count({usable})").fetchall()
    if table in KEYS and kept.aggregate(f"count(DISTINCT {KEYS[table]})").fetchall() != [(n_rows,)]:
        raise InputError(f"{path} has a missing or repeated {KEYS[table]}. Keep one row for each.")
    if n_usable < n_rows:
        logger.warning(
            "%s: %d of %d wanted rows are set aside, for a value out of range, an unknown unit or no time.",
            *(path.name, n_rows - n_usable, n_rows),
        )
    return {"kept": n_usable, "set_aside": n_rows - n_usable}


def _load_items(database: duckdb.DuckDBPyConnection) -> None:
    """Make a small table of each list in items.toml."""
    items = tomllib.loads(ITEMS.read_text(encoding="utf-8"))

    def create(table: str, columns: str, rows: list[tuple[Any, ...]]) -> None:
        cells = (", ".join("NULL" if cell is None else literal(cell) for cell in row) for row in rows)
        database.execute(
            f"CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES ({'), ('.join(cells)})"
        )

    def per_item(name: str) -> list[tuple[int, dict[str, Any]]]:
        return [(item, entry) for entry in items[name] for item in entry["items"]]

    defaults = {"scale": 1, "shift": 0, "constant": None, "fraction_or_percent": False, "words_only": False}
    create(
        "readings",
        "itemid BIGINT PRIMARY KEY, variable VARCHAR, low DOUBLE, high DOUBLE, scale DOUBLE, shift DOUBLE, "
        "constant DOUBLE, fraction_or_percent BOOLEAN, words_only BOOLEAN",
        [
            (i, e["variable"], *e["range"], *(e.get(*pair) for pair in defaults.items()))
            for i, e in per_item("readings")
        ],
    )
    words = [(item, text, entry["number"]) for item, entry in per_item("words") for text in entry["texts"]]
    create("words", "itemid BIGINT, text VARCHAR, number DOUBLE", words)
    drugs = [(item, entry["drug"], entry["unit"]) for item, entry in per_item("drugs")]
    create("drugs", "itemid BIGINT PRIMARY KEY, drug VARCHAR, unit VARCHAR", drugs)
    create("fluids", "itemid BIGINT PRIMARY KEY", [(item,) for item, _ in per_item("fluids")])
    rates = [(entry["unit"], entry["factor"], entry["needs_weight"]) for entry in items["rate_units"]]
    create("rate_units", "unit VARCHAR, factor DOUBLE, needs_weight BOOLEAN", rates)
    create(
        "volume_units",
        "unit VARCHAR, factor DOUBLE",
        [(e["unit"], e["factor"]) for e in items["volume_units"]],
    )
    for name, texts in items["antibiotics"].items():
        database.execute(f"SET VARIABLE antibiotic_{name} = ?", ["|".join(map(re.escape, texts))])
