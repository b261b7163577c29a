"""Kills, a full disk, and two studies in one folder."""

import shutil
import subprocess

import pytest

from unseen.benchmarks.recovery import KillPoint, kill_and_resume, outcome
from unseen.cli.verify import verify

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_study_resumes_to_the_same_results(workspace, finished, tmp_path, seed):
    study = workspace(tmp_path)
    assert kill_and_resume(study, KillPoint.from_seed(seed))
    assert outcome(study) == outcome(finished)
    assert verify(study.results, finished.results)


@pytest.fixture
def small_disk(tmp_path):
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", tmp_path]).returncode
    ):
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.parametrize(("rule", "output"), [("scan", "scanned"), ("extract", "steps.parquet")])
def test_a_full_disk_is_named_and_leaves_no_output(finished, small_disk, rule, output):
    study = finished.copy(small_disk / "study")
    assert study.due() == set()
    made = finished.results / output
    needed = sum(path.stat().st_size for path in [made, *made.glob("*")])
    (study.results / "receipts" / f"{rule}.json").unlink()
    shutil.rmtree(study.results / output) if made.is_dir() else (study.results / output).unlink()
    filler = small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - needed // 2))

    printed = study.run(rule, fails=True)
    assert f"Error in {rule}: The disk that holds results/small is full." in printed
    assert "Traceback" not in printed
    assert not (study.results / output).exists() and rule not in study.receipts()

    filler.unlink()
    study.run("extract", "--rerun-incomplete")
    assert study.receipts()["extract"].outputs == finished.receipts()["extract"].outputs


def test_two_studies_at_once_in_one_folder(study, finished):
    other = study.with_settings(study="other", seed=1)
    with other.start(cores=1) as running:
        study.with_settings(gamma=0.5).run(cores=1)
        printed = running.communicate()[0]
    assert running.returncode == 0, printed
    assert other.tracked_runs() == finished.tracked_runs()
    assert outcome(other)["results"] != outcome(finished)["results"]
    study.run()
    assert outcome(study)["results"] == outcome(finished)["results"]
    assert other.due() == set()
