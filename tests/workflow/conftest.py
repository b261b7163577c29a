"""Whole runs are dear, so two small ones are shared, and a test that changes anything takes a copy."""

import shutil
from pathlib import Path

import pytest

from unseen.benchmarks.workspace import SMALL_STUDY, Workspace
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.tables import write_tables

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def checkout(tmp_path_factory) -> Path:
    """A copy of the code, so that an edit made while the tests run does not make their stages rerun."""
    folder = tmp_path_factory.mktemp("checkout") / "the code"
    for name in ("src", "workflow", "config", "envs"):
        shutil.copytree(REPOSITORY / name, folder / name)
    shutil.copy(REPOSITORY / "Snakefile", folder)
    return folder


@pytest.fixture(scope="session")
def workspace(checkout):
    """Makes a study that has not run yet."""

    def make(folder: Path, config: dict = SMALL_STUDY) -> Workspace:
        return Workspace(folder, config, {"PYTHONPATH": str(checkout / "src")}, str(checkout / "Snakefile"))

    return make


@pytest.fixture(scope="session")
def finished(workspace, tmp_path_factory) -> Workspace:
    """The simulated hospital, run on two cores."""
    study = workspace(tmp_path_factory.mktemp("finished") / "a study")
    study.run()
    return study


@pytest.fixture(scope="session")
def raw_tables_study(workspace, tmp_path_factory):
    """Makes a study that reads a copy of the simulated hospital's tables as if they were real."""
    write_tables(
        HospitalSettings(**SMALL_STUDY["hospital"]), raw := tmp_path_factory.mktemp("tables") / "raw"
    )

    def make(folder: Path) -> Workspace:
        shutil.copytree(raw, folder / "raw tables")
        config = {key: value for key, value in SMALL_STUDY.items() if key not in ("hospital", "truth")}
        return workspace(folder, config | {"source": "mimic3", "data": "raw tables"})

    return make


@pytest.fixture(scope="session")
def on_one_core(raw_tables_study, tmp_path_factory) -> Workspace:
    """The same tables under the source mimic3, run on one core as far as the estimates."""
    study = raw_tables_study(tmp_path_factory.mktemp("one-core") / "a study")
    study.run("aggregate", cores=1)
    return study


@pytest.fixture
def study(finished, tmp_path) -> Workspace:
    return finished.copy(tmp_path / "moved study")
