"""Set-up shared by all tests."""

import os
from pathlib import Path

import pytest

# Before NumPy and MLflow load: tests run side by side, and must never reach a user's own tracking server.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MLFLOW_DISABLE_TELEMETRY="true")
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder beside the repository with the MIMIC-III demo and the other public data."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "mimic-iii-demo").is_dir():
        pytest.skip(f"needs the public data sets in {folder}")
    return folder
