"""Who took part: the flow diagram, and the table of their characteristics at time zero."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from unseen.disclosure import SHARED, WITHHELD, Group
from unseen.evaluation.results import USUAL_CARE
from unseen.report import aggregates
from unseen.report.arms import arms
from unseen.report.blocks import Block, Figure, Paragraph, Section, Table, numbers, words
from unseen.report.figures.flow import Box, flow
from unseen.report.study import Study
from unseen.report.wording import capitalised, count, number, quoted

MOST_ARMS, LONG_TABLE = 3, 60


def participants(study: Study) -> Section:
    blocks: list[Block] = [flow_diagram(study), *table_1(study)]
    text = (
        f"Counts on this page are rounded to the nearest {SHARED.unit}, so they need not add up. One of "
        f"{study.few} is withheld, and those are counted with the largest group beside them, or else that is "
        "withheld too. The exact counts stay with the data."
    )
    return Section("participants", "Participants", [*blocks, Paragraph(text)])


def flow_diagram(study: Study) -> Figure:
    subjects, episodes = study.size["subjects"], study.size["episodes"]
    size = WITHHELD if subjects is None else count(subjects, study.description.subject_noun)
    if episodes and episodes != subjects:
        size += f", with {count(episodes, study.terms.episode)}"
    chain = [*_selection(study), Box([f"Eligible: {size}"])]
    boxes = [
        Box(
            [
                quoted(name),
                f"Began it: {own.began}",
                *[f"Events while on it: {own.events}"] * study.terms.is_risk,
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


def _exclusions(study: Study) -> Iterator[tuple[str, Group]]:
    """The episodes that each rule removes: the source's, and then the study's."""
    for before, step in pairwise(study.description.attrition):
        removed = before.remaining - step.remaining
        yield quoted(step.rule), Group(removed, removed if step.subjects is None else step.subjects)
    if (enrolment := study.log.enrolment) is not None:
        for earlier, row in pairwise(enrolment.flow.to_dict("records")):
            least = study.episodes.group(earlier["episodes"] - row["episodes"])
            subjects = max(least.subjects, earlier["subjects"] - row["subjects"])
            yield quoted(row["rule"]), Group(least.size, subjects)


def _selection(study: Study) -> Sequence[Box]:
    """Criteria share a line until no line is of a few."""
    description, enrolment, rule = study.description, study.log.enrolment, study.rule
    noun = description.episode_noun
    if description.attrition:
        start = description.attrition[0].remaining
    elif enrolment is not None:
        start = int(enrolment.flow["episodes"].iloc[0])
        noun = description.subject_noun if start == enrolment.flow["subjects"].iloc[0] else noun
    else:
        return []
    lines: list[tuple[str, Group]] = []
    for name, group in _exclusions(study):
        if group.size and lines and any(rule.is_few(own.subjects) for own in (group, lines[-1][1])):
            earlier, (size, subjects) = lines.pop()
            name, group = f"{earlier} or {name}", Group(size + group.size, subjects + group.subjects)
        lines += [(name, group)] * bool(group.size)
    if study.size["subjects"] is None or any(rule.is_few(group.subjects) for _, group in lines):
        return [
            Box([f"Assessed for eligibility: {WITHHELD}"]),
            Box([f"Excluded: {WITHHELD}"], is_exclusion=True),
        ]
    total = rule.rounded(sum(group.size for _, group in lines))
    reasons = (f"{name}: {number(rule.count(group))}" for name, group in lines)
    return [
        Box([f"Assessed for eligibility: {count(rule.rounded(start), noun)}"]),
        *[Box([f"Excluded: {total:,}, for not meeting", *reasons], is_exclusion=True)] * bool(lines),
    ]


def table_1(study: Study) -> list[Table]:
    log, episode, rule = study.log, study.terms.episode, study.rule
    if study.size["subjects"] is None:
        return []
    first = aggregates.first_actions(log)
    groups = aggregates.groups_by(first, log.initial_subject, log.n_actions + 1)
    places = np.array([-1 if place is None else place for place in rule.places(groups)])[first]
    shown = {i: n for i, n in enumerate(rule.counts(groups)) if n}
    cohorts = [np.ones(len(first), dtype=bool), *(places == i for i in shown)]
    lines = [(f"{capitalised(episode)}s", list(map(number, (study.size["episodes"], *shown.values()))))]
    for column in _characteristics(study):
        found = aggregates.baseline(log, column, cohorts, rule)
        lines += [(study.variable_name(column, level), cells) for level, cells in found]
    names = [*map(quoted, study.actions), "None recorded" + " or used" * (log.enrolment is not None)]
    columns = [words("Characteristic", (name for name, _ in lines))]
    for i, heading in enumerate(["All", *(names[i] for i in shown)]):
        columns.append(numbers(heading, (cells[i] for _, cells in lines)))
    caption = (
        "Characteristics at time zero, by first recorded action: median (quartiles), or n (% of the column)."
    )
    caption += " Quartiles and percentages have the sampling weights." * (log.weight is not None)
    if (places != first).any():
        rest = "nor has the commonest" if (places < 0).any() else "and they are in the largest"
        caption += f" A first action of {study.few} has no column, {rest}."
    return [Table("baseline", caption, columns, folded=len(lines) > LONG_TABLE)]


def _characteristics(study: Study) -> list[str]:
    """Not those of our own making that are the same for all."""
    first = study.log.initial_state
    names = [name for name in study.description.variable_names if name in first]
    names = names or list(first.columns)
    return [name for name in names if name not in study.log.derived or first[name].nunique(dropna=False) > 1]
