"""Set-up shared by all tests."""

import os
from pathlib import Path

import pytest

# Before NumPy and MLflow load: tests run side by side, and must never reach a user's own tracking server.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MLFLOW_DISABLE_TELEMETRY="true")
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("MLFLOW_EXPERIMENT_NAME", None)

FOLDERS_WITH_FITS = {"factors", "persuasion", "report", "reviews", "sepsis"}


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder beside the repository with the MIMIC-III demo and the other public data."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "mimic-iii-demo").is_dir():
        pytest.skip(f"needs the public data sets in {folder}")
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Keep the tests of a file, or of a folder, in one process, so that no fixture is fitted twice."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            folder = item.path.parent.name
            group = folder if folder in FOLDERS_WITH_FITS else f"{folder}/{item.path.stem}"
            item.add_marker(pytest.mark.xdist_group(group))
