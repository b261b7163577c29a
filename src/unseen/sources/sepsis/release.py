"""What a database tells the study: its raw tables, its item lists and its scans.

Light: the workflow imports it to list its inputs.
"""

from dataclasses import dataclass, field
from pathlib import Path

from unseen.errors import InputError

FORMATS = (".parquet", ".csv", ".csv.gz")  # in order of preference
ID, TIME, NUMBER, TEXT = "BIGINT", "TIMESTAMP", "DOUBLE", "VARCHAR"
ALWAYS, NEVER = "true", "false"


@dataclass(frozen=True, eq=False)
class RawTable:
    name: str
    """Its path in the release, without a suffix."""
    script: Path | None
    """SQL over the table ``raw``, and the tables that earlier scripts filled. Each view that it creates adds
    its rows to the table of that name."""
    columns: dict[str, str]
    optional: dict[str, str] = field(default_factory=dict)
    """Columns that are null where the file lacks them."""
    key: tuple[str, ...] = ()
    """No two rows may agree in all of these. A key of one column may not be missing either."""
    only_readings: bool = False
    """Whether to drop the rows of items that are not listed as readings, before their text is converted."""
    keep: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """If given, a row is dropped in the same way unless one of these columns has one of its texts."""
    item_lists: tuple[Path, ...] = ()
    """For a dictionary: the lists of the items that it names."""
    needs_rows: str = ALWAYS
    """A condition over the common tables, under which the table may not be empty."""
    if_absent: str = ""
    """Makes the file optional, and says what is lost without it. Tables that say the same come together."""

    @property
    def stem(self) -> str:
        return Path(self.name).name.lower()


@dataclass(frozen=True)
class Demo:
    """An open sample of the database."""

    url: str
    suffix: str
    credit: str


@dataclass(frozen=True, eq=False)
class Release:
    title: str
    tables: tuple[RawTable, ...]
    stays: RawTable
    births: str
    """The table and columns that give a patient's age, for messages."""
    notes: tuple[str, ...]
    """Limits of the database that a reader of the report must know, and its credit."""
    follow_up: str
    """How far deaths after discharge are known."""
    demo: Demo
    id_digits: dict[str, int]
    """The ids that `enlarge` renews in each copy, with their usual widths."""
    no_history: str = ""
    """Why the chart cannot be rebuilt as it stood, if it cannot."""
    second_record: str = ""
    """The name of a second record of treatment, if the database has one."""

    @property
    def item_lists(self) -> tuple[Path, ...]:
        return tuple(path for table in self.tables for path in table.item_lists)

    def lies_in(self, data: Path) -> bool:
        return _file_of(self.stays, data) is not None

    def folder_of(self, file: Path) -> Path:
        """The release's folder, from one of its files."""
        return file.parents[len(Path(self.stays.name).parts) - 1]

    def find(self, data: Path) -> dict[RawTable, Path]:
        """The file of each table in the folder ``data``, whatever the case of its name."""
        data = Path(data)
        if not data.is_dir():
            raise InputError(
                f"{data} is not a folder. Set `data` to the folder that holds the {self.title} tables."
            )
        found = {table: path for table in self.tables if (path := _file_of(table, data))}
        for table in self.tables:
            fellows = [other.name for other in found if table.if_absent == other.if_absent != ""]
            if table not in found and (fellows or not table.if_absent):
                name, need = table.name, f", which {fellows[0]} needs" if fellows else ""
                raise InputError(
                    f"{data} lacks the table {name}{need}. "
                    f"Add {name}.csv.gz, {name}.csv or {name}.parquet to it."
                )
        return found

    def losses(self, files: dict[RawTable, Path]) -> list[str]:
        """What is lost for want of optional tables."""
        return list(dict.fromkeys(table.if_absent for table in self.tables if table not in files))


def _file_of(table: RawTable, folder: Path) -> Path | None:
    *modules, name = Path(table.name.lower()).parts
    for module in modules:
        folder = _children(folder).get(module, folder / module)
    files = _children(folder)
    paths = (files[name + suffix] for suffix in FORMATS if name + suffix in files)
    return next((path for path in paths if path.is_file()), None)


def _children(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in sorted(folder.iterdir())} if folder.is_dir() else {}
