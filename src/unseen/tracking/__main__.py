"""Send a study's receipts to MLflow. A store that cannot be reached gives a warning, not a failure."""

import argparse
import logging
import os
import sys
import traceback
from pathlib import Path

from filelock import FileLock

from unseen.tracking.store import LOCAL_STORE, status, status_file, tracking_uri, without_passwords

# By default MLflow waits minutes for a server that is down, and a retried request can duplicate a run.
MLFLOW_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}
MLFLOW_DEFAULTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "8", "MLFLOW_LOGGING_LEVEL": "WARNING"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m unseen.tracking", description=__doc__)
    parser.add_argument("study", help="its name, as in results/STUDY")
    folder = Path("results", parser.parse_args().study)
    os.environ.update({**MLFLOW_DEFAULTS, **os.environ, **MLFLOW_SETTINGS})
    # Older releases of MLflow print each step of making a new store, whatever their logging level.
    if os.environ["MLFLOW_LOGGING_LEVEL"] == "WARNING":
        logging.disable(logging.INFO)
    from unseen.tracking.writer import send  # MLflow reads these variables when it is imported

    store = without_passwords(tracking_uri())
    complete = False
    try:
        with FileLock(LOCAL_STORE.with_name(".mlflow.lock")):
            print(f"Sent {send(folder, tracking_uri())} runs to {store}")
        complete = True
    except Exception as error:  # whatever the store's trouble, the study's results stand
        print(without_passwords(traceback.format_exc()))
        cause = without_passwords(" ".join(str(error).split()))[:200]
        print(
            f"Warning: the MLflow store {store} did not take all runs ({cause}). "
            "The results are complete, and the next run sends what is missing.",
            file=sys.stderr,
        )
    try:
        status_file(folder).write_text(status(complete=complete), "utf-8")
    except OSError as error:
        sys.exit(f"Error in track: cannot write {status_file(folder)}: {error.strerror}.")


if __name__ == "__main__":
    main()
