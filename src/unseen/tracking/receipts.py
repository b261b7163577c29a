"""The record that each job leaves: its settings, what it read and wrote, and its aggregate figures."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from unseen.errors import InputError
from unseen.storage import read_json, write_json

FORMAT_VERSION = 1
RECEIPT_FILE = "receipt.json"
OUTDATED = "outdated"
"""The folder in which a study's earlier results wait until new ones have replaced them."""


def hash_value(value: object) -> str:
    """The SHA-256 of a value's JSON form."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """The SHA-256 of a file, or of a folder's names and hashes, less Snakemake's hidden time stamp."""
    if path.is_dir():
        return hash_value({child.name: hash_file(child) for child in path.glob("[!.]*")})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_contents(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file in a folder and below it, by its path there."""
    files = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): hash_file(path) for path in files}


def write_checked(record: dict[str, Any], path: Path) -> None:
    """Write a record that no receipt names, with a checksum of its own."""
    write_json(record | {"checksum": hash_value(record)}, path)


def read_checked(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if record.pop("checksum", None) != hash_value(record):
        raise InputError(f"{path} is damaged (its checksum is wrong). Delete it and run again.")
    return record


def receipt_path(study_folder: Path, job: str) -> Path:
    return study_folder / "receipts" / f"{job}.json"


@dataclass(frozen=True)
class Receipt:
    """One finished job. It holds hashes and aggregates only, so it may leave the machine."""

    study: str
    stage: str
    job: str
    key: str
    """The hash of the job's settings, code and source data."""
    settings: dict[str, Any]
    code: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    metrics: dict[str, float]
    labels: dict[str, str]
    versions: dict[str, str]
    started: float
    seconds: float
    cpu_seconds: float
    peak_memory_mb: float
    threads: int
    contents: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each output that is a folder, the hash of each of its files."""

    @property
    def id(self) -> str:
        """The same for the same computation, so a job that is killed and run again is still one run."""
        return hash_value([self.study, self.job, self.key, self.inputs])[:32]

    def write(self, path: Path) -> None:
        record = {"format_version": FORMAT_VERSION, "id": self.id, **asdict(self)}
        path.write_text(json.dumps(record | {"checksum": hash_value(record)}, indent=1), "utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            record = json.loads(path.read_bytes())
            if record["format_version"] != FORMAT_VERSION:
                raise ValueError("another version of unseen wrote it")
            # The first release wrote neither contents nor a checksum.
            if "contents" in record and record.pop("checksum") != hash_value(record):
                raise ValueError("its checksum is wrong")
            del record["format_version"]
            named = record.pop("id")
            if (receipt := cls(**record)).id != named:
                raise ValueError("its id is wrong")
            return receipt
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is not a readable receipt ({error}). Delete it and run again."
            ) from error


def outbox(study_folder: Path) -> Path:
    """Holds a folder per receipt with all that MLflow may get. The writer sends nothing from elsewhere."""
    return study_folder / "tracking" / "outbox"


def pack(receipt: Receipt, shareable: Iterable[Path], folder: Path) -> None:
    """Gather a receipt and its job's aggregate outputs in a new folder, ready to move into the outbox."""
    folder.mkdir()
    receipt.write(folder / RECEIPT_FILE)
    for path in shareable:
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / path.name)
