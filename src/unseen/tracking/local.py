"""The store in `results/`: making it, and keeping it usable in a folder that has moved."""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from mlflow import MlflowClient
from sqlalchemy import Engine, event

from unseen.tracking.ledger import Ledger, ledger_file
from unseen.tracking.manifest import MANIFEST_FILE
from unseen.tracking.receipts import outbox
from unseen.tracking.store import LOCAL_STORE, LOCAL_URI, RESULTS, status_file, store_id

ARTIFACTS = RESULTS / "mlartifacts"


def prepare_local_store() -> None:
    """The caller holds the writer's lock."""
    if not LOCAL_STORE.exists():
        _note_first_release_studies()
        event.listen(Engine, "connect", _without_waiting_for_the_disk)
        _create()
    _follow_folder()


def flush(store: Path = LOCAL_STORE) -> None:
    """Wait until the store has reached the disk. No transaction may be open."""
    with store.open("rb") as file:
        os.fsync(file.fileno())


def _without_waiting_for_the_disk(connection: sqlite3.Connection, _: object) -> None:
    """Making and filling a store takes hundreds of commits, which wait for seconds on a busy disk.

    A killed process still leaves it whole. A power cut may not, so this is only for the process that makes
    the store, while it holds nothing that cannot be rebuilt.
    """
    connection.execute("PRAGMA synchronous = OFF")


def _create() -> None:
    """Aside, as a half-made store is unusable."""
    draft = LOCAL_STORE.with_name(".mlflow-draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    MlflowClient(f"sqlite:///{draft / LOCAL_STORE.name}").search_experiments()
    for suffix in (
        "-journal",
        "-wal",
        "-shm",
    ):  # SQLite would play a deleted store's journal into the new one
        LOCAL_STORE.with_name(LOCAL_STORE.name + suffix).unlink(missing_ok=True)
    flush(draft / LOCAL_STORE.name)
    (draft / LOCAL_STORE.name).replace(LOCAL_STORE)
    shutil.rmtree(draft)


def _note_first_release_studies() -> None:
    """Those have no ledger to say that the deleted store had them."""
    local = store_id(LOCAL_URI)
    for folder in RESULTS.iterdir():
        if outbox(folder).is_dir() and not (
            ledger_file(folder).exists() or (folder / MANIFEST_FILE).exists()
        ):
            store = local
            with suppress(OSError, ValueError, LookupError, TypeError):
                store = json.loads(status_file(folder).read_bytes())["store"]
            if store == local:
                Ledger({local: folder.name}, {local: None}).write(folder)


def _follow_folder() -> None:
    """MLflow stores the full path of each run's artifacts."""
    with closing(sqlite3.connect(LOCAL_STORE)) as store, store:
        for number, old in store.execute(
            "SELECT experiment_id, artifact_location FROM experiments"
        ).fetchall():
            root, _, name = old.rpartition("/")
            new = f"{ARTIFACTS.absolute().as_uri()}/{name}"
            if old != new and root.endswith(f"/{ARTIFACTS}"):
                store.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, number)
                )
                store.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                    (old, new, number),
                )
