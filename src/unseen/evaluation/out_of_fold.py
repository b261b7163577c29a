"""The table of out-of-fold predictions that a result keeps. It is patient-level, so it is never shared.

Columns are kept by name, so that a stored result does not depend on how the core holds them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats, Ints
from unseen.errors import InputError
from unseen.transitions import Transitions


@dataclass(frozen=True, eq=False)
class PredictionColumns:
    """For one policy, estimator, split into folds and type."""

    policy: str
    estimator: str
    repeat: int
    by_row: dict[str, Floats]
    """Each is (rows,), or (actions, rows), or (1, rows) if it is the same for every action."""
    start_value: Floats


@dataclass(frozen=True, eq=False)
class OutOfFold:
    subject_ids: "pd.Index[Any]"
    rows: pd.DataFrame
    episodes: pd.DataFrame
    """The `table_keys`."""
    folds: Ints
    """(repeats, subjects)."""
    columns: tuple[PredictionColumns, ...]

    def table(
        self, policy: str, estimator: str, repeat: int, per: str, labels: Sequence[str]
    ) -> pd.DataFrame:
        """`Evaluation.predictions`."""
        pairs = dict.fromkeys((own.policy, own.estimator) for own in self.columns)
        if (policy, estimator) not in pairs:
            raise InputError(
                f"There are no predictions for {policy!r} by {estimator!r}. Choose from {list(pairs)}."
            )
        if repeat not in range(len(self.folds)):
            raise InputError(f"repeat is {repeat!r}, but should be from 0 to {len(self.folds) - 1}.")
        if per not in ("transition", "episode"):
            raise InputError(f"per is {per!r}, but should be 'transition' or 'episode'.")
        by_type = [
            own
            for own in self.columns
            if (own.policy, own.estimator, own.repeat) == (policy, estimator, repeat)
        ]

        keys = self.episodes if per == "episode" else self.rows
        keys = with_ids(keys.assign(fold=self.folds[repeat][keys["subject"]]), self.subject_ids)
        if per == "episode":
            return keys.assign(start_value=np.sum([own.start_value for own in by_type], axis=0))
        keys["action"] = np.array(labels, dtype=object)[keys["action"]]
        tables = [keys.join(_spread(own.by_row, labels)) for own in by_type]
        if len(tables) == 1:
            return tables[0]
        return pd.concat([own.assign(type=i) for i, own in enumerate(tables)], ignore_index=True)


def table_keys(log: Transitions) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of the rows and of the episodes. Subjects are positions, and each one's episodes count from 0."""
    own = log.initial_subject
    number = np.arange(len(own)) - np.searchsorted(own, own)
    rows = {"subject": log.subject, "episode": number[log.episode], "step": log.step, "action": log.action}
    return pd.DataFrame(rows), pd.DataFrame({"subject": own, "episode": number})


def with_ids(keys: pd.DataFrame, subject_ids: "pd.Index[Any]") -> pd.DataFrame:
    return keys.assign(subject=subject_ids.take(keys["subject"].to_numpy()))


def _spread(by_row: dict[str, Floats], labels: Sequence[str]) -> pd.DataFrame:
    """With a column for each action, where there is an axis for them."""
    columns = {}
    for name, values in by_row.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            each = np.broadcast_to(values, (len(labels), values.shape[1]))
            columns |= {f"{name}_{label}": own for label, own in zip(labels, each, strict=True)}
    return pd.DataFrame(columns)
