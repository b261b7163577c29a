"""Make a big MIMIC-format folder from a small one, by copying its patients under new ids."""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from tqdm import tqdm

from unseen.sources.sepsis.database import connect, literal
from unseen.sources.sepsis.reading import header, raw_view
from unseen.sources.sepsis.tables import COLUMNS, find_tables
from unseen.storage import atomic

ID_DIGITS = {"subject_id": 5, "hadm_id": 6, "icustay_id": 6}  # MIMIC-III's; wider ids are allowed for
MARK = b"\x01"
BLOCK = 1 << 26
COMPRESSION_LEVEL = 2


def enlarge(data: Path, folder: Path, copies: int) -> None:
    """Write the study's tables to ``folder`` as .csv.gz, with every column, and each row ``copies`` times.

    Copy c puts c in front of each id, so patient 10006 becomes 110006, 210006 and so on. A table that is
    already in ``folder`` is kept.
    """
    files = find_tables(data)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as scratch, connect(Path(scratch), 1, 2000) as database:
        with raw_view(database, files["ICUSTAYS"], COLUMNS["ICUSTAYS"]):
            [largest] = database.sql(
                f"SELECT {', '.join(f'max({n})' for n in ID_DIGITS)} FROM raw"
            ).fetchall()
        digits = {n: max(ID_DIGITS[n], len(str(top))) for n, top in zip(ID_DIGITS, largest, strict=True)}
        for table, path in files.items():
            if not (target := folder / f"{table}.csv.gz").exists():
                template = Path(scratch) / "template.csv"
                _write_template(database, table, path, digits, template)
                _write_copies(template, target, copies)


def _write_template(
    database: duckdb.DuckDBPyConnection, table: str, path: Path, digits: dict[str, int], template: Path
) -> None:
    """The table as CSV, with a mark where each copy's number goes."""
    names = [name for name in header(database, path, COLUMNS[table]) if name.isidentifier()]
    kinds = {name: "BIGINT" if name in digits else "VARCHAR" for name in names}
    columns = (
        (f"chr({ord(MARK)}) || printf('%0{digits[name]}d', {name})" if name in digits else f'"{name}"')
        + f' AS "{name.upper()}"'
        for name in names
    )
    with raw_view(database, path, kinds):
        database.execute(f"COPY (SELECT {', '.join(columns)} FROM raw) TO {literal(template)} (quote '\"')")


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
