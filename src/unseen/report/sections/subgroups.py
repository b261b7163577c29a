"""One contrast within subgroups: a forest plot, and its table."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from unseen.evaluation.groups import subgroup_levels
from unseen.evaluation.results import USUAL_CARE
from unseen.report.aggregates import counts_a_few, shown_groups
from unseen.report.blocks import Block, Cell, Figure, Paragraph, Section, Table, numbers, words
from unseen.report.comparisons import Row, both_ways, described_estimator, named, ratio, rows_of
from unseen.report.contrasts import planned_pair
from unseen.report.figures.forest import Group
from unseen.report.sections.intervals import contrast_plot, difference_heading, drawn, once, written
from unseen.report.study import Study
from unseen.report.wording import MISSING, capitalised

LEAST_P_VALUE = 0.001
"""As journals print them."""


def subgroups(study: Study) -> Section | None:
    if not (every := _of_the_pair(study, study.evaluation.subgroups)):
        return None
    rows, found, (first, second) = list(_shown(study, every)), study.evaluation, planned_pair(study)
    overall = [*_of_the_pair(study, found.contrasts), *_of_the_pair(study, found.versus_usual_care)]
    groups = [Group("Overall", [replace(drawn(study, overall[0], "All"), leading=True, truth=None)])]
    for name in dict.fromkeys(row["subgroup"] for row in rows):
        own = [row for row in rows if row["subgroup"] == name]
        intervals = (drawn(study, row, f"{row['level']} (n = {row['episodes']:,})") for row in own)
        heading = f"{name}: p for interaction {_p_value(own[0], '= ')}"
        groups.append(Group(heading, [replace(interval, truth=None) for interval in intervals]))
    caption = (
        f"{named(first)} against {named(second)} by what was known at time zero, with "
        f"{study.interval_name}s, by the {study.estimator_name(described_estimator(study))} estimator. "
        "Interaction is tested on the scale of differences, and no p-value is adjusted. n counts "
        f"{study.terms.episode}s."
    )
    blocks: list[Block] = [Figure("subgroups", caption, contrast_plot(study, groups))] if rows else []
    if len(rows) < len(every):
        blocks.append(
            Paragraph(f"A level is left out where it would describe {study.few}, or give one away.")
        )
    return Section("subgroups", "Subgroups", blocks)


def subgroup_table(study: Study) -> list[Table]:
    if not (rows := list(_shown(study, _of_the_pair(study, study.evaluation.subgroups)))):
        return []
    names = once(row["subgroup"] for row in rows)
    columns = [
        words("Subgroup", names),
        words("Level", (row["level"] for row in rows)),
        numbers(f"{capitalised(study.terms.episode)}s", (f"{row['episodes']:,}" for row in rows)),
        numbers(difference_heading(study), (written(study, row) for row in rows)),
        *[numbers("Risk ratio", (ratio(row) or MISSING for row in rows))] * study.terms.is_risk,
        numbers(
            "p for interaction", (_p_value(row) * bool(name) for row, name in zip(rows, names, strict=True))
        ),
        words(
            "Verdict",
            (Cell("", row["reason"] * (row["verdict"] != "supported"), row["verdict"]) for row in rows),
        ),
    ]
    return [Table("subgroups", "The subgroups' figures.", columns, pd.DataFrame(rows))]


def _of_the_pair(study: Study, table: pd.DataFrame) -> list[Row]:
    rows = both_ways(rows_of(table, described_estimator(study)))
    return [row for row in rows if (row["policy"], row["versus"]) == planned_pair(study)]


def _shown(study: Study, rows: list[Row]) -> Iterator[Row]:
    """With their labels and their sizes."""
    log = study.steps
    for subgroup in dict.fromkeys(row["subgroup"] for row in rows):
        members = np.array(list(subgroup_levels(subgroup, log).values()))
        sizes = np.array([len(np.unique(log.initial_subject[own])) for own in members])
        if USUAL_CARE in planned_pair(study) and log.horizon is not None:
            # A difference and a ratio give usual care's risk in the level.
            sizes[[counts_a_few(log, own, study.rule) for own in members]] = 1
        shown = shown_groups(sizes, study.rule)
        own = [row for row in rows if row["subgroup"] == subgroup]
        is_yes_or_no = {0, 1} <= {row["level"] for row in own} and not any(row["level"] == 2 for row in own)
        for row, size in compress(zip(own, members.sum(axis=1), strict=True), shown):
            plain = {0: "no", 1: "yes"}.get(row["level"]) if is_yes_or_no else None
            name = study.level_name(subgroup, row["level"], plain)
            yield row | {
                "subgroup": study.variable_name(subgroup),
                "level": name,
                "episodes": study.rule.rounded(size),
            }


def _p_value(row: Row, equals: str = "") -> str:
    if not math.isfinite(p_value := row["p_interaction"]):
        return MISSING
    return f"< {LEAST_P_VALUE}" if p_value < LEAST_P_VALUE else f"{equals}{p_value:.{2 + (p_value < 0.1)}f}"
