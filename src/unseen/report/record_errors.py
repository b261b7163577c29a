"""The record's errors where they were counted, in charts or in the source, as far as they may be shown."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unseen.arrays import Flags
from unseen.disclosure import Group
from unseen.report.aggregates import groups_by
from unseen.report.study import Study


class ShownErrors(NamedTuple):
    """As `MeasuredErrors`, with None for what is withheld."""

    label: str
    missed: int | None
    treated: int | None
    invented: int | None
    untreated: int | None
    rates: tuple[float, float] | None
    """Of the counts as shown, in which a few errors are counted with the steps that were right."""


def measured_errors(study: Study) -> Iterator[ShownErrors]:
    for row in study.description.measured_errors:
        sizes = (row.missed, row.treated - row.missed, row.invented, row.untreated - row.invented)
        groups = list(map(Group, sizes, row.subjects) if row.subjects else map(study.rows.group, sizes))
        (missed, treated, miss_rate), (invented, untreated, false_rate) = (
            _errors(study, *pair) for pair in (groups[:2], groups[2:])
        )
        rates = None if miss_rate is None or false_rate is None else (miss_rate, false_rate)
        yield ShownErrors(row.label, missed, treated, invented, untreated, rates)


def _errors(study: Study, wrong: Group, right: Group) -> tuple[int | None, int | None, float | None]:
    whole = study.rule.count(Group(wrong.size + right.size, max(wrong.subjects, right.subjects)))
    counts = study.rule.counts([wrong, right])
    return counts[0], whole, (counts[0] or 0) / whole if whole and any(counts) else None


def shown_rates(study: Study, rows: Flags) -> Flags:
    """(true, recorded), among the validated of these ``rows``. A rate and its interval give their counts."""
    log, k = study.steps, len(study.actions)
    rows = rows & (log.validated_action >= 0)
    cells = groups_by(
        log.validated_action[rows] * k + log.action[rows].astype(np.intp), log.subject[rows], k * k
    )
    subjects = np.reshape([cell.subjects for cell in cells], (k, k))
    shown = np.array([study.rule.describes(own.tolist()) for own in subjects])
    return np.asarray(shown | ((subjects == 0) & shown.any(axis=1, keepdims=True)))
