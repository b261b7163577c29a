"""Damage to the raw tables that would else pass in silence, and change the study's numbers."""

from pathlib import Path

import duckdb

from unseen.errors import InputError
from unseen.sources.sepsis.database import literal
from unseen.sources.sepsis.dictionaries import check_dictionary
from unseen.sources.sepsis.reading import has_rows, header
from unseen.sources.sepsis.release import ALWAYS, TIME, RawTable, Release

YEAR_SECONDS = 31_557_600
OLDEST = 125
SLIP_YEARS = 10  # a newborn's row under a mistyped year is no reason to refuse a release; a lost century is
SHIFTED_AGES = (290, 320)  # MIMIC-III moves the births of those over 89 to 300 years before their first stay


def check_files(database: duckdb.DuckDBPyConnection, files: dict[RawTable, Path]) -> None:
    """What the first lines can show: a missing column, or no rows. The small dictionaries are read whole."""
    for table, path in files.items():
        header(database, path, table.columns)
        if table.needs_rows == ALWAYS:
            _require_rows(database, path)
        if table.item_lists:
            check_dictionary(database, table, path)


def check_key(database: duckdb.DuckDBPyConnection, table: RawTable, path: Path) -> None:
    """Over ``raw``. A key of one column is an id that other tables refer to, so it may not be missing."""
    if not table.key:
        return
    columns = ", ".join(table.key)
    known = " AND ".join(f"{name} IS NOT NULL" for name in table.key)
    named = " and ".join(name for name in table.key if name != "subject_id") or columns
    if len(table.key) == 1 and database.sql(f"FROM raw WHERE NOT ({known}) LIMIT 1").fetchall():
        raise InputError(f"{path} has a row with no {named}. Mend it, or copy the table again.")
    repeats = f"SELECT count(*) - 1 AS extra FROM raw WHERE {known} GROUP BY {columns} HAVING extra > 0"
    [(extra,)] = database.sql(f"SELECT sum(extra) FROM ({repeats})").fetchall()
    if extra:
        raise InputError(
            f"{path} has a repeated {named} in {extra:,} of its rows, which would count twice. "
            "Keep one row for each, or copy the table again."
        )


def first_dates(table: RawTable, path: Path) -> str | None:
    """A query over ``raw`` for each patient's earliest date in each column, for `check_tables`."""
    columns = table.columns | table.optional
    dates = [name for name, kind in columns.items() if kind == TIME]
    if not dates or "subject_id" not in columns:
        return None
    earliest = ", ".join(f"seconds(min({name}))" for name in dates)
    return (
        f"SELECT subject_id, {literal(path)} AS file, unnest({dates}) AS name, unnest(times) AS time FROM "
        f"(SELECT subject_id, [{earliest}] AS times FROM raw GROUP BY ALL)"
    )


def check_tables(database: duckdb.DuckDBPyConnection, release: Release, files: dict[RawTable, Path]) -> None:
    """What shows only when the tables are put together."""

    def count(rows: str) -> int:
        [(number,)] = database.sql(f"SELECT count(*) FROM {rows}").fetchall()
        return int(number)

    for table, path in files.items():
        if count(f"(SELECT 1) WHERE {table.needs_rows}"):
            _require_rows(database, path)
    stays, remedy = files[release.stays], "A spreadsheet may have rewritten the dates: copy the tables again."
    if backwards := count("stays WHERE outtime < intime"):
        raise InputError(f"{stays} has an outtime before its intime in {backwards:,} of its rows. {remedy}")
    age, (low, high) = f"(intime - born) / {YEAR_SECONDS}", SHIFTED_AGES
    # From -1, since a birth may be known only by its year.
    impossible = f"{age} NOT BETWEEN -1 AND {OLDEST} AND {age} NOT BETWEEN {low} AND {high}"
    if aged := count(f"stays JOIN patients USING (subject_id) WHERE {impossible}"):
        raise InputError(
            f"By {release.births}, patients are over {OLDEST} years old or unborn at the intime of {aged:,} "
            f"of the stays in {stays}. {remedy}"
        )
    unborn = database.sql(
        "SELECT file, name, count(*) FROM first_dates JOIN patients USING (subject_id) "
        f"WHERE time < born - {SLIP_YEARS * YEAR_SECONDS} GROUP BY ALL ORDER BY ALL"
    ).fetchall()
    if unborn:
        file, name, patients = unborn[0]
        raise InputError(
            f"{file} has dates in its column {name!r} from before the birth of {patients:,} of its "
            f"patients, going by {release.births}. {remedy}"
        )


def _require_rows(database: duckdb.DuckDBPyConnection, path: Path) -> None:
    if not has_rows(database, path):
        raise InputError(f"{path} has no rows, and the study needs them. Copy or download it again.")
