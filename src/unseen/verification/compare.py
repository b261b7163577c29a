"""Whether two runs gave the same files, and if not, where they first part and why."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from unseen.errors import InputError
from unseen.specifications import flattened, in_words
from unseen.tracking.plans import plan_path, read_plan
from unseen.tracking.receipts import Receipt
from unseen.verification.folder import ResultsFolder

PLACES = ("study", "data")
"""Settings that say where things are, and nothing of what is computed."""
SHOW_PLACES = {
    "report.html",
    *(f"report/tables/{name}.csv" for name in ("settings", "inputs", "specification_changes")),
}
"""The outputs that show those."""
UNORDERED = "scanned/"
"""Threads write these rows in any order, and sorting them would be slow. `extract` shows what they hold."""
MOST_NAMED = 5
NO_CAUSE = (
    "none on record: the data, settings, code and library versions are the same. Another processor or "
    "another number of threads can change the last digits"
)


@dataclass(frozen=True)
class Difference:
    job: str
    files: tuple[str, ...]
    """Empty if only one folder has the job."""
    causes: tuple[str, ...]


def differences(first: ResultsFolder, second: ResultsFolder) -> list[Difference]:
    """The jobs whose outputs differ, in the pipeline's order. So the first one's inputs are the same."""
    ours, theirs = first.by_role(), second.by_role()
    has_moved = _places(ours) != _places(theirs)
    found = []
    for role in _in_order(list(ours), list(theirs)):
        if role not in ours or role not in theirs:
            found.append(Difference(role, (), tuple(_only_one(first, second, role in ours))))
            continue
        one, other = ours[role], theirs[role]
        files, causes = _differing(_files(one), _files(other)), list(_causes(first, one, second, other))
        if not causes:
            files = [file for file in files if not file.startswith(UNORDERED)]
        if files and not (has_moved and not causes and set(files) <= SHOW_PLACES):
            found.append(Difference(role, tuple(files), tuple(causes or [NO_CAUSE])))
    return found


def _places(receipts: Mapping[str, Receipt]) -> set[tuple[str, str, Any]]:
    return {
        (role, key, r.settings[key]) for role, r in receipts.items() for key in PLACES if key in r.settings
    }


def _in_order(ours: list[str], theirs: list[str]) -> list[str]:
    """A job that only the second has comes after the one that it follows there."""
    merged = list(ours)
    for position, role in enumerate(theirs):
        if role not in merged:
            merged.insert(merged.index(theirs[position - 1]) + 1 if position else 0, role)
    return merged


def _files(receipt: Receipt) -> dict[str, str]:
    """By their own names: a specification's folder may be named differently in another place."""
    files: dict[str, str] = {}
    for output, sha in receipt.outputs.items():
        name = PurePosixPath(output).name
        inside = receipt.contents.get(output)
        files |= {f"{name}/{file}": own for file, own in inside.items()} if inside else {name: sha}
    return files


def _causes(first: ResultsFolder, one: Receipt, second: ResultsFolder, other: Receipt) -> Iterator[str]:
    if _sources(one) != _sources(other) and sorted(_sources(one).values()) != sorted(
        _sources(other).values()
    ):
        yield f"data: {_some(_differing(_sources(one), _sources(other)))}"
    if changed := _changed(_settings(one.settings), _settings(other.settings)):
        yield f"settings: {changed}"
    if one.code != other.code:
        modules = _differing(_code(first, one), _code(second, other))
        known = _code(first, one) and _code(second, other)
        yield f"code: {_some(modules)}" if known else "code"
    if changed := _changed(one.versions, other.versions):
        yield f"library versions: {changed}"


def _only_one(first: ResultsFolder, second: ResultsFolder, is_in_first: bool) -> Iterator[str]:
    yield f"only {(first if is_in_first else second).path} has run this job"
    if changed := _changed(_study_settings(first), _study_settings(second)):
        yield f"settings: {changed}"


def _study_settings(folder: ResultsFolder) -> dict[str, Any]:
    """All that its jobs saw."""
    mains = (receipt for job, receipt in folder.receipts.items() if "@" not in job)
    return {key: value for receipt in mains for key, value in _settings(receipt.settings).items()}


def _sources(receipt: Receipt) -> dict[str, str]:
    return {
        name.removeprefix("source/"): sha
        for name, sha in receipt.inputs.items()
        if name.startswith("source/")
    }


def _settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Specifications are compared by their own jobs."""
    return {key: value for key, value in flattened(settings) if key not in (*PLACES, "specifications")}


def _code(folder: ResultsFolder, receipt: Receipt) -> dict[str, str]:
    """Each source file's digest. Empty if the plan was deleted."""
    with suppress(InputError, FileNotFoundError):
        return dict(read_plan(plan_path(folder.path, receipt.job, receipt.key))["code"])
    return {}


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    return [key for key in {**one, **other} if one.get(key) != other.get(key)]


def _changed(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """A setting that one release lacks, or a library that one job did not load, is no difference."""
    keys = [key for key in _differing(one, other) if key in one and key in other]
    return _some([f"{key} ({in_words(one.get(key))} against {in_words(other.get(key))})" for key in keys])


def _some(items: list[str]) -> str:
    more = len(items) - MOST_NAMED
    return ", ".join(items[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
