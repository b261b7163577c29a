"""The user and the commit, with and without git."""

import subprocess
from pathlib import Path

import pytest

from unseen.tracking.origin import origin

SOURCE = {"mlflow.source.name": "unseen", "mlflow.source.type": "LOCAL"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.delenv("MLFLOW_TRACKING_USERNAME", raising=False)


def git(*arguments: str) -> str:
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.org", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_the_commit_is_that_of_the_studys_folder_and_edits_are_noted(monkeypatch):
    assert origin() == SOURCE | {"mlflow.user": "ada"}
    git("init", "--initial-branch", "trunk")
    assert origin() == SOURCE | {"mlflow.user": "ada"}
    Path("config.yaml").write_text("seed: 0")
    git("add", ".")
    git("commit", "--message", "Plan the study")
    git("remote", "add", "origin", "https://ada:secret@example.org/study.git")
    Path("results").write_text("untracked")
    assert origin() == SOURCE | {
        "mlflow.user": "ada",
        "mlflow.source.git.commit": git("rev-parse", "HEAD"),
        "mlflow.source.git.branch": "trunk",
        "mlflow.source.git.repoURL": "https://example.org/study.git",
        "mlflow.source.git.dirty": "false",
    }
    Path("config.yaml").write_text("seed: 1")
    assert origin()["mlflow.source.git.dirty"] == "true"
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "lovelace")
    assert origin() == SOURCE | {"mlflow.user": "lovelace"}
