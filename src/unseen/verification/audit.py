"""Check every file of a results folder against the receipt that names it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unseen.errors import InputError
from unseen.tracking.manifest import MANIFEST_FILE
from unseen.tracking.plans import read_plan
from unseen.tracking.receipts import (
    OUTDATED,
    RECEIPT_FILE,
    Receipt,
    hash_contents,
    hash_file,
    outbox,
    read_checked,
)
from unseen.verification.folder import ResultsFolder

BOOKKEEPING = ("receipts", "plans", "tracking", OUTDATED, MANIFEST_FILE)
"""What a study's folder holds besides its jobs' outputs."""


@dataclass(frozen=True)
class Problem:
    file: str
    """Its path in the folder."""
    text: str
    job: str | None = None
    """The job that would remake it."""


def audit(folder: ResultsFolder) -> list[Problem]:
    """All that is wrong. Files are read, and nothing is written."""
    problems = [Problem(name, text) for name, text in folder.unreadable.items()]
    outdated = _outdated(folder)
    for job, receipt in folder.receipts.items():
        if job in outdated:
            problems += [Problem(name, f"is out of date: {outdated[job]}") for name in receipt.outputs]
        else:
            problems += _against_receipt(receipt, {name: folder.path / name for name in receipt.outputs})
    return [*problems, *_unnamed(folder), *_plans(folder.path), *_parcels(folder), *_tracking_records(folder)]


def not_run(folder: ResultsFolder) -> list[str]:
    """The study's jobs that have no receipt."""
    return [job for job in (folder.manifest.jobs if folder.manifest else ()) if job not in folder.receipts]


def kept(folder: ResultsFolder) -> list[str]:
    """Jobs that the study does not need: an encoder on request, or specifications that are switched off."""
    return [job for job in folder.receipts if folder.manifest and job not in folder.manifest.jobs]


def _outdated(folder: ResultsFolder) -> dict[str, str]:
    """Jobs whose files may be whole but are no longer the study's, and why.

    A job outside the manifest, such as an encoder that was trained on request, is nobody's input.
    """
    wanted = folder.manifest.jobs if folder.manifest else {job: r.key for job, r in folder.receipts.items()}
    makers = {name: receipt for receipt in folder.receipts.values() for name in receipt.outputs}
    found: dict[str, str] = {}
    for job, receipt in folder.receipts.items():
        if job not in wanted:
            continue
        if receipt.key != wanted[job]:
            found[job] = f"the last run had other settings, code or data for {job}"
        for name, read in receipt.inputs.items():
            if name.startswith("source/") or (name not in makers and folder.unreadable):
                continue
            if name not in makers:
                found.setdefault(job, f"it was made from {name}, which no receipt names")
            elif makers[name].outputs[name] != read or makers[name].job in found:
                found.setdefault(job, f"it was made from an earlier {name}")
    return found


def _against_receipt(receipt: Receipt, places: Mapping[str, Path], prefix: str = "") -> Iterator[Problem]:
    """``places`` says where each of the outputs to check lies."""
    for name, path in places.items():
        shown = f"{prefix}{path.name}" if prefix else name
        if name in receipt.contents and path.is_dir():
            found = {f"{shown}/{file}": sha for file, sha in hash_contents(path).items()}
            written = {f"{shown}/{file}": sha for file, sha in receipt.contents[name].items()}
        else:
            found = {shown: hash_file(path)} if path.exists() else {}
            written = {shown: receipt.outputs[name]}
        for file in sorted(found.keys() | written.keys()):
            if file not in found:
                yield Problem(file, f"is missing; {receipt.job} wrote it", receipt.job)
            elif found[file] != written.get(file):
                yield Problem(file, f"is not what {receipt.job} wrote", receipt.job)


def _unnamed(folder: ResultsFolder) -> Iterator[Problem]:
    """Hidden files are Snakemake's, a running job's or the operating system's."""
    known = {*BOOKKEEPING, *(name for receipt in folder.receipts.values() for name in receipt.outputs)}
    for path in sorted(folder.path.rglob("*")):
        name = PurePosixPath(path.relative_to(folder.path))
        is_hidden = any(part.startswith(".") for part in name.parts)
        if path.is_file() and not is_hidden and known.isdisjoint(map(str, (name, *name.parents))):
            yield Problem(str(name), "is named by no receipt. If it is your own, move it elsewhere")


def _plans(study_folder: Path) -> Iterator[Problem]:
    for path in sorted(study_folder.glob("plans/[!.]*")):
        try:
            read_plan(path)
        except InputError:
            yield Problem(f"plans/{path.name}", "is damaged, and can be deleted")


def _parcels(folder: ResultsFolder) -> Iterator[Problem]:
    """The copies that wait for MLflow, of this run and of earlier ones."""
    for path in sorted(outbox(folder.path).glob(f"*/{RECEIPT_FILE}")):
        parcel = f"{path.parent.relative_to(folder.path).as_posix()}/"
        try:
            receipt = Receipt.read(path)
        except InputError:
            yield Problem(f"{parcel}{RECEIPT_FILE}", "is damaged")
            continue
        copies = {name: path.parent / PurePosixPath(name).name for name in receipt.outputs}
        yield from _against_receipt(receipt, {n: copy for n, copy in copies.items() if copy.exists()}, parcel)


def _tracking_records(folder: ResultsFolder) -> Iterator[Problem]:
    """The first release wrote no manifest, and no checksums."""
    for path in sorted([*folder.path.glob("tracking/*.json"), *folder.path.glob("tracking/history/*.json")]):
        try:
            read_checked(path) if folder.manifest else json.loads(path.read_bytes())
        except (InputError, ValueError):
            yield Problem(path.relative_to(folder.path).as_posix(), "is damaged, and can be deleted")
