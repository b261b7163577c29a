"""Read the outbox, and hold back whatever no job put there."""

import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unseen.errors import InputError
from unseen.tracking.receipts import RECEIPT_FILE, Receipt, hash_file, outbox

NEVER_SENT = (".parquet", ".safetensors")
"""Rows and models are stored in these. One that is copied into its job's parcel has the right hash."""


@dataclass(frozen=True)
class Parcel:
    receipt: Receipt
    files: dict[str, Path]
    """What may be sent, by its path among the run's artifacts."""


def read_parcels(study_folder: Path) -> list[Parcel]:
    """The earliest first. What is stray or damaged gives a warning, and is left out."""
    parcels = []
    for folder in _visible(outbox(study_folder), "*"):
        if receipt := _receipt(folder):
            files = {RECEIPT_FILE: folder / RECEIPT_FILE}
            for path in _visible(folder, "*"):
                if path.name != RECEIPT_FILE:
                    files |= {file.relative_to(folder).as_posix(): file for file in _checked(path, receipt)}
            parcels.append(Parcel(receipt, files))
    return sorted(parcels, key=lambda parcel: parcel.receipt.started)


def _visible(folder: Path, pattern: str) -> list[Path]:
    """Hidden files, such as a file manager leaves, are in no hash. They are passed over without a word."""
    paths = sorted(folder.glob(pattern))
    return [path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)]


def _receipt(folder: Path) -> Receipt | None:
    try:
        receipt = Receipt.read(folder / RECEIPT_FILE)
        if receipt.id == folder.name and _is_well_formed(receipt):
            return receipt
    except (InputError, OSError):
        pass
    _warn(folder, "is not a job's folder with its receipt intact")
    return None


def _is_well_formed(receipt: Receipt) -> bool:
    tables = (receipt.settings, receipt.inputs, receipt.outputs, receipt.labels, receipt.versions)
    usage = (receipt.started, receipt.seconds, receipt.cpu_seconds, receipt.peak_memory_mb, receipt.threads)
    return all(isinstance(table, dict) for table in (*tables, receipt.metrics)) and all(
        isinstance(number, int | float) for number in (*usage, *receipt.metrics.values())
    )


def _checked(path: Path, receipt: Receipt) -> list[Path]:
    """The files of a shared output, if it is the one that the receipt names."""
    hashes = {sha for name, sha in receipt.outputs.items() if PurePosixPath(name).name == path.name}
    files = [file for file in _visible(path, "**/*") if file.is_file()] if path.is_dir() else [path]
    if not hashes or any(file.suffix in NEVER_SENT for file in files):
        _warn(path, f"is not a file that {receipt.job} shared")
        return []
    try:
        if hash_file(path) in hashes:
            return files
    except OSError:
        pass
    _warn(path, f"is not as {receipt.job} wrote it")
    return []


def _warn(path: Path, fault: str) -> None:
    print(f"Warning: {path} {fault}, and is not sent to MLflow. Delete it.", file=sys.stderr)
