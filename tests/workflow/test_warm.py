"""A job that is forked from the warm process behaves like one that starts by itself."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from unseen.planning.warm_start import WARM_VARIABLE
from unseen.storage import write_json
from unseen.tracking.plans import plan_key

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its jobs"),
    pytest.mark.xdist_group("warm"),
]

SERVER = """
import os, runpy, sys, time, types
def run(job):
    job.output("rows.csv").write_text(os.environ["DEED"])
    if os.environ["DEED"] == "wait":
        time.sleep(60)
    assert os.environ["DEED"] != "fail", "as asked"
sys.modules["unseen.stages.probe"] = types.SimpleNamespace(run=run)
runpy.run_module("unseen.stages.warm", run_name="__main__")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its folder and its socket. Only this process knows the stage, so no job can succeed elsewhere."""
    folder, place = tmp_path_factory.mktemp("warm"), f"{tempfile.mkdtemp()}/socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(place)
        listener.listen()
        command = [sys.executable, "-c", SERVER, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stdin=subprocess.PIPE, cwd=folder):
            yield folder, place
    assert not Path(place).parent.exists()


def start(folder, place, deed):
    key = plan_key(content := {"settings": {}, "code": {}, "sources": {}})
    write_json(
        {"stage": "probe", "job": "probe", "fold": None, "key": key} | content, folder / f"probe.{key}.json"
    )
    command = f"-m unseen.stages --input probe.{key}.json --output {deed}/receipts/probe.json {deed}/rows.csv"
    command += " --log probe.log --memory 500 --threads 1"
    environment = os.environ | {WARM_VARIABLE: place, "DEED": deed}
    return subprocess.Popen(
        [sys.executable, *command.split()], cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    )


def test_a_job_has_the_commands_environment_message_and_status(server):
    with start(*server, "work") as command:
        assert command.wait() == 0
    assert (server[0] / "work" / "rows.csv").read_text() == "work"
    with start(*server, "fail") as command:
        assert command.communicate()[1].startswith("Error in probe: Unexpected AssertionError: as asked")
    assert command.returncode == 1


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_job_ends_with_its_command_and_cleans_up(server, ending, status):
    work = server[0] / "wait" / ".partial" / "probe"
    with start(*server, "wait") as command:
        while not (work / "out" / "rows.csv").exists() and command.poll() is None:
            time.sleep(0.01)
        command.send_signal(ending)
        command.communicate()  # until the job too has closed the stream
    assert command.returncode == status
    assert not work.exists() and not (server[0] / "wait" / "rows.csv").exists()


def test_without_the_warm_process_the_job_starts_by_itself(tmp_path):
    with start(tmp_path, str(tmp_path / "gone"), "work") as command:
        assert "No module named 'unseen.stages.probe'" in command.communicate()[1]
