"""Results that were saved before checks had ids. Only here is anything found by its words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def add_check_ids(evaluation: Mapping[str, Any], no_check: str) -> dict[str, pd.DataFrame]:
    """The tables that gain columns. A check's name and measure are its id; its second limit is unknown."""
    old = evaluation["diagnostics"]
    ids = old["check"].astype(str) + ": " + old["measure"].astype(str)
    by_reason = {
        f"{check.capitalize()}: {meaning}": check_id
        for check, meaning, check_id in zip(old["check"], old["meaning"], ids, strict=True)
    }
    tables = {"diagnostics": old.assign(id=ids, weak_limit=old["threshold"], violated_limit=np.nan)}
    for name in ("estimates", "contrasts", "versus_usual_care"):
        table = evaluation[name]
        tables[name] = table.assign(check_id=[by_reason.get(reason, no_check) for reason in table["reason"]])
    return tables


def lacks_subjects(note: str) -> bool:
    return "cannot support" in note
