"""One stage with one set of settings and inputs. Analyses that ask for the same get the same `Stage`."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unseen.errors import InputError
from unseen.storage import write_json
from unseen.tracking.plans import plan_path, read_plan
from unseen.tracking.receipts import Receipt, receipt_path

LONG_AGO = 1e9
ANY_FOLD = "{fold}"


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    study_folder: Path
    place: Path
    """The folder of its outputs."""
    tag: str
    """Ends its jobs' names: empty in the main analysis, and else ``@`` and the start of its identity."""
    folds: range | None
    """None if it is one job."""
    identity: str
    """The hash of its settings and of its makers' identities. Unlike its key, it outlasts a code change."""
    key: str
    makers: tuple["Stage", ...]
    """The stages that write its inputs."""
    outputs: set[Path] = field(default_factory=set)
    """Filled as its rule names them."""

    def job(self, fold: int | str | None = ANY_FOLD) -> str:
        return f"{self.name}{self.tag}" if self.folds is None else f"{self.name}-{fold}{self.tag}"

    @property
    def jobs(self) -> dict[str, int | None]:
        """Each job's name, and its fold."""
        return {self.job(fold): fold for fold in self.folds or [None]}

    def plan(self, job: str) -> Path:
        return plan_path(self.study_folder, job, self.key)

    def receipt(self, job: str) -> Path:
        return receipt_path(self.study_folder, job)

    def has_run(self, job: str) -> bool:
        """Whether the job's receipt names the present plan."""
        try:
            return Receipt.read(self.receipt(job)).key == self.key
        except (InputError, FileNotFoundError):  # the job runs again, and replaces a damaged one
            return False

    def write_plans(self, content: dict[str, Any]) -> None:
        """Date each plan after its job's outputs unless it made them.

        So reruns depend neither on Snakemake's metadata nor on the dates of source files.
        """
        for job, fold in self.jobs.items():
            path, receipt = self.plan(job), self.receipt(job)
            if not _is_intact(path):
                write_json({"stage": self.name, "job": job, "fold": fold, "key": self.key} | content, path)
            if not receipt.exists():
                date = time.time()
            elif self.has_run(job):
                date = LONG_AGO
            else:
                date = max(time.time(), receipt.stat().st_mtime + 0.001)
            if path.stat().st_mtime != date:
                os.utime(path, (date, date))


def _is_intact(plan: Path) -> bool:
    with suppress(InputError, FileNotFoundError):
        return bool(read_plan(plan))
    return False
