"""Make a big database from a small one, by copying its patients under new ids."""

import math
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from isal import igzip
from tqdm import tqdm

from unseen.sources.sepsis.csv_blocks import ITEM
from unseen.sources.sepsis.database import connect, literal
from unseen.sources.sepsis.reading import header, load_raw
from unseen.sources.sepsis.release import ID, TEXT, RawTable, Release
from unseen.storage import atomic

MARK = b"\x01"
BLOCK = 1 << 26
COMPRESSION_LEVEL = 2  # ISA-L's: ten times as fast as gzip's usual level, and as quick to unzip


def enlarge(release: Release, data: Path, folder: Path, size: int | Mapping[str, int]) -> list[Path]:
    """Write the study's tables to ``folder`` as .csv.gz, with every column, and each row ``size`` times.

    ``size`` may give each table's least number of rows instead. Every table then has at least as many copies
    as the ICU stays, and its further copies are of patients who have no stay.

    Copy c puts c in front of each patient's, admission's and stay's id, so patient 10006 becomes 110006,
    210006 and so on. A table with none of these is written once. One that is already in ``folder`` is kept.
    """
    files = release.find(data)
    targets = {table: folder / f"{table.name}.csv.gz" for table in files}
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as scratch, connect(Path(scratch), 1, 2000) as database:
        usual = release.id_digits
        load_raw(database, files[release.stays], release.stays.columns)
        tops = ", ".join(f"max({name})" for name in usual)
        [(stays, *largest)] = database.sql(f"SELECT count(*), {tops} FROM raw").fetchall()
        least, wanted = (size, {}) if isinstance(size, int) else (size[release.stays.name] / stays, size)
        digits = {n: max(usual[n], len(str(top))) for n, top in zip(usual, largest, strict=True)}
        for table, path in files.items():
            if not targets[table].exists():
                template = Path(scratch) / "template.csv"
                rows = _write_template(database, table, path, digits, template)
                copies = max(least, wanted.get(table.name, 0) / rows) if rows else 1
                _write_copies(template, targets[table], math.ceil(copies))
    return list(targets.values())


def _write_template(
    database: duckdb.DuckDBPyConnection, table: RawTable, path: Path, digits: dict[str, int], template: Path
) -> int:
    """The table as CSV, with a mark where each copy's number goes. Returns the number of rows to copy."""
    names = [name for name in header(database, path, table.columns) if name.isidentifier()]
    kinds = {name: ID if name in (*digits, ITEM) else TEXT for name in names}
    columns = (
        (f"chr({ord(MARK)}) || printf('%0{digits[name]}d', {name})" if name in digits else f'"{name}"')
        + f' AS "{name}"'
        for name in names
    )
    load_raw(database, path, kinds)
    copy = f"COPY (SELECT {', '.join(columns)} FROM raw) TO {literal(template)} (quote '\"')"
    [(rows,)] = database.execute(copy).fetchall()
    return int(rows) if digits.keys() & kinds.keys() else 0


def _write_copies(template: Path, target: Path, copies: int) -> None:
    with (
        atomic(target) as scratch,
        igzip.open(scratch, "wb", compresslevel=COMPRESSION_LEVEL) as archive,  # type: ignore[no-untyped-call]
        template.open("rb") as rows,
    ):
        archive.write(rows.readline())
        start = rows.tell()
        for copy in tqdm(range(1, copies + 1), desc=target.name, unit="copy", delay=2, mininterval=2):
            rows.seek(start)
            while block := rows.read(BLOCK):
                archive.write(block.replace(MARK, b"%d" % copy))
