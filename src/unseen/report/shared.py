"""A study's results as they may be shared: without the figures from which a small count would follow."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unseen.disclosure import SHARED, Group
from unseen.evaluation.diagnostics.shared import shared_figures
from unseen.evaluation.results import USUAL_CARE, Forecast, TypeResults
from unseen.report.aggregates import counts_a_few, moves_the_total
from unseen.report.study import Study

WITH_USUAL_CARE = ("versus_usual_care", "confounding", "confounding_benchmarks", "variance", "subgroups")
"""The tables whose rows may be a policy minus usual care."""


def for_sharing(study: Study) -> Study:
    found = study.evaluation
    changes = {
        "diagnostics": shared_figures(found.diagnostics, study.steps),
        "overlap": _overlap(study),
        "types": _types(study),
        **(_without_usual_care(study) if _usual_care_counts_a_few(study) else _curves(study)),
    }
    return replace(study, evaluation=replace(found, **changes), forecast=_forecast(study.forecast))


def _usual_care_counts_a_few(study: Study) -> bool:
    """Without a horizon its value is no mean of the subjects' totals."""
    log = study.steps
    if study.evaluation.horizon is None:
        return SHARED.is_few(log.n_subjects)
    return counts_a_few(log, np.ones(log.n_episodes, dtype=bool), SHARED)


def _without_usual_care(study: Study) -> dict[str, Any]:
    """A policy's value and its contrast with usual care would give that back."""
    found, changes = study.evaluation, {}
    for name in WITH_USUAL_CARE:
        if len(table := getattr(found, name)):
            changes[name] = table[(table["versus"] != USUAL_CARE) & (table["policy"] != USUAL_CARE)]
    curves = {"curve": found.curve[:0], "usual_care_curve": found.usual_care_curve[:0]}
    return changes | curves | {"usual_care": found.usual_care * math.nan}


def _curves(study: Study) -> dict[str, Any]:
    """A rise of usual care's curve, times the subjects, is their events. So a point waits until enough have
    had one since the last, as a rounded Kaplan-Meier curve does, and leaves enough for the horizon."""
    found, log = study.evaluation, study.steps
    if len(steps := sorted(found.curve["step"].unique())) < 2:
        return {}
    when = moves_the_total(log)
    when, who = when[when >= 0], log.subject[when >= 0]

    def is_few(after: int, until: int) -> bool:
        return SHARED.is_few(len(np.unique(who[(when > after) & (when <= until)])))

    kept = [-1]
    for step in steps[:-1]:
        if not (is_few(kept[-1], step) or is_few(step, steps[-1])):
            kept.append(step)
    tables = {"curve": found.curve, "usual_care_curve": found.usual_care_curve}
    return {name: table[table["step"].isin([*kept, steps[-1]])] for name, table in tables.items()}


def _overlap(study: Study) -> pd.DataFrame:
    """Where a few subjects carry a policy's weights, their mean and their spread count them."""
    table = study.evaluation.overlap.drop(columns="bounded_rows", errors="ignore")
    if table.empty:
        return table
    size = table["effective_size"].map(SHARED.rounded, na_action="ignore")
    shown = table.assign(
        effective_size=size,
        effective_share=size / max(SHARED.rounded(study.rows.total), 1),
        effective_subjects=table["effective_subjects"].map(SHARED.rounded, na_action="ignore"),
        unsupported_share=[SHARED.share(share, study.rows) for share in table["unsupported_share"]],
    )
    figures = shown.columns.drop(["policy", "estimator"])
    shown[figures] = shown[figures].astype(float).round(3)
    shown.loc[table["effective_subjects"].map(SHARED.is_few).astype(bool), figures] = math.nan
    return shown


def _types(study: Study) -> TypeResults:
    found, n, changes = study.evaluation.types, study.log.n_subjects, {}
    if len(table := found.selection):
        shares = [SHARED.share(share, study.everybody) for share in table["smallest_share"]]
        changes["selection"] = table.assign(smallest_share=shares)
    if len(table := found.clarity):
        counts = (table[["share_clear", "agreement"]] * n).map(SHARED.rounded, na_action="ignore")
        changes["clarity"] = table.assign(**(counts / max(SHARED.rounded(n), 1)))
    for name in ("responses", "learned_actions"):
        if len(table := getattr(found, name)):
            changes[name] = table[~table["action"].map(str).isin(study.rare_actions)]
    return replace(found, **changes)  # type: ignore[arg-type]


def _forecast(forecast: Forecast | str) -> Forecast | str:
    """Its first point is at the charts so far, and its last at all subjects."""
    if isinstance(forecast, str):
        return forecast
    charts = [SHARED.count(Group.of_subjects(n)) or 0 for n in forecast.widths["charts"]]
    widths = forecast.widths.assign(charts=charts).query("charts > 0").drop_duplicates("charts")
    return replace(forecast, widths=widths, n_asked=SHARED.count(Group.of_subjects(forecast.n_asked)) or 0)
