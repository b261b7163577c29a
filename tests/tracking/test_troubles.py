"""A store that is away is tried again, and one that can never work says what to do."""

import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from unseen.tracking.store import is_up_to_date, without_passwords
from unseen.tracking.troubles import check_destination, warning
from unseen.tracking.writer import Writer

from .made_up import MadeUpStudy

TRIAL = MadeUpStudy()
LATER = "the next run sends what is missing"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.delenv("MLFLOW_ALLOW_FILE_STORE", raising=False)
    TRIAL.run(1, main=0.9)


@pytest.fixture
def closed_port():
    """A port of our own, on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield closed.getsockname()[1]


def warning_for(uri: str) -> str:
    with pytest.raises(Exception) as caught:
        check_destination(uri, "trial")
        Writer(uri).send(TRIAL.folder, "trial")
    return warning(caught.value, uri)


def test_a_server_that_is_down_gives_a_warning_and_stays_due(closed_port, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{closed_port}")
    writer = TRIAL.start_writer()
    log, printed = writer.communicate()
    assert writer.returncode == 0
    assert printed.startswith("Warning: the MLflow store http://127.0.0.1") and LATER in printed
    assert "secret" not in log + printed
    assert not is_up_to_date(TRIAL.folder)


@pytest.mark.parametrize(
    ("uri", "remedy"),
    [
        ("htp://127.0.0.1:{port}", "Set MLFLOW_TRACKING_URI"),
        ("sqlite://", "Set MLFLOW_TRACKING_URI"),
        ("sqlite+nothing:///x.db", "Set MLFLOW_TRACKING_URI"),
        ("./mlruns", "retired its file store"),
        ("postgresql+pg8000://me:se/cret@127.0.0.1:{port}/runs", "pip install pg8000"),
        ("sqlite:///damaged.db", "Move the file aside"),
        ("sqlite:///damaged.db/x.db", "Check the path"),
    ],
)
def test_an_address_that_can_never_work_gives_the_remedy(uri, remedy, closed_port):
    Path("damaged.db").write_text("not a database" * 100)
    text = warning_for(uri.format(port=closed_port))
    assert remedy in text and LATER not in text and "cret" not in text


@pytest.mark.parametrize("uri", ["http://", "https://:5000", "http:/", "http://me:secret@"])
def test_an_address_with_no_host_is_refused_before_any_request(uri):
    with pytest.raises(Exception, match="names no host"):
        check_destination(uri, "trial")


def test_databricks_needs_a_path():
    with pytest.raises(Exception, match="by a path") as caught:
        check_destination("databricks", "trial")
    assert "/Users/" in warning(caught.value, "databricks")
    check_destination("databricks", "/Users/ada/trial")


@pytest.mark.parametrize(
    ("status", "body", "remedy"),
    [
        (401, "You are not authenticated.", "MLFLOW_TRACKING_PASSWORD"),
        (403, "Permission denied", "the right to edit"),
        (403, '{"error_code": "PERMISSION_DENIED", "message": "No."}', "the right to edit"),
        (404, "<h1>Not Found</h1>", "Check the address"),
        (200, "<h1>Sign in</h1>", "login page"),
        (400, '{"error_code": "INVALID_PARAMETER_VALUE", "message": "No."}', "`experiment`"),
        (429, "Slow down", LATER),
        (503, "Back soon", LATER),
    ],
)
def test_a_servers_answer_decides_between_a_remedy_and_another_try(status, body, remedy):
    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        text = warning_for(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    assert remedy in text and (LATER in text) == (remedy == LATER)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:p@ss@host/x failed", "at https://host/x failed"),
        ("https://token@host/repo.git", "https://host/repo.git"),
        ("mysql://me:a/b@host/db", "mysql://host/db"),
        ("postgresql://host/db?password=a&user=me", "postgresql://host/db?password=...&user=me"),
        ("sqlite:///results/a@b.db", "sqlite:///results/a@b.db"),
    ],
)
def test_no_password_is_shown(text, shown):
    assert without_passwords(text) == shown


def test_a_study_that_is_not_there_is_an_error():
    done = subprocess.run(
        [sys.executable, "-m", "unseen.tracking", "tiral"], capture_output=True, check=False
    )
    assert done.returncode == 1 and b"results/tiral" in done.stderr
