"""Tell a store that is away for now from one that can never work as it is, and give the remedy."""

import re
import sqlite3
from contextlib import closing

from unseen.tracking.store import LOCAL_URI, scheme, sqlite_file, without_passwords

LONGEST_CAUSE = 200
ADDRESSES = (
    "Set MLFLOW_TRACKING_URI to a server (https://HOST) or a database (sqlite:///FILE), "
    f"or unset it to use {LOCAL_URI}."
)
RENAME = "Name another in the key `experiment`, or in MLFLOW_EXPERIMENT_NAME."
REBUILD = "Move the file aside, and the next run rebuilds it."
# MLflow gives most failures one class and one code, so they are known by their words. The first match counts.
LASTING = (
    (r"filesystem tracking backend", "it names a folder, and MLflow has retired its file store", ADDRESSES),
    (r"unsupported URI|Invalid database engine", "MLflow knows no such kind of address", ADDRESSES),
    (r"Could not parse|Invalid url|Failed to parse|No host supplied", "the address is malformed", ADDRESSES),
    (r"Can't load plugin", "SQLAlchemy knows no such driver", ADDRESSES),
    (
        r"out-of-date database schema|Can't locate revision",
        "its schema is of another version of MLflow",
        "Back it up and run `mlflow db upgrade {store}`; if a newer MLflow wrote it, upgrade MLflow.",
    ),
    (
        r"UNAUTHENTICATED|error code 401|authentication failed|Access denied for|no password supplied",
        "it refuses the credentials",
        "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, MLFLOW_TRACKING_TOKEN, "
        "or those in its address.",
    ),
    (
        r"Databricks.*(credential|configur)|cannot configure default credentials",
        "there are no credentials for Databricks",
        "Set DATABRICKS_HOST and DATABRICKS_TOKEN.",
    ),
    (
        r"Invalid Host header",
        "the server does not answer to this host name",
        "Its administrator can add the name to `mlflow server --allowed-hosts`.",
    ),
    (
        r"PERMISSION_DENIED|error code 403",
        "it denies access",
        f"Check the credentials, and ask for the right to edit the experiment. Or: {RENAME}",
    ),
    (
        r"CERTIFICATE_VERIFY_FAILED",
        "its certificate is not trusted",
        "Give the certificate of its authority in MLFLOW_TRACKING_SERVER_CERT_PATH.",
    ),
    (r"WRONG_VERSION_NUMBER|record layer failure", "it does not speak https", "Check the address."),
    (
        r"ENDPOINT_NOT_FOUND|error code 40[45]|not in a valid JSON format",
        "what answers there is not MLflow's API",
        "Check the address and its path, and whether a login page stands before it.",
    ),
    (r'database "[^"]*" does not exist|Unknown database', "there is no such database", "Create it."),
    (r"file is not a database|disk image is malformed|no such table", "its file is damaged", REBUILD),
    (
        r"readonly database|unable to open database file|Permission denied|Read-only file system"
        r"|Not a directory|File exists",
        None,
        "Check the path, and that you may write there.",
    ),
    (r"No space left|disk is full|quota exceeded", None, "Free some space."),
    (r"INVALID_PARAMETER_VALUE", None, "Ask its administrator about this limit, or use another store."),
)


class UnusableStoreError(Exception):
    """Trying again will not help."""

    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault)
        self.remedy = remedy


def check_destination(uri: str, experiment: str) -> None:
    """Refuse what is plain without MLflow, before any wait for it."""
    if uri.startswith("databricks") and not experiment.startswith("/"):
        raise UnusableStoreError(
            f"Databricks names an experiment by a path, and {experiment!r} is none",
            "Give one such as /Users/NAME/study in the key `experiment`, or in MLFLOW_EXPERIMENT_NAME.",
        )
    if scheme(uri) in ("http", "https") and not re.match(r"https?://[^/:]", without_passwords(uri)):
        raise UnusableStoreError("the address names no host", ADDRESSES)  # MLflow would call the host `api`
    if uri.startswith("sqlite") and str(sqlite_file(uri) or ":memory:") == ":memory:":
        raise UnusableStoreError("the address names no file", ADDRESSES)
    if (path := sqlite_file(uri)) and path.exists():
        with closing(sqlite3.connect(path)) as store:
            store.execute("SELECT count(*) FROM sqlite_master")


def warning(error: Exception, uri: str) -> str:
    """One line for the user, with no password in it."""
    store = without_passwords(uri)
    if lasting := _lasting(error, store):
        return (
            f"Warning: the MLflow store {store} cannot take the runs: {lasting}. {lasting.remedy} "
            "The results are complete, and their runs are kept until then."
        )
    return (
        f"Warning: the MLflow store {store} did not take all runs ({cause(error)}). "
        "The results are complete, and the next run sends what is missing."
    )


def _lasting(error: Exception, store: str) -> UnusableStoreError | None:
    if isinstance(error, UnusableStoreError):
        return error
    if isinstance(error, ModuleNotFoundError):
        module = (error.name or "").partition(".")[0]
        package = {"psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}.get(module, module)
        remedy = f"Install it with `pip install {package}`." if package else "Install it."
        return UnusableStoreError(f"it needs a driver that is missing ({cause(error)})", remedy)
    words = f"{getattr(error, 'error_code', '')} {error}"
    for pattern, fault, remedy in LASTING:
        if re.search(pattern, words, re.IGNORECASE):
            return UnusableStoreError(fault or cause(error), remedy.format(store=store))
    return None


def cause(error: Exception) -> str:
    """The error's own words, cut to fit in a line."""
    return without_passwords(" ".join(str(error).split()))[:LONGEST_CAUSE].rstrip(".")
