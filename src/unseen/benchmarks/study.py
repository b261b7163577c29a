"""Wall time of the default study, of a run with nothing to do, and of tracking when the server is down."""

import socket
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from unseen.benchmarks.workspace import Workspace
from unseen.storage import write_csv

BATCHES = ["default"]
WARNING = "Warning: the MLflow store"


def run_batch(batch: str) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        study = Workspace(Path(folder), {"study": batch})
        return pd.DataFrame([timed("whole study", study), timed("nothing to do", study), *outages(study)])


def outages(study: Workspace) -> list[dict[str, object]]:
    """Run a finished study against a loopback port that refuses, and then one that never answers.

    Only `track` is due, and no other job talks to MLflow. So the time beyond that of a run with nothing to
    do is the most that an outage can delay a study.
    """
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        remote = study.with_environment(MLFLOW_TRACKING_URI=f"http://127.0.0.1:{server.getsockname()[1]}")
        refused = timed("server refuses", remote)
        server.listen()
        return [refused, timed("server never answers", remote)]


def timed(case: str, study: Workspace) -> dict[str, object]:
    started = time.perf_counter()
    printed = study.run()
    return {"case": case, "seconds": time.perf_counter() - started, "warned": WARNING in printed}


def summarise(rows: pd.DataFrame, folder: Path) -> None:
    write_csv(rows.round(1), folder / "study.csv")
    print(rows.round(1).to_string(index=False))
