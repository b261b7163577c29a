"""Check that the data files are still those that a study read."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from unseen.errors import InputError
from unseen.tracking.plans import plan_path, read_plan
from unseen.tracking.receipts import hash_file
from unseen.verification.audit import kept
from unseen.verification.folder import ResultsFolder
from unseen.verification.reviews import USED


def check_sources(results: ResultsFolder) -> tuple[list[Path], list[str]]:
    """The files that now differ, and the names of those that are not here to be checked."""
    found, changed, absent = cache(hash_file), set(), set()
    for name, path, read in _sources(results):
        if path is None or not path.is_file():
            absent.add(name)
        elif found(path) != read:
            changed.add(path)
    return sorted(changed), sorted(absent)


def _sources(results: ResultsFolder) -> Iterator[tuple[str, Path | None, str]]:
    """Each one's name, place and hash. Only a job's plan has the place, as seen from where Snakemake ran."""
    root, spare = results.path.resolve().parent.parent, kept(results)
    for job, receipt in results.receipts.items():
        places = {}
        with suppress(InputError, FileNotFoundError):  # the audit names a damaged plan
            planned = read_plan(plan_path(results.path, job, receipt.key))["sources"]
            places = {f"source/{Path(path).name}": root / path for path in planned}
        for name, read in receipt.inputs.items():
            if name.startswith("source/") and not name.startswith(USED) and job not in spare:
                yield name.removeprefix("source/"), places.get(name), read
