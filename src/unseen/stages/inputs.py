"""A job reads only the files that were made, or planned, for it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from unseen.errors import InputError
from unseen.tracking.plans import data_fingerprint
from unseen.tracking.receipts import Receipt, hash_file, receipt_path


def check_inputs(paths: Iterable[Path], makers: Sequence[Receipt], study_folder: Path) -> dict[str, str]:
    """The hash of each file by its name in the study, if all are those that their makers' receipts name."""
    maker_of = {name: receipt for receipt in makers for name in receipt.outputs}
    hashes = {path.relative_to(study_folder).as_posix(): hash_file(path) for path in paths}
    for name, found in hashes.items():
        if name not in maker_of:
            raise InputError(
                f"No receipt names {study_folder / name}. Delete it, and run again to remake it."
            )
        if found != maker_of[name].outputs[name]:
            raise InputError(
                f"{study_folder / name} is not what {maker_of[name].job} wrote: it was changed or damaged "
                f"since. To remake it, delete {receipt_path(study_folder, maker_of[name].job)} and run again."
            )
    return hashes


def check_sources(planned: Mapping[str, str]) -> None:
    """Data that changed while the job waited or ran would be filed under the old data's plan."""
    for path, fingerprint in planned.items():
        if data_fingerprint(Path(path)) != fingerprint:
            raise InputError(f"{path} has changed since the run began. Run again.")
