"""`study.json`: the analyses and jobs that a study had when its last run began."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from unseen.tracking.receipts import read_checked, write_checked

MANIFEST_FILE = "study.json"


@dataclass(frozen=True)
class Analysis:
    """The main analysis, or one specification."""

    settings: dict[str, Any]
    changes: dict[str, Any]
    """The keys in which it differs from the main one, as they were given."""
    jobs: dict[str, str]
    """Each job's key, in the pipeline's order. A job that analyses share is listed by all of them."""


@dataclass(frozen=True)
class Manifest:
    analyses: dict[str, Analysis]
    """The main one comes first."""
    started: float
    experiment: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    """Who ran the study, and from which commit."""

    @property
    def jobs(self) -> dict[str, str]:
        return {job: key for analysis in self.analyses.values() for job, key in analysis.jobs.items()}

    def write(self, study_folder: Path) -> None:
        write_checked(asdict(self), study_folder / MANIFEST_FILE)

    @classmethod
    def read(cls, study_folder: Path) -> Self | None:
        """None if the folder has none: the first release wrote only receipts."""
        if not (path := study_folder / MANIFEST_FILE).exists():
            return None
        record = read_checked(path)
        analyses = {name: Analysis(**analysis) for name, analysis in record.pop("analyses").items()}
        return cls(analyses, **record)
