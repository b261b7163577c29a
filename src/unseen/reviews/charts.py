"""What all waves have found, and the log with that in it."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd

from unseen.arrays import Ints
from unseen.errors import InputError
from unseen.reviews.periods import Periods, spelt
from unseen.transitions import IncompleteRows, Transitions

Rows = TypeVar("Rows", Transitions, IncompleteRows)


@dataclass(frozen=True)
class Charts:
    chances: dict[str, float]
    """By subject, that a reviewer has looked for their chart."""
    answers: dict[str, list[str | None]]
    """By column: the lines that were reached, and their ``answer``, if they have one."""
    n_validated: int
    """As in `Wave`."""

    def added_to(self, periods: Periods) -> Transitions:
        """A subject who was in no wave's table had no chance."""
        log, answers = periods.log, pd.DataFrame(self.answers, dtype=object)
        if count_validated(log) != self.n_validated:
            raise InputError(
                f"The table had {self.n_validated:,} validated rows when the review was planned, and now has "
                f"{count_validated(log):,}. The chances rest on those, so put that column back as it was."
            )
        code = pd.Index(periods.action_names).get_indexer(pd.Index(answers["answer"]))
        if len(unknown := answers["answer"][code < 0].dropna()):
            raise InputError(
                f"A chart says {unknown.iloc[0]!r}, which is no action now. List it in columns.actions."
            )
        ids = pd.Index([spelt(own) for own in log.subject_ids])
        chance = pd.Series(self.chances).reindex(ids, fill_value=0.0).to_numpy()
        is_asked, is_used = ids.isin(answers["subject"]), np.zeros(len(answers), dtype=bool)

        def with_answers(rows: Rows) -> Rows:
            at = np.flatnonzero(is_asked[rows.subject])
            keys = periods.of(rows, at).drop(columns="until", errors="ignore")
            line = pd.MultiIndex.from_frame(answers.reindex(columns=keys.columns)).get_indexer(
                pd.MultiIndex.from_frame(keys)
            )
            validated, is_used[line[line >= 0]] = rows.validated_action.copy(), True
            validated[at[line >= 0]] = code[line[line >= 0]]
            before = validated >= 0 if rows.validation_requested is None else rows.validation_requested
            return replace(
                rows,
                validated_action=validated,
                validation_chance=chance[rows.subject],
                validation_requested=before | is_asked[rows.subject],
            )

        assert log.incomplete is not None
        log = replace(with_answers(log), incomplete=with_answers(log.incomplete))
        if not is_used[code >= 0].any():
            raise InputError(
                "No answer of the chart review is about a subject and time that the study now has. Put back "
                "the ids and times that it was planned with, or give the study another name."
            )
        unused = ((code >= 0) & ~is_used).any()
        note = "Some answers of the chart review are about periods that this analysis does not have."
        return replace(log, notes=(*log.notes, note) if unused else log.notes)


def validated_subjects(log: Transitions) -> Ints:
    """The subject of each validated row, complete or not."""
    parts = (own for own in (log, log.incomplete) if own is not None)
    return np.concatenate([own.subject[own.validated_action >= 0] for own in parts])


def count_validated(log: Transitions) -> int:
    return len(validated_subjects(log))
