"""Files of earlier runs that would pass for current ones."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from unseen.errors import InputError
from unseen.planning.planner import Planner
from unseen.planning.stage import Stage
from unseen.tracking.receipts import OUTDATED, Receipt, hash_file

CONCLUDING = (
    *("aggregate", "sensitivity", "rehearsal", "specifications", "report"),
    *("persuade", "persuasion_report"),
)
"""The stages whose files people read as the study's results."""


def remove_dropped_jobs(planner: Planner, sources: Iterable[str]) -> None:
    """Remove the files of jobs that the study no longer has, unless they were edited or are now a source."""
    in_use = {folder for path in map(Path, sources) for folder in (path.resolve(), *path.resolve().parents)}
    planned = {stage.receipt(job) for stage in planner.stages.values() for job in stage.jobs}
    for receipt in set(planner.folder.glob("receipts/*.json")) - planned:
        for output, made in _outputs(receipt, planner.folder):
            if output.resolve() not in in_use and hash_file(output) == made:
                _remove(output)
        receipt.unlink()
    _remove_empty_folders(planner.folder / "specifications")


def set_outdated_aside(planner: Planner) -> None:
    """Move results that the present settings, code and data did not give into ``outdated/``."""
    outdated: set[Stage] = set()
    for stage in planner.stages.values():
        if outdated.intersection(stage.makers) or not all(map(stage.has_run, stage.jobs)):
            outdated.add(stage)
    for stage in outdated:
        if stage.name in CONCLUDING:
            for output, _ in _outputs(stage.receipt(stage.job()), planner.folder):
                target = planner.folder / OUTDATED / output.relative_to(planner.folder)
                _remove(target)
                target.parent.mkdir(parents=True, exist_ok=True)
                output.rename(target)


def remove_replaced(study_folder: Path) -> None:
    """Outdated results are kept until there is a new report."""
    if (study_folder / "report.html").exists():
        _remove(study_folder / OUTDATED)


def _outputs(receipt: Path, study_folder: Path) -> Iterator[tuple[Path, str]]:
    """Those that still exist, each with the hash that it was written with."""
    with suppress(InputError, FileNotFoundError):
        for name, made in Receipt.read(receipt).outputs.items():
            if (study_folder / name).exists():
                yield study_folder / name, made


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_empty_folders(folder: Path) -> None:
    for path in sorted([folder, *folder.rglob("*/")], reverse=True):
        with suppress(OSError):  # it is not empty
            path.rmdir()
