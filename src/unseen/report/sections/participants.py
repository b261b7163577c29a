"""Who took part: the flow diagram, and the table of their characteristics at time zero."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from unseen.evaluation.results import USUAL_CARE
from unseen.report import aggregates
from unseen.report.aggregates import MIN_GROUP, WITHHELD
from unseen.report.arms import arms
from unseen.report.blocks import Block, Figure, Section, Table, numbers, words
from unseen.report.figures.flow import Box, flow
from unseen.report.study import Study
from unseen.report.wording import capitalised, count, quoted

MOST_ARMS, LONG_TABLE = 3, 60


def participants(study: Study) -> Section:
    blocks: list[Block] = [_flow(study)]
    if table := _table_1(study):
        blocks.append(table)
    return Section("participants", "Participants", blocks)


def _flow(study: Study) -> Figure:
    description, log = study.description, study.log
    size = count(log.n_subjects, description.subject_noun)
    if (n := len(log.initial_subject)) != log.n_subjects:
        size += f", with {count(n, study.terms.episode)}"
    chain = [*_selection(*_remaining(study)), Box([f"Eligible: {size}"])]
    boxes = [
        Box(
            [
                quoted(name),
                f"{own.began} began it",
                *[f"{own.events} events while on it"] * study.terms.is_risk,
            ]
        )
        for name, own in arms(study).items()
        if name != USUAL_CARE
    ]
    caption = "Who took part. Each exclusion is counted under the first criterion that is not met."
    if boxes:
        caption += " One who has the action of several strategies at time zero begins them all."
        caption += f" The first {MOST_ARMS} are drawn." * (len(boxes) > MOST_ARMS)
    lines = pd.DataFrame({"line": [line for box in (*chain, *boxes) for line in box.lines]})
    return Figure("flow", caption, flow(chain, boxes[:MOST_ARMS]), lines)


def _remaining(study: Study) -> tuple[list[tuple[str, int]], str]:
    """All episodes, and those that each rule leaves: the source's, then the study's. Also their noun."""
    description, noun = study.description, study.description.episode_noun
    remaining = [(step.rule, step.remaining) for step in description.attrition]
    if (enrolment := study.log.enrolment) is not None:
        own = list(zip(enrolment.flow["rule"], enrolment.flow["episodes"], strict=True))
        if not remaining and enrolment.flow["episodes"].equals(enrolment.flow["subjects"]):
            noun = description.subject_noun
        remaining += own[bool(remaining) :]
    return remaining, noun


def _selection(remaining: Sequence[tuple[str, int]], noun: str) -> Iterator[Box]:
    """Criteria share a line until no line is of a few, since the totals would give a withheld one away."""
    if not remaining:
        return
    start, total = remaining[0][1], remaining[0][1] - remaining[-1][1]
    if 0 < total < MIN_GROUP:
        yield Box([f"Assessed for eligibility: {WITHHELD}"])
        yield Box([f"Excluded: fewer than {MIN_GROUP}"], is_exclusion=True)
        return
    yield Box([f"Assessed for eligibility: {count(start, noun)}"])
    lines: list[tuple[str, int]] = []
    for (_, before), (rule, after) in pairwise(remaining):
        lines += [(quoted(rule), before - after)] if before > after else []
        if len(lines) > 1 and min(lines[-1][1], lines[-2][1]) < MIN_GROUP:
            (first, some), (second, more) = lines[-2:]
            lines[-2:] = [(f"{first} or {second}", some + more)]
    if lines:
        yield Box(
            [f"Excluded: {total:,}, for not meeting", *(f"{rule}: {n:,}" for rule, n in lines)],
            is_exclusion=True,
        )


def _table_1(study: Study) -> Table | None:
    log, episode = study.log, study.terms.episode
    groups, has_joined = aggregates.first_actions(log)
    sizes = np.bincount(groups)
    shown = aggregates.shown_members(groups, log.initial_subject, len(sizes))
    if log.n_subjects < MIN_GROUP:
        return None
    counts = [f"{n:,}" if flag else WITHHELD for n, flag in zip(sizes, shown, strict=True)]
    lines = [(f"{capitalised(episode)}s", [f"{len(groups):,}", *counts])]
    for column in _characteristics(study):
        by_action = dict(aggregates.baseline_by_group(log, column, groups))
        for level, overall in aggregates.baseline_by_group(log, column, 0 * groups):
            lines.append((study.variable_name(column, level), [*overall, *by_action[level]]))
    headings = [
        "All",
        *map(quoted, study.actions),
        "None recorded" + " or used" * (log.enrolment is not None),
    ]
    columns = [words("Characteristic", (name for name, _ in lines))]
    columns += [
        numbers(headings[i], (cells[i] for _, cells in lines)) for i in (0, *np.flatnonzero(sizes) + 1)
    ]
    caption = (
        "Characteristics at time zero, by first recorded action: median (quartiles), or n (% of the column)."
    )
    caption += " Quartiles and percentages have the sampling weights." * (log.weight is not None)
    caption += f" The largest column also holds the few {episode}s with no recorded action." * has_joined
    if any(WITHHELD in cells for _, cells in lines):
        few = count(MIN_GROUP, study.description.subject_noun)
        caption += f" A figure is withheld where it would describe fewer than {few}, or give one away."
    return Table("baseline", caption, columns, folded=len(lines) > LONG_TABLE)


def _characteristics(study: Study) -> list[str]:
    """Not those of our own making that are the same for all."""
    first = study.log.initial_state
    names = [name for name in study.description.variable_names if name in first]
    names = names or list(first.columns)
    return [name for name in names if name not in study.log.derived or first[name].nunique(dropna=False) > 1]
