"""One invocation of the workflow: its checked settings, frozen into a plan for each job.

A plan is a file named after the hash of a stage's settings, code and source data, and is an input of the job.
A plan never changes, so a job that waits in a queue runs as it was asked to, whatever is edited meanwhile.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from unseen.config import StudyConfig, read_config
from unseen.errors import InputError
from unseen.planning.fingerprint import code_fingerprints, data_fingerprint
from unseen.sources.databases import find_tables
from unseen.sources.persuasion.files import find_files
from unseen.storage import read_json, write_json
from unseen.tracking.receipts import Receipt, hash_file, hash_value
from unseen.tracking.store import is_up_to_date, status_file

FROZEN_VARIABLE = "UNSEEN_INVOCATION"
"""Tells a cluster job, which reads the Snakefile again, where the invocation's settings are."""
LONG_AGO = 1e9


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line, where Snakemake would show a traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error in the configuration: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.strerror}: {error.filename or Path.cwd()}. Mend that and run again.")


class Study:
    """What the rules need to know. ``keys`` is given only for a frozen invocation, which plans nothing."""

    def __init__(
        self, settings: dict[str, Any], sources: list[str], keys: dict[str, str] | None = None
    ) -> None:
        self.settings = settings
        self.sources = sources
        self.source: str = settings["source"]
        self.folder = Path("results", settings["study"])
        self.logs = Path("logs", settings["study"])
        self.folds = range(settings["n_folds"])
        self.receipts: list[str] = []
        self._is_frozen = keys is not None
        self._keys = keys or {}

    @classmethod
    def from_config(cls, given: Mapping[str, Any], data_folders: Sequence[Path] = ()) -> Self:
        """Check a configuration. A relative ``data`` is looked for here, and then in ``data_folders``."""
        config = read_config(given)
        for section in sorted(config.unread_sections() & given.keys()):
            print(
                f"Warning: source {config.source!r} does not read the section {section!r}.", file=sys.stderr
            )
        settings = config.settings()
        if config.data is None:
            return cls(settings, [])
        data = _locate(config.data, data_folders)
        settings["data"] = str(data)
        return cls(settings, [str(path) for path in source_files(config, data)])

    @classmethod
    def thaw(cls) -> Self:
        """The study as it was when the invocation that submitted this job began."""
        return cls(**read_json(os.environ[FROZEN_VARIABLE]))

    @plain_errors()
    def plan(self, stage: str, *keys: str, sources: Iterable[str] = (), per_fold: bool = False) -> str:
        """Plan a stage's jobs, and return the plan's path. The stage sees these ``keys`` and no others.

        A key is a section or a top-level setting, or ``section.key``; ``*`` stands for all.
        """
        jobs = {f"{stage}-{fold}": fold for fold in self.folds} if per_fold else {stage: None}
        self.receipts += [self.receipt(job) for job in jobs]
        if not self._is_frozen:
            content = {
                "settings": self._slice(keys),
                "code": code_fingerprints(f"unseen.stages.{stage}"),
                "sources": {path: data_fingerprint(Path(path)) for path in sources},
            }
            key = self._keys[stage] = hash_value(content)[:16]
            for job, fold in jobs.items():
                self._write_plan({"stage": stage, "job": job, "fold": fold, "key": key} | content)
        return str(self._plan_path(f"{stage}-{{fold}}" if per_fold else stage, self._keys[stage]))

    def if_planned(self, stage: str, path: str) -> list[str]:
        """``path`` as an input, if this study has the stage that writes it."""
        return [path] if self.receipt(stage) in self.receipts else []

    def receipt(self, job: str) -> str:
        return f"{self.folder}/receipts/{job}.json"

    @plain_errors()
    def freeze(self) -> None:
        """Store the invocation for its cluster jobs, once all stages are planned."""
        if self._is_frozen:
            return
        frozen = {"settings": self.settings, "sources": self.sources, "keys": self._keys}
        path = Path(".snakemake", "unseen", f"{hash_value(frozen)[:16]}.json")
        if not path.exists():
            write_json(frozen, path)
        os.environ[FROZEN_VARIABLE] = str(path)
        if not is_up_to_date(self.folder):
            status_file(self.folder).unlink(missing_ok=True)

    def clear_leftovers(self) -> None:
        """Remove old error messages, and the stale files of jobs that the study no longer has."""
        for path in self.logs.glob("*.error"):
            path.unlink()
        for path in set(self.folder.glob("receipts/*.json")) - set(map(Path, self.receipts)):
            with suppress(InputError):
                for name, made in Receipt.read(path).outputs.items():
                    if (output := self.folder / name).is_file() and hash_file(output) == made:
                        output.unlink()
            path.unlink()

    def show_errors(self) -> None:
        """Repeat the failed jobs' messages below Snakemake's own, also when they ran on another machine."""
        for path in sorted(self.logs.glob("*.error")):
            print(path.read_text("utf-8"), file=sys.stderr)

    def _slice(self, keys: Iterable[str]) -> dict[str, Any]:
        chosen: dict[str, Any] = {}
        for key in keys:
            section, _, name = key.partition(".")
            if key == "*":
                chosen |= self.settings
            elif name:
                chosen.setdefault(section, {})[name] = self.settings[section][name]
            else:
                chosen[key] = self.settings[key]
        return chosen

    def _plan_path(self, job: str, key: str) -> Path:
        return self.folder / "plans" / f"{job}.{key}.json"

    def _write_plan(self, plan: dict[str, Any]) -> None:
        """Date the plan after the job's outputs unless it made them.

        So reruns depend neither on Snakemake's metadata nor on the dates of source files.
        """
        path = self._plan_path(plan["job"], plan["key"])
        if not path.exists():
            write_json(plan | {"folder": str(self.folder)}, path)
        receipt = Path(self.receipt(plan["job"]))
        if not receipt.exists():
            date = time.time()
        elif _is_made_by(receipt, plan["key"]):
            date = LONG_AGO
        else:
            date = max(time.time(), receipt.stat().st_mtime + 0.001)
        if path.stat().st_mtime != date:
            os.utime(path, (date, date))


def source_files(config: StudyConfig, data: Path) -> list[Path]:
    """The files in ``data`` that the source reads."""
    if config.source == "table":
        if not data.is_file():
            raise InputError(f"data is the folder {data}, but source 'table' reads one file. Name the file.")
        return [data]
    if config.source == "persuasion":
        return find_files(data)
    return find_tables(config.source, data)


def _is_made_by(receipt: Path, key: str) -> bool:
    try:
        return Receipt.read(receipt).key == key
    except InputError:  # the job runs again, and replaces it
        return False


def _locate(data: str, folders: Sequence[Path]) -> Path:
    places = list(dict.fromkeys(folder / Path(data).expanduser() for folder in (Path(), *folders)))
    for place in places:
        if place.exists():
            return place
    tried = " or ".join(dict.fromkeys(str(place.absolute()) for place in places))
    raise InputError(f"data is {data!r}, but there is nothing at {tried}. Check the path.")
