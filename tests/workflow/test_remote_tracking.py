"""A real `mlflow server` on loopback, behind a relay that keeps every byte that it receives."""

import base64
import os
import re
import signal
import socket
import socketserver
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from itertools import takewhile
from urllib.parse import quote

import pandas as pd
import pytest
from mlflow import MlflowClient

from unseen.benchmarks.study import outages

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]


@pytest.fixture(scope="module")
def server_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server(server_folder):
    """The port of a running MLflow server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///server.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=server_folder, env=environment, start_new_session=True) as process:
        try:
            for _ in range(600):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None
                time.sleep(0.2)
            yield port
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Relay(socketserver.ThreadingTCPServer):
    """Until `serve_forever` is called, it accepts connections and never answers, like a server that hangs."""

    daemon_threads = True

    def __init__(self, target: int):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target, self.received = target, bytearray()

    def finish_request(self, request, client_address):
        with socket.create_connection(("127.0.0.1", self.target)) as server:
            threading.Thread(target=self.copy, args=(server, request, bytearray()), daemon=True).start()
            self.copy(request, server, self.received)

    @staticmethod
    def copy(source, target, record):
        with suppress(OSError):
            while chunk := source.recv(2**16):
                record.extend(chunk)
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)


class SlowRelay(Relay):
    """Like a server that takes a while over each run that a search finds, and answers when it has all."""

    def __init__(self, target: int, seconds_per_run: float):
        super().__init__(target)
        self.seconds_per_run, self.runs_found = seconds_per_run, 0

    def copy(self, source, target, record):
        if record is self.received:
            return super().copy(source, target, record)
        with suppress(OSError), source.makefile("rb") as answers:
            while head := b"".join(takewhile(bytes.strip, answers)):
                body = answers.read(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                found = body.count(b'"run_uuid"') * (b'"runs"' in body[:20])
                self.runs_found += found
                time.sleep(found * self.seconds_per_run)
                target.sendall(head + b"\r\n" + body)
            target.shutdown(socket.SHUT_WR)


def crowd(store, experiment: str, n_runs: int) -> None:
    """Other studies' jobs, written straight into the server's database."""
    ids = [(f"{number:032x}",) for number in range(n_runs)]
    with closing(sqlite3.connect(store)) as database, database:
        database.executemany(
            "INSERT INTO runs (run_uuid, experiment_id, name, user_id, status, lifecycle_stage, start_time, "
            f"artifact_uri) VALUES (?, {int(experiment)}, 'values', 'ada', 'FINISHED', 'active', 1, '')",
            ids,
        )
        database.executemany("INSERT INTO tags (key, value, run_uuid) VALUES ('unseen.receipt', ?1, ?1)", ids)
        database.executemany("INSERT INTO tags (key, value, run_uuid) VALUES ('study', 'other', ?)", ids)


def test_runs_arrive_once_each_at_a_slow_server_with_3000_others(study, server, server_folder):
    client = MlflowClient(f"http://127.0.0.1:{server}")
    crowd(server_folder / "server.db", experiment := client.create_experiment("crowded"), 3_000)
    with SlowRelay(server, seconds_per_run=0.02) as relay:  # 20 s for 1,000 runs, against a limit of 8
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        uri = f"http://127.0.0.1:{relay.server_address[1]}"
        remote = study.with_environment(MLFLOW_TRACKING_URI=uri, MLFLOW_EXPERIMENT_NAME="crowded")
        assert "Warning" not in remote.run()
        assert relay.runs_found == 0

        relay.seconds_per_run = 0.4  # now even the study's own runs are too many for one answer
        for name in ("sent.json", "status.json"):
            (study.results / "tracking" / name).unlink()
        assert "Warning" not in remote.with_environment(MLFLOW_HTTP_REQUEST_TIMEOUT="4").run()
        relay.shutdown()
    assert "sought by itself" in (study.folder / "logs" / "small" / "track.log").read_text()
    runs = client.search_runs([experiment], "tags.study = 'small'")
    jobs = [(run.info.run_name, run.info.status) for run in runs if "unseen.receipt" in run.data.tags]
    assert sorted(jobs) == study.tracked_runs() and len(runs) == len(jobs) + 1


def test_a_password_in_the_address_reaches_the_server_and_no_file(study, server, server_folder):
    password = "hunter2 s3cret@home"
    with Relay(server) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        uri = f"http://ada:hunter2 {quote('s3cret@home')}@127.0.0.1:{relay.server_address[1]}"
        printed = study.with_environment(MLFLOW_TRACKING_URI=uri, MLFLOW_EXPERIMENT_NAME="guarded").run()
        relay.shutdown()
    header = base64.b64encode(f"ada:{password}".encode())
    assert "Warning" not in printed and header in relay.received
    files = [path for folder in (study.folder, server_folder) for path in folder.rglob("*") if path.is_file()]
    assert {"track.log", "server.db", "report.html"} <= {path.name for path in files}
    secret = re.compile(b"hunter2|s3cret|" + re.escape(header))
    assert [path for path in files if secret.search(path.read_bytes())] == []
    assert not secret.search(printed.encode())


def test_a_server_that_refuses_or_hangs_only_gives_a_warning(study):
    impatient = study.with_environment(MLFLOW_HTTP_REQUEST_TIMEOUT="1")
    assert [row["warned"] for row in outages(impatient)] == [True, True]


def test_a_server_that_was_down_gets_every_run_and_no_patient(study, server):
    with Relay(server) as relay:
        uri = f"http://127.0.0.1:{relay.server_address[1]}"
        remote = study.with_environment(MLFLOW_TRACKING_URI=uri)
        assert "Warning: the MLflow store" in remote.run()
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        assert "Warning" not in remote.run()
        assert remote.due() == set()
        relay.shutdown()

    client = MlflowClient(f"http://127.0.0.1:{server}")
    runs = client.search_runs([client.get_experiment_by_name("small").experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    jobs = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted((run.info.run_name, run.info.status) for run in jobs) == study.tracked_runs()
    assert "report.html" in {file.path for file in client.list_artifacts(parent.info.run_id)}
    estimates = pd.read_csv(study.results / "estimates.csv").set_index(["estimator", "policy"])
    headline = estimates.loc[parent.data.tags["headline/estimator"], "Always IV"]
    assert parent.data.metrics["headline/Always IV/value"] == pytest.approx(headline["value"])
    assert parent.data.tags["headline/Always IV/verdict"] == headline["verdict"]
    assert "usual care/value" in parent.data.metrics and parent.data.params["n_folds"] == "2"

    received = bytes(relay.received)
    assert (study.results / "estimates.csv").read_bytes() in received
    assert (study.results / "report.html").read_bytes() in received
    assert b"PAR1" not in received and b'"data_offsets"' not in received  # Parquet, safetensors
    cohort = pd.read_parquet(study.results / "cohort.parquet")
    ids = {str(number) for column in ("subject_id", "icustay_id") for number in cohort[column]}
    text = re.sub(r"(?i)content-length: \d+|127\.0\.0\.1:\d+", "", received.decode("latin-1"))
    assert not ids & set(re.findall(r"(?<![\w.#])\d+(?![\w.])", text))
    assert not any(str(day) in text for day in cohort["onset"].dt.date)
