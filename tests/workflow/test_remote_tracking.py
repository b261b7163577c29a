"""A real `mlflow server` on loopback, behind a relay that keeps every byte that it receives."""

import os
import re
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pandas as pd
import pytest
from mlflow import MlflowClient

from unseen.benchmarks.study import outages

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]


@pytest.fixture
def server(tmp_path):
    """The port of a running MLflow server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", "sqlite:///server.db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True) as process:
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
