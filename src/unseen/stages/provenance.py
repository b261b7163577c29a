"""What a report says about how it was made, from the receipts of the jobs before it."""

from collections.abc import Sequence
from typing import Any

from unseen.disclosure import shared_settings
from unseen.report.study import Provenance
from unseen.tracking.receipts import Receipt


def provenance(settings: dict[str, Any], receipts: Sequence[Receipt]) -> Provenance:
    return Provenance(
        settings=shared_settings(settings),
        versions=dict(sorted(used for receipt in receipts for used in receipt.versions.items())),
        inputs={
            name.removeprefix("source/"): sha
            for receipt in receipts
            for name, sha in receipt.inputs.items()
            if name == "raw" or name.startswith("source/")
        },
    )
