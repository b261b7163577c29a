"""Tables and forest plots of estimates and contrasts, shared by the sections that show them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from unseen.disclosure import WITHHELD
from unseen.evaluation.results import USUAL_CARE
from unseen.report.blocks import Cell, Table, numbers, verdicts, words
from unseen.report.comparisons import (
    Row,
    believable,
    clear,
    ends,
    favours_policy,
    leading_estimator,
    quoted_numbers,
    range_of,
    ratio,
    usual_care,
)
from unseen.report.figures.forest import Group, Interval, forest
from unseen.report.study import Study
from unseen.report.wording import MISSING, capitalised, type_name

MOST_GROUPS = 15
"""Beyond this many pairs of policies, a figure gives way to the table."""


def title(row: Row) -> str:
    return f"{row['policy']} − {row['versus']}" if "versus" in row else str(row["policy"])


def written(study: Study, row: Row) -> str:
    if row["policy"] == USUAL_CARE and study.withholds_usual_care:
        return WITHHELD
    return study.scale.interval(*quoted_numbers(row), signed="versus" in row)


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
    spread = study.scale.for_errors([error]).number(error).removesuffix("%")
    text = f"{study.scale.number(value, signed='versus' in row)} ± {spread}"
    return Cell(text, "outside the interval" * (value < row["lower"] or value > row["upper"]))


def interval_plot(study: Study, table: pd.DataFrame, by: str = "estimator", bold: str | None = None) -> str:
    """Values around usual care, or contrasts around zero. ``by`` is the column that tells rows apart.

    The estimator in ``bold`` is by default the leading one.
    """
    leading = bold or (leading_estimator(study) if by == "estimator" else None)

    def interval(row: Row) -> Interval:
        return replace(drawn(study, row, _label(study, row, by)), leading=row["estimator"] == leading)

    groups, terms = [Group(title(rows[0]), list(map(interval, rows))) for rows in grouped(table)], study.terms
    if "versus" in table:
        return contrast_plot(study, groups)
    axis = f"{capitalised(terms.value)}{terms.when} ({_before(terms.unit)}{study.direction} is better)"
    return forest(
        groups, axis, study.scale.factor * usual_care(study)["value"], USUAL_CARE, _yardstick(study)
    )


def drawn(study: Study, row: Row, label: str) -> Interval:
    factor = study.scale.factor
    value, lower, upper = (factor * number for number in ends(row))
    truth = factor * found[0] if (found := true_value(study, row)) else None
    span = tuple(factor * end for end in range_of(row))
    return Interval(label, value, lower, upper, row["verdict"], written(study, row), False, truth, span)


def contrast_plot(study: Study, groups: Sequence[Group]) -> str:
    terms, side = study.terms, "negative" if study.description.lower_is_better else "positive"
    axis = f"Difference in {terms.value} ({_before(terms.difference_unit)}{side} favours the first)"
    return forest(groups, axis, 0.0, "no difference", _yardstick(study))


def _yardstick(study: Study) -> float:
    return float(study.scale.factor * (usual_care(study)["upper"] - usual_care(study)["lower"]))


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
            difference_heading(study) if contrasts else f"{study.value_heading} ({study.interval_name})",
            (written(study, row) for row in rows),
        ),
    ]
    if study.terms.is_risk and "ratio" in table:
        columns.append(numbers(f"Risk ratio ({study.interval_name})", (ratio(r) or MISSING for r in rows)))
    columns.append(verdicts("Verdict", (row["verdict"] for row in rows)))
    if contrasts:
        columns.append(words("Favours", (_favoured(study, row) for row in rows)))
    columns.append(numbers("SE", (_standard_error(study, row) for row in rows)))
    if any(true_value(study, row) for row in rows):
        columns.append(numbers("Truth ± MC error", (written_truth(study, row) for row in rows)))
    return Table(name, caption, columns, table, folded=len(rows) > 60)


def _standard_error(study: Study, row: Row) -> str:
    return "range" if range_of(row) else study.scale.number(row["se"]).removesuffix("%")


def difference_heading(study: Study) -> str:
    name = "Risk difference, percentage points" if study.terms.is_risk else "Difference"
    return f"{name} ({study.interval_name})"


def _before(unit: str) -> str:
    return f"{unit}; " if unit else ""


def _label(study: Study, row: Row, by: str) -> str:
    if by == "estimator":
        return study.estimator_label(row[by])
    return type_name(row[by]) if by == "type" else str(row[by])


def _favoured(study: Study, contrast: Row) -> str:
    if not believable(contrast):
        return "not ranked"
    if not clear(contrast):
        return "neither clearly"
    return str(contrast["policy" if favours_policy(study, contrast) else "versus"])
