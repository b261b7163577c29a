"""Which store and experiment a study reports to, and whether they have it all. Does not import MLflow."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from unseen.errors import InputError
from unseen.tracking.receipts import hash_value, read_checked, write_checked

RESULTS = Path("results")
LOCAL_STORE = RESULTS / "mlflow.db"
LOCAL_URI = f"sqlite:///{LOCAL_STORE}"
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
"""The schemes that MLflow writes to itself, with no server between."""
DEFAULT_EXPERIMENT = "0"
"""MLflow makes it with the store and never deletes it, so its date tells one store from the next."""


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or LOCAL_URI


def scheme(uri: str) -> str:
    """Without a database's driver: `postgresql` for `postgresql+psycopg2://...`."""
    return re.split(r"[:+]", uri)[0]


def store_id(uri: str) -> str:
    """Names a store in the study's files, which must not hold its password."""
    return hash_value(without_passwords(uri))


def experiment_name(study_folder: Path, configured: str | None) -> str:
    """As in MLflow itself, a name that is set for the study wins over the variable."""
    return configured or os.environ.get("MLFLOW_EXPERIMENT_NAME") or study_folder.name


def without_passwords(text: str) -> str:
    """A password may hold a slash, and may come as a parameter. That of the store in use may hold a space."""
    if own := re.search(r"://[^/:]*:.*@", tracking_uri()):
        text = text.replace(own[0], "://")
    text = re.sub(r"(?<=://)(?:[^/\s:]*:\S*|[^/\s]*)@", "", text)
    return re.sub(r"(?i)((?:password|passwd|pwd|token)(?:=|%3D))[^&\s]*", r"\1...", text)


def sqlite_file(uri: str) -> Path | None:
    found = re.match(r"sqlite(?:\+\w+)?:///([^?]+)", uri)
    return Path(found[1]) if found else None


def status_file(study_folder: Path) -> Path:
    return study_folder / "tracking" / "status.json"


def write_status(study_folder: Path, experiment: str, *, complete: bool) -> None:
    """Note how an attempt to send to the present store ended."""
    write_checked(_status(experiment, complete=complete), status_file(study_folder))


def is_up_to_date(study_folder: Path, experiment: str | None = None) -> bool:
    """Whether the last attempt sent everything, to the store and the experiment that are in use now."""
    try:
        status = read_checked(status_file(study_folder))
    except (InputError, OSError):  # a damaged file only makes the next run send again
        return False
    return status == _status(experiment_name(study_folder, experiment), complete=True)


def _status(experiment: str, *, complete: bool) -> dict[str, object]:
    uri = tracking_uri()
    return {"store": store_id(uri), "created": _created(uri), "experiment": experiment, "complete": complete}


def _created(uri: str) -> list[int] | None:
    """When an SQLite store was made. That the file exists says little: `mlflow ui` makes an empty one."""
    if path := sqlite_file(uri):
        query = "SELECT creation_time FROM experiments WHERE experiment_id = ?"
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as store,
        ):
            return [date for (date,) in store.execute(query, [DEFAULT_EXPERIMENT])]
    return None
