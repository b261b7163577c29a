"""The rows of the study, counted; and the notes on what was left out or assumed."""

import numpy as np
import pandas as pd

from unseen.disclosure import Group
from unseen.report.aggregates import split
from unseen.report.blocks import Block, Bullets, Section, Table, numbers, words
from unseen.report.study import Study
from unseen.report.wording import capitalised, number, with_shares
from unseen.transitions import REASONS


def notes(study: Study) -> Section | None:
    lines = [*study.description.notes, *study.evaluation.notes]
    return Section("notes", "Notes", [Bullets(lines)]) if lines else None


def cohort(study: Study) -> Section:
    description, log, rule, size = study.description, study.steps, study.rule, study.size
    episodes, rows = f"{study.terms.episode_noun}s", f"{capitalised(study.terms.step)}s"
    blocks: list[Block] = []
    if left_out := {reason: rule.count(group) for reason, group in _left_out(study).items()}:
        columns = [
            words("Reason", map(capitalised, left_out)),
            numbers("Rows", map(number, left_out.values())),
        ]
        data = pd.DataFrame({"reason": list(left_out), "rows": pd.array(list(left_out.values()), "Int64")})
        blocks.append(Table("left_out", f"Rows that are not used as {rows.lower()}.", columns, data))

    facts = {
        capitalised(study.subjects): number(size["subjects"]),
        capitalised(episodes): number(size["episodes"]),
        rows: number(size["steps"]),
    }
    for action, taken in zip(study.actions, with_shares(rule, study.by_action), strict=True):
        facts[f"{rows} recorded as “{action}”"] = taken
    facts |= description.cohort if size["subjects"] else {}
    facts |= {label: with_shares(rule, groups)[0] for label, groups in description.cohort_counts.items()}
    if study.evaluation.horizon and log.incomplete is not None and len(log.incomplete):
        blank = rule.count(Group.of(log.incomplete.subject))
        facts[f"Further {rows.lower()}, with no recorded action"] = number(blank)
    if (checked := log.validated_action >= 0).any():
        facts[f"{rows} with a validated action"] = with_shares(rule, split(checked, log.subject))[0]
    blocks.append(Table("cohort", "The cohort.", [words("Count", facts), numbers("Value", facts.values())]))
    return Section("cohort", "Cohort", blocks)


def _left_out(study: Study) -> dict[str, Group]:
    """Under a horizon, a row that makes no whole transition is still used for what it holds."""
    rows = {**study.log.left_out, **{row.reason: row.rows for row in study.description.left_out}}
    groups, kept = {reason: study.rows.group(n) for reason, n in rows.items()}, study.log.incomplete
    if study.evaluation.horizon is not None:
        return {reason: group for reason, group in groups.items() if reason not in REASONS}
    if kept is not None:
        groups |= {REASONS[i]: Group.of(kept.subject[kept.reason == i]) for i in np.unique(kept.reason)}
    return groups
