"""A small study through a real one-node Slurm."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from unseen.cli.verify import verify

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
QUICK_AND_WITHOUT_ACCOUNTING = (
    *("--slurm-status-command", "squeue", "--slurm-no-account"),
    *("--slurm-init-seconds-before-status-checks", "1", "--seconds-between-status-checks", "1"),
)


@pytest.fixture
def cluster():
    """The command prefix and the environment that reach the cluster."""
    if os.geteuid() != 0 or not all(map(shutil.which, PROGRAMS)):
        assert not os.environ.get("CI"), ".ci/run must install Slurm"
        pytest.skip(f"starts a Slurm of its own, which needs root and {', '.join(PROGRAMS)}")
    script = Path(__file__).with_name("one_node_slurm.sh")
    with (
        tempfile.TemporaryDirectory() as folder,  # short, because it holds sockets
        subprocess.Popen(
            ["unshare", "--net", "bash", script, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as slurm,
    ):
        assert slurm.stdout.readline() == "ready\n"
        environment = {"SLURM_CONF": f"{folder}/slurm.conf", "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        yield ("nsenter", "--target", str(slurm.pid), "--net"), environment


def test_slurm_gives_the_local_estimates_despite_a_cancelled_job_and_an_edited_config(
    cluster, workspace, checkout, finished, tmp_path
):
    enter, environment = cluster

    def slurm(*command: str) -> str:
        return subprocess.check_output([*enter, *command], env=os.environ | environment, text=True)

    study = workspace(tmp_path / "study")
    study = study.with_environment(**environment)
    profile = str(checkout / "workflow" / "profiles" / "slurm")
    printed, factor_jobs = "", []
    with study.start("--profile", profile, *QUICK_AND_WITHOUT_ACCOUNTING, prefix=enter) as snakemake:
        try:
            for line in snakemake.stdout:
                printed += line
                if submitted := re.search(r"submitted with SLURM jobid (\d+) .*rule_factors", line):
                    factor_jobs.append(submitted[1])
                    if len(factor_jobs) == 1:
                        study.config_file.write_text("study: other\ngamma: 0.1\nn_folds: 4\n")
                        wait_for(study.results / ".partial" / "factors")
                        slurm("scancel", factor_jobs[0])
        except BaseException:
            os.killpg(snakemake.pid, signal.SIGKILL)
            raise
    assert snakemake.returncode == 0, printed
    assert len(factor_jobs) == 2, printed
    first, second = (slurm("scontrol", "show", "job", job) for job in factor_jobs)
    assert "JobState=CANCELLED" in first and "JobState=COMPLETED" in second
    first_memory, second_memory = (int(re.search(r"MinMemory\w+=(\d+)M", job)[1]) for job in (first, second))
    assert second_memory == pytest.approx(2 * first_memory, abs=2)
    assert verify(study.results, finished.results)
    assert study.tracked_runs() == finished.tracked_runs()


def wait_for(path: Path) -> None:
    deadline = time.monotonic() + 300
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.05)
