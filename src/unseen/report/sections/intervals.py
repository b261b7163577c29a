"""Tables and forest plots of estimates and contrasts, shared by the sections that show them."""

from collections.abc import Iterable, Mapping

import pandas as pd

from unseen.report.answer import Row, believable, clear, favours_policy
from unseen.report.blocks import Cell, Column, Table, numbers, verdicts, words
from unseen.report.figures.forest import Interval
from unseen.report.study import Study
from unseen.report.wording import Scale

Truth = Mapping[str, tuple[float, float]]


def point(row: Row) -> float:
    return float(row["difference" if "versus" in row else "value"])


def title(row: Row) -> str:
    return f"{row['policy']} − {row['versus']}" if "versus" in row else str(row["policy"])


def written(study: Study, row: Row) -> str:
    return study.scale.interval(point(row), row["lower"], row["upper"], signed="versus" in row)


def interval(study: Study, row: Row, label: str, *, leading: bool = False) -> Interval:
    return Interval(
        label, point(row), row["lower"], row["upper"], row["verdict"], written(study, row), leading
    )


def grouped(table: pd.DataFrame) -> list[list[Row]]:
    """The rows of each policy or pair of policies, in order of first appearance."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in table.to_dict("records"):
        groups.setdefault((row["policy"], row.get("versus", "")), []).append(row)
    return list(groups.values())


def true_value(truth: Truth, row: Row) -> float | None:
    """The simulator's value of the row's policy, or its difference from the other one's."""
    if row["policy"] not in truth or row.get("versus", row["policy"]) not in truth:
        return None
    return truth[row["policy"]][0] - (truth[row["versus"]][0] if "versus" in row else 0.0)


def reading(study: Study, contrast: Row) -> str:
    """What a contrast says, unless its verdict forbids a comparison."""
    if not believable(contrast):
        return "not ranked"
    if not clear(contrast):
        return "no clear difference"
    return f"favours {contrast['policy' if favours_policy(study, contrast) else 'versus']}"


def interval_table(study: Study, name: str, caption: str, table: pd.DataFrame, truth: Truth) -> Table:
    """Estimates or contrasts with their verdicts, and the truth where a simulator gives it."""
    rows = [row for group in grouped(table) for row in group]
    contrasts = "versus" in table
    columns = [
        words("Contrast" if contrasts else "Policy", once(map(title, rows))),
        words("Estimator", (study.estimator_name(row["estimator"]) for row in rows)),
        numbers(
            f"{'Difference' if contrasts else 'Value'} ({study.interval_name})",
            (written(study, row) for row in rows),
        ),
        numbers("SE", (study.scale.number(row["se"]) for row in rows)),
        verdicts("Verdict", (row["verdict"] for row in rows)),
    ]
    if contrasts:
        columns.append(words("Reading", (reading(study, row) for row in rows)))
    if any(true_value(truth, row) is not None for row in rows):
        columns.append(_truth_column(study, truth, rows))
    return Table(name, caption, columns, table)


def once(labels: Iterable[str]) -> list[str]:
    """Blank out a label that repeats the one above it."""
    names = list(labels)
    return [name if name != above else "" for name, above in zip(names, [None, *names], strict=False)]


def _truth_column(study: Study, truth: Truth, rows: list[Row]) -> Column:
    def cell(row: Row) -> Cell:
        if (value := true_value(truth, row)) is None:
            return Cell()
        error = sum(truth[row[key]][1] ** 2 for key in ("policy", "versus") if key in row) ** 0.5
        text = (
            f"{study.scale.number(value, signed='versus' in row)} ± {Scale.for_errors([error]).number(error)}"
        )
        return Cell(text, "" if row["lower"] <= value <= row["upper"] else "outside the interval")

    return numbers("Truth ± MC error", map(cell, rows))
