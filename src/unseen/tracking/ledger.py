"""What a study has sent, and where. A store itself keeps no trace of a run that `mlflow gc` removed."""

import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from unseen.errors import InputError
from unseen.tracking.receipts import read_checked, write_checked


@dataclass
class Ledger:
    experiments: dict[str, str] = field(default_factory=dict)
    """For each store that has had the whole study, the experiment's name."""
    created: dict[str, int | None] = field(default_factory=dict)
    """For the same stores, when they were made. Another date means that a store was replaced."""
    runs: dict[str, list[str]] = field(default_factory=dict)
    """For each experiment, by its id and date, the receipts and analyses that it has had."""

    @classmethod
    def read(cls, study_folder: Path) -> Self:
        if not (path := ledger_file(study_folder)).exists():
            return cls()
        try:
            return cls(**read_checked(path))
        except (InputError, OSError):
            print(f"Warning: {path} is damaged, so runs removed by `mlflow gc` may return.", file=sys.stderr)
            return cls()

    def write(self, study_folder: Path) -> None:
        write_checked(asdict(self), ledger_file(study_folder))


def ledger_file(study_folder: Path) -> Path:
    return study_folder / "tracking" / "sent.json"
