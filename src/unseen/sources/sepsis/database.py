"""A DuckDB connection that keeps to the threads and memory it was given."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from unseen.errors import InputError

SQL = Path(__file__).parent / "sql"
DUCKDB_SHARE = 0.6  # of the memory; Python, the result frames and DuckDB's own overhead need the rest


@contextmanager
def connect(beside: Path, threads: int, memory_mb: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """An in-memory database that spills to a hidden folder in ``beside``, where patient rows already are."""
    with TemporaryDirectory(prefix=".spill-", dir=beside) as spill:
        connection = duckdb.connect(
            config={
                "threads": threads,
                "memory_limit": f"{int(memory_mb * DUCKDB_SHARE)}MiB",
                "temp_directory": spill,
                "preserve_insertion_order": False,
                "autoinstall_known_extensions": False,
            }
        )
        try:
            # Parquet written by R marks MIMIC's times as UTC; the machine's own zone must not shift them.
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection
        except duckdb.OutOfMemoryException as error:
            raise InputError(
                f"DuckDB ran out of its {memory_mb} MB of memory, or of disk in {beside}. "
                f"Give the rule more mem_mb. {str(error).splitlines()[0]}"
            ) from None
        finally:
            connection.close()


@contextmanager
def workspace(database: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """What is created in the block lies in a schema of its own, and is gone after it."""
    database.execute("CREATE SCHEMA work; SET search_path = 'work,main'")
    yield
    database.execute("SET search_path = 'main'; DROP SCHEMA work CASCADE")


def literal(text: object) -> str:
    """``text`` as an SQL string, for the places that take no bound parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """An SQL string that names exactly this file to a reader, which would take ``*?[`` for a pattern."""
    return literal("".join(f"[{letter}]" if letter in "*?[" else letter for letter in str(path.absolute())))


def parquet(*paths: Path) -> str:
    """The rows of these files, as a relation."""
    return f"read_parquet([{', '.join(map(file_literal, paths))}], hive_partitioning = false)"


def nothing(columns: dict[str, str]) -> str:
    """An empty relation with these columns and types."""
    return (
        f"(SELECT {', '.join(f'NULL::{kind} AS {quoted(name)}' for name, kind in columns.items())} LIMIT 0)"
    )


def open_tables(database: duckdb.DuckDBPyConnection, folder: Path, tables: dict[str, dict[str, str]]) -> None:
    """A view over each TABLE's files TABLE.PART.parquet, and an empty one for the other ``tables``."""
    parts: dict[str, list[Path]] = {name: [] for name in tables}
    for path in sorted(folder.glob("*.parquet")):
        parts.setdefault(path.name.partition(".")[0], []).append(path)
    for name, paths in parts.items():
        rows = parquet(*paths) if paths else nothing(tables[name])
        database.execute(f"CREATE OR REPLACE VIEW {name} AS FROM {rows}")
