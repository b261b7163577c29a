"""The one writer: each receipt in a study's outbox becomes exactly one MLflow run."""

import json
import math
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param, Run, RunTag

from unseen.errors import InputError
from unseen.tracking.receipts import RECEIPT_FILE, Receipt, hash_value, outbox
from unseen.tracking.store import LOCAL_STORE, LOCAL_URI

ID_TAG = "unseen.receipt"
OUTPUTS_TAG = "unseen.outputs"
LONGEST_NAME, LONGEST_VALUE = 250, 5000
ARTIFACTS = LOCAL_STORE.with_name("mlartifacts")


def send(study_folder: Path, uri: str) -> int:
    """Send the receipts that the store lacks, and return their number. The caller holds the writer's lock.

    A run is found by its receipt's id and marked finished last, so an interrupted call is safe to repeat.
    """
    parcels = {folder: Receipt.read(folder / RECEIPT_FILE) for folder in outbox(study_folder).glob("*")}
    if uri == LOCAL_URI:
        _prepare_local_store()
    client = MlflowClient(uri)
    experiment = _experiment(client, study_folder.name, is_server=not uri.startswith("sqlite:"))
    runs = {run.data.tags.get(ID_TAG): run for run in _runs(client, experiment)}
    makers: dict[tuple[str, str], str] = {}
    sent = 0
    for folder, receipt in sorted(parcels.items(), key=lambda parcel: parcel[1].started):
        run = runs.get(receipt.id) or client.create_run(
            experiment, int(receipt.started * 1000), {ID_TAG: receipt.id}, run_name=receipt.job
        )
        is_current = run.data.tags.get(OUTPUTS_TAG) == hash_value(receipt.outputs)
        if not (is_current and run.info.status == "FINISHED"):
            upstream = {
                name: makers[name, sha] for name, sha in receipt.inputs.items() if (name, sha) in makers
            }
            _fill(client, run.info.run_id, receipt, folder, upstream)
            sent += 1
        makers |= dict.fromkeys(receipt.outputs.items(), run.info.run_id)
    return sent


def safe_name(name: str) -> str:
    """A name that MLflow accepts. One that had to change gets a suffix, so that two names never merge."""
    parts = [re.sub(r"[^\w .:-]", "_", part, flags=re.ASCII).strip(". ") or "_" for part in name.split("/")]
    cleaned = "/".join(parts).replace("..", "_")[: LONGEST_NAME - 10]
    return name if cleaned == name else f"{cleaned}-{hash_value(name)[:8]}"


def _fill(
    client: MlflowClient, run_id: str, receipt: Receipt, folder: Path, upstream: dict[str, str]
) -> None:
    ended = int((receipt.started + receipt.seconds) * 1000)
    usage = {name: getattr(receipt, name) for name in ("seconds", "cpu_seconds", "peak_memory_mb", "threads")}
    groups = {
        "input": receipt.inputs,
        "output": receipt.outputs,
        "made_by": upstream,
        "version": receipt.versions,
    }
    tags = {"stage": receipt.stage, "code": receipt.code, **receipt.labels, **dict(_flatten(groups))}
    client.log_batch(
        run_id,
        metrics=[
            Metric(safe_name(name), value, ended, 0)
            for name, value in (receipt.metrics | usage).items()
            if math.isfinite(value)
        ],
        params=[Param(safe_name(name), _cut(value)) for name, value in _flatten(receipt.settings)],
        tags=[RunTag(safe_name(name), _cut(value)) for name, value in tags.items()],
    )
    if receipt.inputs:
        datasets = [
            Dataset(name, sha[:32], "local", json.dumps({"uri": name}))
            for name, sha in receipt.inputs.items()
        ]
        client.log_inputs(run_id, [DatasetInput(dataset) for dataset in datasets])
    client.log_artifacts(run_id, str(folder))
    client.set_tag(run_id, OUTPUTS_TAG, hash_value(receipt.outputs))
    client.set_terminated(run_id, "FINISHED", ended)


def _flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield (
                f"{prefix}{name}",
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )


def _cut(value: str) -> str:
    return value if len(value) <= LONGEST_VALUE else f"{value[: LONGEST_VALUE - 40]}... (see {RECEIPT_FILE})"


def _experiment(client: MlflowClient, name: str, *, is_server: bool) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return client.create_experiment(name, None if is_server else (ARTIFACTS / name).absolute().as_uri())
    if experiment.lifecycle_stage == "deleted":
        raise InputError(f"The experiment {name!r} was deleted. Restore it, or give the study another name.")
    return str(experiment.experiment_id)


def _runs(client: MlflowClient, experiment: str) -> Iterator[Run]:
    page = client.search_runs([experiment])
    yield from page
    while page.token:
        page = client.search_runs([experiment], page_token=page.token)
        yield from page


def _prepare_local_store() -> None:
    """Create the store aside, as a half-made one is unusable; follow a folder that has moved."""
    if not LOCAL_STORE.exists():
        draft = LOCAL_STORE.with_name(".mlflow-draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        MlflowClient(f"sqlite:///{draft / LOCAL_STORE.name}").search_experiments()
        (draft / LOCAL_STORE.name).replace(LOCAL_STORE)
        shutil.rmtree(draft)
    with closing(sqlite3.connect(LOCAL_STORE)) as store, store:
        for number, name, old in store.execute(
            "SELECT experiment_id, name, artifact_location FROM experiments"
        ).fetchall():
            new = (ARTIFACTS / name).absolute().as_uri()
            if old != new and old.endswith(f"/{ARTIFACTS}/{new.rpartition('/')[2]}"):
                store.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (new, number)
                )
                store.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE experiment_id = ?",
                    (old, new, number),
                )
