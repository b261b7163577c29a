"""Each step of a log as a reviewer can find it: by its subject, its episode and its time, all as text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.errors import InputError
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions, select_steps
from unseen.sources.table.read import read_log
from unseen.sources.table.settings import ColumnSettings, TableSettings
from unseen.storage import read_table
from unseen.transitions import IncompleteRows, Transitions
from unseen.transitions.episodes import count_steps, find_gaps, sort_rows


def spelt(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.round("ms")).removesuffix(" 00:00:00")
    return f"{value:.15g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class Periods:
    log: Transitions
    frame: pd.DataFrame
    """What the log was made from."""
    columns: ColumnSettings
    action_names: tuple[str, ...]
    question: str
    """What the reviewer is to find out."""
    length: float | None
    """Of a step, where it is fixed. For dates, in days."""

    @classmethod
    def read(cls, path: Path, settings: dict[str, Any]) -> "Periods":
        """From a study's table, or from the sepsis study's steps."""
        if settings["source"] != "table":
            steps, own = read_table(path), SurrogateSettings(**settings["surrogate"])
            keys = {"subject": "subject_id", "episode": "icustay_id", "time": "time"}
            columns = ColumnSettings.model_construct(**keys)  # type: ignore[arg-type]
            question = (
                f"what was given in the window: {'IV fluid' if own.treatment == 'fluid' else 'vasopressors'}"
            )
            log, length = build_transitions(steps, own), settings["cohort"]["step_hours"] / 24
            return cls(log, select_steps(steps, own)[0], columns, own.action_names, question, length)
        columns = ColumnSettings(**settings["columns"])
        if columns.subject is None:
            raise InputError("A reviewer needs an id to find a chart by. Name its column as columns.subject.")
        table = read_log(path, columns, TableSettings(**settings["table"]))
        when = " at the period's start" if columns.period else " at that time" if columns.time else ""
        names = tuple(map(spelt, table.log.action_labels))
        return cls(
            table.log, table.frame, columns, names, f"the true {columns.action!r}{when}", columns.period
        )

    def of(self, rows: Transitions | IncompleteRows, at: Ints) -> pd.DataFrame:
        """For those ``rows``: ``subject`` and, as far as the study has them, ``episode, time, until``."""
        own, step = self.columns, rows.step[at]
        cells, ids, subject, opens, times = sort_rows(self.frame, own.subject, own.time, own.episode)
        is_in_the_log = ids.isin(self.log.subject_ids)[subject[opens]]
        episode = np.flatnonzero(is_in_the_log)[rows.episode[at]]
        visit = np.flatnonzero(opens)[episode]
        found: dict[str, Any] = {"subject": self.log.subject_ids[rows.subject[at]]}
        if own.episode:
            found["episode"] = cells.raw(own.episode).iloc[visit]
        if own.time or own.period:
            clock = cells.clock(own.time) if own.time else pd.Series(times)
            unit: Any = pd.Timedelta(days=1) if clock.dtype.kind in "mM" else 1.0
            if own.period is None:
                number = count_steps(times, opens, find_gaps(times, np.append(opens[1:], True), own.max_gap))
                visit = pd.MultiIndex.from_arrays([np.cumsum(opens) - 1, number]).get_indexer(
                    pd.MultiIndex.from_arrays([episode, step])
                )
            found["time"] = clock.iloc[visit] + step * (own.period or 0) * unit
            if self.length:
                found["until"] = found["time"] + self.length * unit
        return pd.DataFrame(
            {name: [spelt(value) for value in values] for name, values in found.items()}, dtype=object
        )
