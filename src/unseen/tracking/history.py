"""The study's runs so far: who started each, and which analyses it finished with which jobs.

The manifest and `receipts/` describe only the last run. This record is what lets a new store get the earlier
ones. It does not import MLflow.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from unseen.errors import InputError
from unseen.tracking.manifest import Analysis, Manifest
from unseen.tracking.receipts import Receipt, hash_value, read_checked, receipt_path, write_checked


@dataclass(frozen=True)
class FinishedAnalysis:
    """The main analysis or a specification, with all of its jobs done. It becomes a parent run."""

    name: str
    settings: dict[str, Any]
    changes: dict[str, Any]
    jobs: dict[str, str]
    """The id of each job's receipt."""

    @property
    def id(self) -> str:
        """The same for the same jobs, so an analysis that a run did not touch is still one parent."""
        return hash_value([self.name, self.jobs])[:32]


@dataclass(frozen=True)
class StudyRun:
    started: float
    tags: dict[str, str]
    analyses: list[FinishedAnalysis]

    def write(self, path: Path) -> None:
        write_checked(asdict(self), path)

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_checked(path)
        return cls(content["started"], content["tags"], [FinishedAnalysis(**a) for a in content["analyses"]])


def record(study_folder: Path) -> None:
    """Add the run that the manifest describes, as far as it has come. Call it before writing the next."""
    try:
        manifest = Manifest.read(study_folder)
    except InputError:
        return  # the writer warns of it, and the next run replaces it
    if manifest is None:
        return
    finished = {}
    for name, analysis in manifest.analyses.items():
        if jobs := _receipt_ids(study_folder, analysis):
            finished[name] = FinishedAnalysis(name, analysis.settings, analysis.changes, jobs)
    path = _folder(study_folder) / f"{manifest.started:.6f}.json"
    with suppress(InputError, OSError):  # what was finished stays so, though its files are deleted later
        finished = {analysis.name: analysis for analysis in StudyRun.read(path).analyses} | finished
    StudyRun(manifest.started, manifest.tags, list(finished.values())).write(path)


def read_history(study_folder: Path) -> list[StudyRun]:
    """The earliest first. A damaged record gives a warning."""
    return sorted(_readable_runs(study_folder), key=lambda run: run.started)


def _readable_runs(study_folder: Path) -> Iterator[StudyRun]:
    for path in _folder(study_folder).glob("[!.]*.json"):
        try:
            yield StudyRun.read(path)
        except (InputError, OSError):
            print(
                f"Warning: {path} is not a readable record of a run, and is not sent to MLflow. Delete it.",
                file=sys.stderr,
            )


def _folder(study_folder: Path) -> Path:
    return study_folder / "tracking" / "history"


def _receipt_ids(study_folder: Path, analysis: Analysis) -> dict[str, str] | None:
    """None unless each job has run as planned, on the files that the jobs before it made last."""
    try:
        receipts = {job: Receipt.read(receipt_path(study_folder, job)) for job in analysis.jobs}
    except (InputError, OSError):
        return None
    made = {name: sha for receipt in receipts.values() for name, sha in receipt.outputs.items()}
    for job, receipt in receipts.items():
        is_stale = any(made.get(name, sha) != sha for name, sha in receipt.inputs.items())
        if receipt.key != analysis.jobs[job] or is_stale:
            return None
    return {job: receipt.id for job, receipt in receipts.items()}
