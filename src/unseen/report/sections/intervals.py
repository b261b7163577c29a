"""Tables and forest plots of estimates and contrasts, shared by the sections that show them."""

import math
from collections.abc import Iterable

import pandas as pd

from unseen.evaluation.results import USUAL_CARE
from unseen.report.blocks import Cell, Table, numbers, verdicts, words
from unseen.report.comparisons import Row, believable, clear, favours_policy, leading_estimator
from unseen.report.figures.forest import Group, Interval, forest
from unseen.report.study import Study
from unseen.report.wording import Scale, capitalised, type_name

MOST_GROUPS = 15
"""Beyond this many pairs of policies, a figure gives way to the table."""


def title(row: Row) -> str:
    return f"{row['policy']} − {row['versus']}" if "versus" in row else str(row["policy"])


def written(study: Study, row: Row) -> str:
    return study.scale.interval(_point(row), row["lower"], row["upper"], signed="versus" in row)


def grouped(table: pd.DataFrame) -> list[list[Row]]:
    """The rows of each policy or pair of policies, in order of first appearance."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in table.to_dict("records"):
        groups.setdefault((row["policy"], row.get("versus", "")), []).append(row)
    return list(groups.values())


def once(labels: Iterable[str]) -> list[str]:
    """Blank out a label that repeats the one above it."""
    names = list(labels)
    return [name if name != above else "" for name, above in zip(names, [None, *names], strict=False)]


def true_value(study: Study, row: Row) -> tuple[float, float] | None:
    """What the row estimates, according to the simulator, and that figure's Monte Carlo error."""
    truth = study.true_values
    first, second = (row["policy"], row.get("type")), (row.get("versus", ""), row.get("type"))
    if "versus" not in row:
        return truth.get(first)
    if first not in truth or second not in truth:
        return None
    return truth[first][0] - truth[second][0], math.hypot(truth[first][1], truth[second][1])


def written_truth(study: Study, row: Row) -> Cell:
    if (truth := true_value(study, row)) is None:
        return Cell()
    value, error = truth
    text = f"{study.scale.number(value, signed='versus' in row)} ± {Scale.for_errors([error]).number(error)}"
    return Cell(text, "" if row["lower"] <= value <= row["upper"] else "outside the interval")


def interval_plot(study: Study, table: pd.DataFrame, by: str = "estimator", bold: str | None = None) -> str:
    """Values around usual care, or contrasts around zero. ``by`` is the column that tells rows apart.

    The estimator in ``bold`` is by default the leading one.
    """
    leading = bold or (leading_estimator(study) if by == "estimator" else None)

    def drawn(row: Row) -> Interval:
        ends, truth = (_point(row), row["lower"], row["upper"]), true_value(study, row)
        label, text = _label(study, row, by), written(study, row)
        return Interval(
            label, *ends, row["verdict"], text, row["estimator"] == leading, truth[0] if truth else None
        )

    groups = [Group(title(rows[0]), list(map(drawn, rows))) for rows in grouped(table)]
    usual = study.evaluation.usual_care.iloc[0]
    yardstick = float(usual["upper"] - usual["lower"])
    if "versus" in table:
        side = "negative" if study.description.lower_is_better else "positive"
        axis = f"Difference in {study.value_name} ({side} favours the first)"
        return forest(groups, axis, 0.0, "no difference", yardstick)
    axis = f"{capitalised(study.value_name)} ({study.direction} is better)"
    return forest(groups, axis, float(usual["value"]), USUAL_CARE, yardstick)


def interval_table(
    study: Study, name: str, caption: str, table: pd.DataFrame, by: str = "estimator"
) -> Table:
    """Estimates or contrasts with their verdicts, and the truth where a simulator gives it."""
    rows = [row for group in grouped(table) for row in group]
    contrasts = "versus" in table
    columns = [
        words("Contrast" if contrasts else "Policy", once(map(title, rows))),
        words(capitalised(by), (_label(study, row, by) for row in rows)),
        numbers(
            f"{'Difference' if contrasts else 'Value'} ({study.interval_name})",
            (written(study, row) for row in rows),
        ),
        verdicts("Verdict", (row["verdict"] for row in rows)),
    ]
    if contrasts:
        columns.append(words("Favours", (_favoured(study, row) for row in rows)))
    columns.append(numbers("SE", (study.scale.number(row["se"]) for row in rows)))
    if any(true_value(study, row) for row in rows):
        columns.append(numbers("Truth ± MC error", (written_truth(study, row) for row in rows)))
    return Table(name, caption, columns, table, folded=len(rows) > 60)


def _point(row: Row) -> float:
    return float(row["difference" if "versus" in row else "value"])


def _label(study: Study, row: Row, by: str) -> str:
    if by == "estimator":
        return study.estimator_name(row[by])
    return type_name(row[by]) if by == "type" else str(row[by])


def _favoured(study: Study, contrast: Row) -> str:
    if not believable(contrast):
        return "not ranked"
    if not clear(contrast):
        return "neither clearly"
    return str(contrast["policy" if favours_policy(study, contrast) else "versus"])
