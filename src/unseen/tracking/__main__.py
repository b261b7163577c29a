"""Send a study's runs to MLflow. A store that does not take them gives a warning, not a failure."""

import argparse
import gc
import io
import logging
import os
import sys
import traceback
from pathlib import Path
from typing import TextIO

from filelock import FileLock

from unseen.errors import InputError
from unseen.tracking.history import record
from unseen.tracking.ledger import Ledger, ledger_file
from unseen.tracking.manifest import Manifest
from unseen.tracking.store import (
    DATABASES,
    LOCAL_URI,
    RESULTS,
    experiment_name,
    scheme,
    status_file,
    store_id,
    tracking_uri,
    without_passwords,
    write_status,
)
from unseen.tracking.troubles import check_destination, warning

LOCK = RESULTS / ".mlflow.lock"
# By default MLflow waits minutes for a server that is down, and a retried request can duplicate a run.
MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it would fetch each whole run again, for its name
}
MLFLOW_DEFAULTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "8", "PGCONNECT_TIMEOUT": "8"}
UNNEEDED = ("pandas", "polars", "pyarrow", "scipy")
"""MLflow imports these if it can, in half of its time to start. Its own slim edition has none of them."""


class _WithoutPasswords(io.TextIOBase):
    """Stands before the log and the terminal, since MLflow and its libraries print the store's address."""

    encoding = "utf-8"

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(without_passwords(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def set_up_mlflow(uri: str) -> None:
    """MLflow reads its settings when it is imported."""
    os.environ.update({**MLFLOW_DEFAULTS, **os.environ, **MLFLOW_SETTINGS})
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    # Older releases of MLflow print each step of making a new store, whatever their logging level.
    logging.disable(logging.INFO)
    if uri == LOCAL_URI:  # another store's plugin may need them
        sys.modules.update(dict.fromkeys(set(UNNEEDED) - set(sys.modules)))  # type: ignore[arg-type]
    gc.disable()  # the import leaves no garbage, and looking for some takes a fifth of its time
    if scheme(uri) in DATABASES:
        import mlflow.store.db.utils
        import mlflow.store.tracking.sqlalchemy_store

        mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # or it tries a database that is down for 100 s
    import unseen.tracking.writer  # noqa: F401

    gc.freeze()
    gc.enable()


def send(folder: Path, experiment: str, uri: str) -> None:
    """Send the study, and then any other that was lost with an earlier store at this address."""
    check_destination(uri, experiment)
    set_up_mlflow(uri)
    from unseen.tracking.writer import Writer

    with FileLock(LOCK):
        writer = Writer(uri)
        delivery = writer.send(folder, experiment)
        print(f"Sent {delivery.sent} runs to the experiment {experiment!r} of {uri}")
        if delivery.deleted:
            print(
                f"{delivery.deleted} runs were deleted there, and stay so. "
                f"To send again those that are gone for good, delete {ledger_file(folder)}."
            )
        for other, name in writer.lost_studies().items():
            try:
                print(f"Sent {writer.send(other, name).sent} runs of {other} to the experiment {name!r}")
            except Exception as error:  # this study is not due for another's trouble
                print(f"{warning(error, uri)} This concerns {other}.", file=sys.stderr)


def choose_experiment(folder: Path, uri: str) -> str:
    try:
        manifest = Manifest.read(folder)
    except InputError as error:
        print(f"Warning: {error}", file=sys.stderr)
        return experiment_name(folder, Ledger.read(folder).experiments.get(store_id(uri)))
    return experiment_name(folder, manifest.experiment if manifest else None)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m unseen.tracking", description=__doc__)
    parser.add_argument("study", help="its name, as in results/STUDY")
    folder, uri = RESULTS / parser.parse_args().study, tracking_uri()
    if not status_file(folder).parent.is_dir():
        sys.exit(
            f"Error in track: no job has finished in {folder.absolute()}. Check the name and the folder."
        )
    experiment = choose_experiment(folder, uri)
    complete = False
    try:
        record(folder)
        send(folder, experiment, uri)
        complete = True
    except Exception as error:  # whatever the store's trouble, the study's results stand
        print(traceback.format_exc())
        print(warning(error, uri), file=sys.stderr)
    try:
        write_status(folder, experiment, complete=complete)
    except OSError as error:
        sys.exit(f"Error in track: cannot write {status_file(folder)}: {error.strerror}.")


if __name__ == "__main__":
    sys.stdout, sys.stderr = _WithoutPasswords(sys.stdout), _WithoutPasswords(sys.stderr)
    main()
    sys.stdout.flush()
    os._exit(0)  # all is written, and unloading MLflow would take a tenth of the job's time
