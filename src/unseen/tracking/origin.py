"""Who runs a study, and from which commit of its folder, under MLflow's standard tags."""

import getpass
import os
import subprocess
from contextlib import suppress

from unseen.tracking.store import without_passwords

USER_TAG = "mlflow.user"
GIT_SECONDS = 5  # a repository on a slow network disk must not hold the study up


def origin() -> dict[str, str]:
    """The tags for a study that starts now, in the current folder. What cannot be known is left out."""
    # The UI shows a commit only beside the name of a source.
    tags = {USER_TAG: _user(), "mlflow.source.name": "unseen", "mlflow.source.type": "LOCAL"}
    if commit := _git("rev-parse", "--verify", "HEAD"):
        edits = _git("status", "--porcelain", "--untracked-files=no")
        tags |= {
            "mlflow.source.git.commit": commit,
            "mlflow.source.git.branch": _git("branch", "--show-current"),
            "mlflow.source.git.repoURL": without_passwords(_git("remote", "get-url", "origin") or ""),
            "mlflow.source.git.dirty": None if edits is None else str(bool(edits)).lower(),
        }
    return {name: value for name, value in tags.items() if value}


def _user() -> str | None:
    """As MLflow's own client has it: the name for the server, or else the login."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    return None


def _git(*arguments: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=GIT_SECONDS,
            check=True,
        ).stdout.strip()
    return None
