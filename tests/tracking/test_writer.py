"""The writer, against a real SQLite store."""

import os
import random
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name

from unseen.errors import InputError
from unseen.tracking.receipts import Receipt, outbox, pack
from unseen.tracking.store import LOCAL_STORE, is_up_to_date, status_file
from unseen.tracking.writer import safe_name, send

STUDY = Path("results/trial")
FIRST = Receipt(
    study="trial",
    stage="extract",
    job="extract",
    key="k",
    settings={"cohort": {"min_age": 18}, "long": "x" * 7000},
    code="c",
    inputs={"source/PATIENTS.csv": "1" * 64},
    outputs={"steps.parquet": "2" * 64},
    metrics={"stays": 85, 'lure/<script>a"; rm x/value': 1.5, "undefined": float("nan")},
    labels={"lure/=1+1/verdict": "weak"},
    versions={"python": "3"},
    started=1e9,
    seconds=2,
    cpu_seconds=1,
    peak_memory_mb=100,
    threads=1,
)
SECOND = replace(FIRST, job="em-0", inputs=FIRST.outputs, outputs={"em.safetensors": "3" * 64}, started=2e9)


def post(receipt: Receipt, *files: Path) -> None:
    outbox(STUDY).mkdir(parents=True, exist_ok=True)
    shutil.rmtree(outbox(STUDY) / receipt.id, ignore_errors=True)
    pack(receipt, files, outbox(STUDY) / receipt.id)


def start_writer(**environment: str) -> subprocess.Popen:
    command = [sys.executable, "-m", "unseen.tracking", "trial"]
    return subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A folder whose store was created and filled by two writers at once."""
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("attrition.csv").write_text("rule,removed\n")
        post(FIRST, Path("attrition.csv"))
        post(SECOND)
        writers = [start_writer(), start_writer()]
        assert [writer.communicate()[1] for writer in writers] == ["", ""]
    return folder


@pytest.fixture
def uri(filled, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(filled, tmp_path / "a copy"))
    return f"sqlite:///{LOCAL_STORE.absolute()}"


def runs(uri):
    client = MlflowClient(uri)
    return client.search_runs([client.get_experiment_by_name("trial").experiment_id], order_by=["start_time"])


def test_each_receipt_is_one_run_with_its_settings_figures_and_lineage(uri):
    first, second = runs(uri)
    assert (first.info.run_name, first.info.status) == ("extract", "FINISHED")
    assert first.data.params["cohort.min_age"] == "18"
    assert first.data.metrics["stays"] == 85
    assert first.data.metrics[safe_name('lure/<script>a"; rm x/value')] == 1.5
    assert first.data.tags["output.steps.parquet"] == second.data.tags["input.steps.parquet"] == "2" * 64
    assert second.data.tags["made_by.steps.parquet"] == first.info.run_id
    assert {file.path for file in MlflowClient(uri).list_artifacts(first.info.run_id)} == {
        "attrition.csv",
        "receipt.json",
    }
    assert send(STUDY, uri) == 0


@pytest.mark.parametrize("step", ["log_batch", "log_inputs", "log_artifacts", "set_terminated"])
def test_an_interrupted_writer_is_continued(uri, step, monkeypatch):
    post(replace(SECOND, job="em-1"))
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(MlflowClient, step, None)
        send(STUDY, uri)
    assert send(STUDY, uri) == 1
    assert sorted((run.info.run_name, run.info.status) for run in runs(uri)) == [
        (job, "FINISHED") for job in ("em-0", "em-1", "extract")
    ]


def test_a_repeated_job_updates_its_run(uri):
    post(replace(SECOND, outputs={"em.safetensors": "4" * 64}, started=3e9))
    assert send(STUDY, uri) == 1
    assert [run.data.tags.get("output.em.safetensors") for run in runs(uri)] == [None, "4" * 64]


def test_a_moved_folder_keeps_its_artifacts(uri):
    assert start_writer().communicate()[1] == ""
    assert all(run.info.artifact_uri.startswith(Path.cwd().as_uri()) for run in runs(uri))


def test_a_server_that_is_down_gives_a_warning_and_stays_due(uri):
    assert is_up_to_date(STUDY)
    with socket.socket() as closed:  # a port of our own, on which nothing listens
        closed.bind(("127.0.0.1", 0))
        writer = start_writer(MLFLOW_TRACKING_URI=f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        warning = writer.communicate()[1]
    assert writer.returncode == 0
    assert warning.startswith("Warning: the MLflow store http://127.0.0.1") and "secret" not in warning
    assert not is_up_to_date(STUDY)


def test_a_deleted_store_is_due(uri):
    LOCAL_STORE.unlink()
    assert not is_up_to_date(STUDY)


@pytest.mark.parametrize("content", [b"", b'{"store": "', b"\xff\xfe\x00\x9c", b"null"])
def test_a_damaged_status_file_is_due_and_a_damaged_receipt_is_named(content, uri):
    assert is_up_to_date(STUDY)
    status_file(STUDY).write_bytes(content)
    assert not is_up_to_date(STUDY)
    with pytest.raises(InputError, match="not a readable receipt"):
        Receipt.read(status_file(STUDY))


def test_any_name_becomes_one_that_mlflow_takes_and_none_merge():
    rng = random.Random(0)
    names = {"".join(rng.choices('ab./ <"=é\n_', k=rng.choice([1, 2, 4, 300]))) for _ in range(2000)}
    assert len({safe_name(name) for name in names}) == len(names)
    for name in names:
        _validate_metric_name(safe_name(name))
    assert safe_name("lure/Always IV/value") == "lure/Always IV/value"


def test_a_receipt_of_another_version_is_refused(tmp_path):
    FIRST.write(path := tmp_path / "receipt.json")
    assert Receipt.read(path).id == FIRST.id
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(InputError, match="another version"):
        Receipt.read(path)
