"""Make a big database from a small one, by copying its patients under new ids."""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from tqdm import tqdm

from unseen.sources.sepsis.csv_blocks import ITEM
from unseen.sources.sepsis.database import connect, literal
from unseen.sources.sepsis.reading import header, load_raw
from unseen.sources.sepsis.release import ID, TEXT, RawTable, Release
from unseen.storage import atomic

MARK = b"\x01"
BLOCK = 1 << 26
COMPRESSION_LEVEL = 2


def enlarge(release: Release, data: Path, folder: Path, copies: int) -> list[Path]:
    """Write the study's tables to ``folder`` as .csv.gz, with every column, and each row ``copies`` times.

    Copy c puts c in front of each patient's, admission's and stay's id, so patient 10006 becomes 110006,
    210006 and so on. A table with none of these is written once. One that is already in ``folder`` is kept.
    """
    files = release.find(data)
    targets = {table: folder / f"{table.name}.csv.gz" for table in files}
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as scratch, connect(Path(scratch), 1, 2000) as database:
        usual = release.id_digits
        load_raw(database, files[release.stays], release.stays.columns)
        [largest] = database.sql(f"SELECT {', '.join(f'max({n})' for n in usual)} FROM raw").fetchall()
        digits = {n: max(usual[n], len(str(top))) for n, top in zip(usual, largest, strict=True)}
        for table, path in files.items():
            if not targets[table].exists():
                template = Path(scratch) / "template.csv"
                has_ids = _write_template(database, table, path, digits, template)
                _write_copies(template, targets[table], copies if has_ids else 1)
    return list(targets.values())


def _write_template(
    database: duckdb.DuckDBPyConnection, table: RawTable, path: Path, digits: dict[str, int], template: Path
) -> bool:
    """The table as CSV, with a mark where each copy's number goes. Returns whether it has any."""
    names = [name for name in header(database, path, table.columns) if name.isidentifier()]
    kinds = {name: ID if name in (*digits, ITEM) else TEXT for name in names}
    columns = (
        (f"chr({ord(MARK)}) || printf('%0{digits[name]}d', {name})" if name in digits else f'"{name}"')
        + f' AS "{name}"'
        for name in names
    )
    load_raw(database, path, kinds)
    database.execute(f"COPY (SELECT {', '.join(columns)} FROM raw) TO {literal(template)} (quote '\"')")
    return bool(digits.keys() & kinds.keys())


def _write_copies(template: Path, target: Path, copies: int) -> None:
    with (
        atomic(target) as scratch,
        gzip.open(scratch, "wb", compresslevel=COMPRESSION_LEVEL) as archive,
        template.open("rb") as rows,
    ):
        archive.write(rows.readline())
        start = rows.tell()
        for copy in tqdm(range(1, copies + 1), desc=target.name, unit="copy", delay=2, mininterval=2):
            rows.seek(start)
            while block := rows.read(BLOCK):
                archive.write(block.replace(MARK, b"%d" % copy))
