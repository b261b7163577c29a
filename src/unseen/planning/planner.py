"""Plans each distinct stage of a study once, whichever analyses ask for it.

A plan is a file named after the hash of a stage's settings, code and source data, and is an input of the job.
A plan never changes, so a job that waits in a queue runs as it was asked to, whatever is edited meanwhile.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from unseen.errors import InputError
from unseen.planning.fingerprint import Code
from unseen.planning.stage import Stage
from unseen.tracking.plans import data_fingerprint, plan_key
from unseen.tracking.receipts import hash_value

TAG_LENGTH = 8


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line, where Snakemake would show a traceback."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error in the configuration: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.strerror}: {error.filename or Path.cwd()}. Mend that and run again.")


class Planner:
    """``keys`` is given only for a frozen invocation, which writes no plan. It holds each identity's key."""

    def __init__(self, study: str, keys: dict[str, str] | None = None) -> None:
        self.folder = Path("results", study)
        self.further_stages = self.folder / "specifications" / "_stages"
        """Holds a folder for each stage that only specifications have."""
        self.logs = Path("logs", study)
        self.is_frozen = keys is not None
        self.keys = keys or {}
        self.stages: dict[str, Stage] = {}
        """By identity. Each comes after its makers."""
        self._code = cache(Code().fingerprints)
        self.sources: dict[str, str] = {}
        """Each source file's fingerprint when it was planned for."""

    def stage(
        self,
        name: str,
        settings: dict[str, Any],
        reads: list[Path],
        makers: tuple[Stage, ...],
        sources: list[str],
        *,
        folds: range | None,
        place: Path | None,
    ) -> Stage:
        """The stage with these settings and inputs. A new one with no ``place`` gets a folder of its own."""
        identity = hash_value([name, settings, sources, len(folds or ()), [m.identity for m in makers]])
        if identity in self.stages:
            return self.stages[identity]
        content = None if self.is_frozen else self._content(name, settings, reads, sources)
        key = self.keys[identity] = self.keys[identity] if content is None else plan_key(content)
        tag = "" if place == self.folder else f"@{identity[:TAG_LENGTH]}"
        place = place or self.further_stages / f"{name}{tag}"
        stage = self.stages[identity] = Stage(name, self.folder, place, tag, folds, identity, key, makers)
        if content is not None:
            stage.write_plans(content)
        return stage

    def _content(
        self, name: str, settings: dict[str, Any], reads: list[Path], sources: list[str]
    ) -> dict[str, Any]:
        self.sources |= {path: data_fingerprint(Path(path)) for path in sources if path not in self.sources}
        return {
            "settings": settings,
            "code": self._code(f"unseen.stages.{name}"),
            "sources": {path: self.sources[path] for path in sources},
            "reads": [path.relative_to(self.folder).as_posix() for path in reads],
        }
