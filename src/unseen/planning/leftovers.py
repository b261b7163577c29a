"""Files of earlier runs: set aside if they would pass for current results, and deleted once replaced."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from unseen.errors import InputError
from unseen.planning.planner import Planner
from unseen.planning.stage import Stage
from unseen.tracking.receipts import OUTDATED, Receipt, hash_file

CONCLUDING = (
    "aggregate",
    "sensitivity",
    "rehearsal",
    "specifications",
    "report",
    "persuade",
    "persuasion_report",
)
"""The stages whose files people read as the study's results."""


def clear_dropped_jobs(planner: Planner, sources: Iterable[str]) -> None:
    """Clear the places of jobs that the study no longer has. A file that was edited or is a source stays.

    The stages of a dropped specification have places of their own, and wait for `remove_replaced`.
    """
    in_use = {folder for path in map(Path, sources) for folder in (path.resolve(), *path.resolve().parents)}
    for path, receipt in _dropped(planner):
        outputs = {planner.folder / name: made for name, made in (receipt.outputs if receipt else {}).items()}
        if any(output.is_relative_to(planner.further_stages) for output in outputs):
            continue
        for output, made in outputs.items():
            if receipt and receipt.stage in CONCLUDING:
                _set_aside(output, planner.folder)
            elif output.exists() and output.resolve() not in in_use and hash_file(output) == made:
                _remove(output)
        path.unlink()
    _remove_empty_folders(planner.further_stages.parent)


def set_outdated_aside(planner: Planner) -> None:
    """Move results that the present settings, code and data did not give into ``outdated/``."""
    outdated: set[Stage] = set()
    for stage in planner.stages.values():
        if outdated.intersection(stage.makers) or not all(map(stage.has_run, stage.jobs)):
            outdated.add(stage)
    for stage in outdated:
        if stage.name in CONCLUDING and not stage.place.is_relative_to(planner.further_stages):
            for output in stage.outputs:
                _set_aside(output, planner.folder)


def remove_replaced(planner: Planner, *, keep_specifications: bool) -> None:
    """Nothing is deleted until there is a current report, so a run that fails costs no earlier work."""
    if not (planner.folder / "report.html").exists():
        return
    _remove(planner.folder / OUTDATED)
    if keep_specifications:
        return
    for path, receipt in _dropped(planner):
        for name in receipt.outputs if receipt else ():
            if (planner.folder / name).is_relative_to(planner.further_stages):
                _remove(planner.folder / name)
        path.unlink()
    _remove_empty_folders(planner.further_stages.parent)


def _dropped(planner: Planner) -> Iterator[tuple[Path, Receipt | None]]:
    """The receipts of jobs that are not planned. None stands for a damaged one."""
    planned = {stage.receipt(job) for stage in planner.stages.values() for job in stage.jobs}
    for path in sorted(set(planner.folder.glob("receipts/*.json")) - planned):
        try:
            yield path, Receipt.read(path)
        except InputError:
            yield path, None


def _set_aside(output: Path, study_folder: Path) -> None:
    if output.exists():
        target = study_folder / OUTDATED / output.relative_to(study_folder)
        _remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        output.rename(target)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_empty_folders(folder: Path) -> None:
    for path in sorted([folder, *folder.rglob("*/")], reverse=True):
        with suppress(OSError):  # it is not empty
            path.rmdir()
