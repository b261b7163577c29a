"""One invocation of the workflow: the checked settings of its analyses, frozen for its jobs."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from unseen.config import StudyConfig, read_config, read_specification
from unseen.errors import InputError, naming
from unseen.planning import leftovers
from unseen.planning.analysis import Analysis
from unseen.planning.planner import Planner, plain_errors
from unseen.planning.reviewed import Reviewed
from unseen.sources.databases import find_tables
from unseen.sources.persuasion.files import find_files
from unseen.sources.table.catalog import find_catalog
from unseen.specifications import MAIN, expand
from unseen.storage import read_json, write_json
from unseen.tracking import history, manifest
from unseen.tracking.origin import origin
from unseen.tracking.plans import data_fingerprint
from unseen.tracking.receipts import OUTDATED, hash_value, receipt_path
from unseen.tracking.store import is_up_to_date, status_file

FROZEN_VARIABLE = "UNSEEN_INVOCATION"
"""Tells a cluster job, which reads the Snakefile again, where the invocation's settings are."""


class Study:
    """``analyses`` holds the name, settings, changes and sources of each, the main one first."""

    def __init__(
        self,
        analyses: list[dict[str, Any]],
        experiment: str | None,
        keys: dict[str, str] | None = None,
        *,
        has_idle_specifications: bool = False,
    ) -> None:
        self._given = {"analyses": analyses, "experiment": experiment}
        self._has_idle_specifications = has_idle_specifications
        self.experiment = experiment
        self.planner = Planner(analyses[0]["settings"]["study"], keys)
        self.folder, self.logs = self.planner.folder, self.planner.logs
        self.analyses = [Analysis(**analysis, planner=self.planner) for analysis in analyses]
        self.main = self.analyses[0]
        self.main.specifications = self.analyses[1:]

    @classmethod
    def from_config(
        cls, given: Mapping[str, Any], data_folders: Sequence[Path] = (), root: Path = Path()
    ) -> Self:
        """Check a configuration. A relative ``data`` is looked for here, and then in ``data_folders``.

        ``root`` is where Snakemake runs, and so where the study's chart reviews are.
        """
        reviewed = Reviewed(root)
        config = read_config(given, reviewed.has_charts)
        for section in sorted(config.unread_sections() & given.keys()):
            _warn(f"source {config.source!r} does not read the section {section!r}.")
        main: dict[str, Any] = {"name": MAIN, "changes": {}} | _located(config, data_folders, reviewed)
        if reviewed.copy and not (
            main["charts"] and "corrected" in main["settings"]["question"]["estimators"]
        ):
            _warn(
                "charts have been reviewed, but only `corrected`, with an uncertain record, would use them."
            )
        further = (
            list(_specifications(given, config, data_folders, reviewed)) if config.run_specifications else []
        )
        if further:
            main["settings"]["specifications"] = [[other["name"], other["changes"]] for other in further]
        return cls([main, *further], config.experiment, has_idle_specifications=not config.run_specifications)

    @classmethod
    def thaw(cls) -> Self:
        """The study as it was when the invocation that submitted this job began."""
        return cls(**read_json(os.environ[FROZEN_VARIABLE]))

    @property
    def receipts(self) -> list[str]:
        """Of every job that a whole run needs."""
        jobs = dict.fromkeys(job for analysis in self.analyses for job in analysis.jobs)
        return [str(receipt_path(self.folder, job)) for job in jobs]

    @plain_errors()
    def freeze(self) -> None:
        """Store the invocation for its cluster jobs, once all stages are planned."""
        if self.planner.is_frozen:
            return
        frozen = self._given | {"keys": self.planner.keys}
        path = Path(".snakemake", "unseen", f"{hash_value(frozen)[:16]}.json")
        if not path.exists():
            write_json(frozen, path)
        os.environ[FROZEN_VARIABLE] = str(path)
        if not (self._has_manifest() and is_up_to_date(self.folder, self.experiment)):
            status_file(self.folder).unlink(missing_ok=True)

    @plain_errors()
    def start(self) -> None:
        """Before the first job: record what the study now is, and clear away what it no longer is."""
        history.record(self.folder)
        for path in self.logs.glob("*.error"):
            path.unlink()
        leftovers.clear_dropped_jobs(self.planner, [path for a in self.analyses for path in a.sources])
        leftovers.set_outdated_aside(self.planner)
        analyses = {a.name: manifest.Analysis(a.settings, a.changes, a.jobs) for a in self.analyses}
        manifest.Manifest(analyses, time.time(), self.experiment, origin()).write(self.folder)

    def succeed(self) -> None:
        leftovers.set_outdated_aside(self.planner)
        leftovers.remove_replaced(self.planner, keep_specifications=self._has_idle_specifications)
        for path, planned in self.planner.sources.items():
            if Path(path).exists() and data_fingerprint(Path(path)) != planned:
                _warn(f"the source {path} now differs from what was read. Run again to use it as it is.")

    def fail(self) -> None:
        """Repeat the failed jobs' messages below Snakemake's own, also when they ran on another machine."""
        for path in sorted(self.logs.glob("*.error")):
            print(path.read_text("utf-8") + self._whose(path.stem), file=sys.stderr)
        leftovers.set_outdated_aside(self.planner)
        if (outdated := self.folder / OUTDATED).exists():
            print(f"The earlier results no longer hold, and are now in {outdated}.", file=sys.stderr)

    def _has_manifest(self) -> bool:
        """A missing or damaged one is written again only if some job is due."""
        with suppress(InputError):
            return manifest.Manifest.read(self.folder) is not None
        return False

    def _whose(self, job: str) -> str:
        names = [a.name for a in self.analyses if job in a.jobs]
        if not names or MAIN in names:
            return ""
        whose = " and ".join(map(repr, names))
        return f" That job is for the specification {whose}. Mend its settings, or those that it inherits."


def _specifications(
    given: Mapping[str, Any], main: StudyConfig, data_folders: Sequence[Path], reviewed: Reviewed
) -> Iterator[dict[str, Any]]:
    """A repeat would count twice in the report. A grid's is left out, and one with a name is warned of."""
    seen = {hash_value(main.settings()): MAIN}
    for specification in expand(main.specifications):
        name, changes = specification.name, specification.changes
        with naming(f"specification {name!r}"):
            config = read_specification(given, changes, reviewed.has_charts)
            analysis = _located(config, data_folders, reviewed)
        if (twin := seen.setdefault(hash_value(config.settings()), name)) != name:
            if specification.is_grid_point:
                continue
            _warn(f"the specification {name!r} has the same settings as {twin!r}.")
        settings = analysis["settings"]
        settings["specification"] = name
        if "analyses" not in changes:  # a rehearsal tries the method, and no conclusion rests on it
            settings["analyses"] = [other for other in settings["analyses"] if other != "rehearsal"]
        yield {"name": name, "changes": changes} | analysis


def _located(config: StudyConfig, data_folders: Sequence[Path], reviewed: Reviewed) -> dict[str, Any]:
    """The settings, the source files that they name, and the file of a chart review's answers."""
    settings, sources = config.settings(), []
    if config.data is not None:
        settings["data"] = str(data := _locate(config.data, data_folders))
        sources = [str(path) for path in source_files(config, data)]
    if waves := reviewed.waves(config):
        settings["waves"] = waves
    return {
        "settings": settings,
        "sources": sources,
        "charts": [str(reviewed.copy)] * reviewed.has_charts(config),
    }


def source_files(config: StudyConfig, data: Path) -> list[Path]:
    """The files in ``data`` that the source reads."""
    if config.source == "table":
        if not data.is_file():
            raise InputError(f"data is the folder {data}, but source 'table' reads one file. Name the file.")
        return [data, *filter(None, [find_catalog(data)])]
    if config.source == "persuasion":
        return find_files(data)
    return find_tables(config.source, data)


def _locate(data: str, folders: Sequence[Path]) -> Path:
    places = list(dict.fromkeys(folder / Path(data).expanduser() for folder in (Path(), *folders)))
    for place in places:
        if place.exists():
            return place
    tried = " or ".join(dict.fromkeys(str(place.absolute()) for place in places))
    raise InputError(f"data is {data!r}, but there is nothing at {tried}. Check the path.")


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
