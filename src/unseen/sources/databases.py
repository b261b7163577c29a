"""The databases that the sepsis study can read, by the name of their source."""

from pathlib import Path

from unseen.errors import InputError
from unseen.sources.mimic3.release import MIMIC3
from unseen.sources.mimic4.release import MIMIC4

DATABASES = {"mimic3": MIMIC3, "mimic4": MIMIC4}
SEPSIS_SOURCES = {"simulated": MIMIC3, **DATABASES}
"""The simulated hospital writes its tables in MIMIC-III's format."""


def recognise(folder: Path) -> str | None:
    """The source whose tables lie in ``folder``, going by where its ICU stays are."""
    return next((name for name, release in DATABASES.items() if release.lies_in(folder)), None)


def source_of(folder: Path) -> str:
    if (source := recognise(folder)) is None:
        signs = " or ".join(f"{release.stays.name} ({release.title})" for release in DATABASES.values())
        raise InputError(
            f"{folder} holds no table {signs}. Name the release's own folder, or the file of your own table."
        )
    return source


def find_tables(source: str, folder: Path) -> list[Path]:
    """The files that a source reads. A folder of another database is named as such."""
    release = DATABASES[source]
    if not release.lies_in(folder) and (other := recognise(folder)):
        raise InputError(
            f"{folder} holds {DATABASES[other].title}'s tables, but the source is {source}. "
            f"Set source to {other}."
        )
    return list(release.find(folder).values())
