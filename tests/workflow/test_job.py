"""The runner of a single job, given a stage made for the test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from unseen.planning.resources import grows
from unseen.storage import write_json
from unseen.tracking.plans import plan_key
from unseen.tracking.receipts import Receipt, hash_file, outbox

LAUNCH = """
import runpy, sys, types
stage = sys.modules["unseen.stages.probe"] = types.ModuleType("probe")
exec(sys.argv.pop(1), vars(stage))
runpy.run_module("unseen.stages", run_name="__main__")
"""


@pytest.fixture
def run_stage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("as planned")
    content = {"settings": {"gamma": 0.9}, "code": {}, "sources": {"data.csv": hash_file(Path("data.csv"))}}
    key = plan_key(content)
    write_json({"stage": "probe", "job": "probe", "fold": None, "key": key} | content, f"probe.{key}.json")

    def run(*body: str) -> subprocess.CompletedProcess:
        source = "\n    ".join(["def run(job):", "job.output('rows.csv').write_text('private')", *body])
        command = [sys.executable, "-c", LAUNCH, source, "--input", f"probe.{key}.json", "data.csv"]
        command += ["--log", "probe.log"]
        command += [
            "--output",
            "study/receipts/probe.json",
            "study/rows.csv",
            "--threads",
            "1",
            "--memory",
            "500",
        ]
        environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


def files_left() -> set[str]:
    return {path.name for path in Path("study").rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_libraries_keep_to_the_rules_threads_and_outputs_are_private_by_default(run_stage):
    finished = run_stage(
        "import scipy.linalg, pyarrow, threadpoolctl, torch",
        "job.metrics.update(torch=torch.get_num_threads(), arrow=pyarrow.cpu_count())",
        "job.metrics.update(blas=max(pool['num_threads'] for pool in threadpoolctl.threadpool_info()))",
    )
    assert finished.returncode == 0, finished.stderr
    receipt = Receipt.read(Path("study/receipts/probe.json"))
    assert receipt.metrics == {"torch": 1, "arrow": 1, "blas": 1}
    assert receipt.peak_memory_mb > 100 and "torch" in receipt.versions
    assert [path.name for path in (outbox(Path("study")) / receipt.id).iterdir()] == ["receipt.json"]


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("from unseen.errors import InputError; raise InputError('Mend x.csv.')", "Mend x.csv."),
        ("open('/dev/full', 'wb', buffering=0).write(b'x')", "The disk that holds study is full."),
        ("bytearray(2**60)", "It ran out of memory."),
        ("1 / 0", "Unexpected ZeroDivisionError"),
    ],
    ids=["bad input", "full disk", "memory", "bug"],
)
def test_a_failure_is_one_line_and_leaves_nothing(run_stage, failure, message):
    finished = run_stage(failure)
    assert finished.returncode == 1
    assert finished.stderr.startswith(f"Error in probe: {message}") and finished.stderr.count("\n") == 1
    assert ("Traceback" in Path("probe.log").read_text()) == ("InputError" not in failure)
    assert files_left() == set()


def test_data_that_change_during_the_run_are_refused(run_stage):
    assert "data.csv has changed since the run began" in run_stage("open('data.csv', 'a').write('x')").stderr
    assert files_left() == set()


def test_an_edited_plan_is_refused(run_stage):
    plan = next(Path().glob("probe.*.json"))
    plan.write_text(plan.read_text().replace("0.9", "0.8"))
    assert f"{plan} is damaged" in run_stage().stderr
    assert files_left() == set()


def test_a_cancelled_job_cleans_up(run_stage):
    assert run_stage("import signal; signal.raise_signal(signal.SIGTERM)").returncode == 143
    assert files_left() == set()


def test_resources_grow_with_the_input_and_the_attempt(tmp_path):
    (tmp_path / "table").write_bytes(bytes(3 * 2**20))
    assert [grows(100, 10)(None, [str(tmp_path)], attempt) for attempt in (1, 2)] == [130, 260]
    assert grows(100, 10, most=110)(None, [str(tmp_path)], 2) == 220
    (receipt := tmp_path / "receipts" / "extract.json").parent.mkdir()
    receipt.write_text('{"metrics": {"steps": 1000}}')
    assert grows(100, per_step=0.5)(None, [str(tmp_path / "table"), str(receipt)], 1) == 600
