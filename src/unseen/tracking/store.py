"""Which MLflow store a study reports to, and whether it has everything. Does not import MLflow."""

import json
import os
import re
from pathlib import Path

from unseen.tracking.receipts import hash_value

LOCAL_STORE = Path("results/mlflow.db")
LOCAL_URI = f"sqlite:///{LOCAL_STORE}"


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or LOCAL_URI


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def status_file(study_folder: Path) -> Path:
    return study_folder / "tracking" / "status.json"


def status(*, complete: bool) -> str:
    """The content of the status file after an attempt to send to the present store."""
    return json.dumps({"store": hash_value(without_passwords(tracking_uri())), "complete": complete})


def is_up_to_date(study_folder: Path, experiment: str | None = None) -> bool:
    """Whether the last attempt sent everything, to the store that is in use now."""
    path = status_file(study_folder)
    store_is_gone = tracking_uri() == LOCAL_URI and not LOCAL_STORE.exists()
    # Bytes are compared, so that a damaged file only makes the next run send again.
    return path.exists() and path.read_bytes() == status(complete=True).encode() and not store_is_gone
