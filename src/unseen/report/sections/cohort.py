"""The rows of the study, counted; and the notes on what was left out or assumed."""

import numpy as np
import pandas as pd

from unseen.report.aggregates import MIN_GROUP, WITHHELD
from unseen.report.blocks import Block, Bullets, Section, Table, numbers, words
from unseen.report.study import Study
from unseen.report.wording import capitalised, percent
from unseen.transitions import REASONS


def notes(study: Study) -> Section | None:
    lines = [*study.description.notes, *study.evaluation.notes]
    return Section("notes", "Notes", [Bullets(lines)]) if lines else None


def cohort(study: Study) -> Section:
    description, log = study.description, study.steps
    episodes, rows = f"{study.terms.episode_noun}s", f"{capitalised(study.terms.step)}s"
    blocks: list[Block] = []
    if left_out := _left_out(study):
        columns = [
            words("Reason", map(capitalised, left_out)),
            numbers("Rows", (f"{n:,}" for n in left_out.values())),
        ]
        data = pd.DataFrame(left_out.items(), columns=["reason", "rows"])
        blocks.append(Table("left_out", f"Rows that are not used as {rows.lower()}.", columns, data))

    taken = np.bincount(log.action.astype(int), minlength=log.n_actions)
    facts = {
        capitalised(study.subjects): f"{log.n_subjects:,}",
        capitalised(episodes): f"{len(log.initial_state):,}",
        rows: f"{len(log):,}",
        **{
            f"{rows} recorded as “{action}”": f"{n:,} ({percent(n / len(log))})"
            for action, n in zip(study.actions, taken, strict=True)
        },
        **description.cohort,
    }
    if study.evaluation.horizon and log.incomplete is not None and (blank := len(log.incomplete)):
        is_few = len(np.unique(log.incomplete.subject)) < MIN_GROUP
        facts[f"Further {rows.lower()}, with no recorded action"] = WITHHELD if is_few else f"{blank:,}"
    if checked := study.evaluation.counts["validated"]:
        facts[f"{rows} with a validated action"] = f"{checked:,} ({percent(checked / len(log))})"
    blocks.append(Table("cohort", "The cohort.", [words("Count", facts), numbers("Value", facts.values())]))
    return Section("cohort", "Cohort", blocks)


def _left_out(study: Study) -> dict[str, int]:
    """Under a horizon, a row that makes no whole transition is still used for what it holds."""
    rows = {**study.log.left_out, **{row.reason: row.rows for row in study.description.left_out}}
    return {
        reason: n for reason, n in rows.items() if study.evaluation.horizon is None or reason not in REASONS
    }
