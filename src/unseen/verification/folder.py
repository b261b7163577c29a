"""What a results folder says about itself: its receipts, and its manifest if it has one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from unseen.errors import InputError
from unseen.specifications import MAIN
from unseen.tracking.manifest import MANIFEST_FILE, Manifest
from unseen.tracking.receipts import Receipt


@dataclass(frozen=True)
class ResultsFolder:
    path: Path
    receipts: dict[str, Receipt]
    """By job, each after those that made its inputs."""
    manifest: Manifest | None
    unreadable: dict[str, str]
    """Receipts and a manifest that are damaged: their paths in the folder, and what is wrong."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not any(path.glob("receipts/*.json")):
            studies = sorted(str(found.parent) for found in path.glob("*/receipts"))
            studies += sorted(str(found.parent) for found in path.glob("results/*/receipts"))
            advice = f"Name one study: {', '.join(studies)}." if studies else "Name a folder results/STUDY."
            raise InputError(f"{path} has no receipts, so it is not a study's results. {advice}")
        receipts, manifest, unreadable = [], None, {}
        for file in sorted(path.glob("receipts/[!.]*")):
            try:
                receipts.append(_read_receipt(file))
            except InputError:
                unreadable[f"receipts/{file.name}"] = "is damaged, or is not the receipt of that job"
        try:
            manifest = Manifest.read(path)
        except InputError:
            unreadable[MANIFEST_FILE] = "is damaged"
        place = {job: number for number, job in enumerate(manifest.jobs if manifest else ())}
        receipts.sort(key=lambda receipt: (place.get(receipt.job, len(place)), receipt.started))
        return cls(path, {receipt.job: receipt for receipt in receipts}, manifest, unreadable)

    def by_role(self) -> dict[str, Receipt]:
        """Receipts under names that are the same in any folder, such as "values-0 of 'strict'"."""
        if self.manifest is None:
            return self.receipts
        roles = {
            job.partition("@")[0] + ("" if name == MAIN else f" of {name!r}"): self.receipts[job]
            for name, analysis in self.manifest.analyses.items()
            for job in analysis.jobs
            if job in self.receipts
        }
        # The main report reads the other analyses' results, so it is compared last.
        return dict(sorted(roles.items(), key=lambda role: role[0] in ("specifications", "report")))


def _read_receipt(file: Path) -> Receipt:
    receipt = Receipt.read(file)
    if file.name != f"{receipt.job}.json":
        raise InputError(f"{file} is the receipt of {receipt.job}.")
    return receipt
