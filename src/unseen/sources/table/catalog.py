"""Where SAS keeps a data set's value labels. The planner asks too, so that new labels rerun the study."""

from pathlib import Path


def find_catalog(data: Path) -> Path | None:
    """Beside a .sas7bdat file: the catalog of the same name, or else the library's."""
    beside = (data.with_suffix(".sas7bcat"), data.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, beside), None) if data.suffix.lower() == ".sas7bdat" else None
