"""How strong a hidden confounder would have to be to undo each contrast, beside the measured columns."""

import pandas as pd

from unseen.evaluation.results import ALL_COLUMNS
from unseen.evaluation.settings import HIDDEN_ACTION
from unseen.evaluation.strength import bias_factor
from unseen.report.blocks import (
    Block,
    Bullets,
    Cell,
    Figure,
    Heading,
    Paragraph,
    Section,
    Table,
    numbers,
    verdicts,
    words,
)
from unseen.report.comparisons import Row, clear, described_estimator, rows_of
from unseen.report.figures import charts
from unseen.report.hidden_confounder import column_name, has_figures, is_randomised, most_fragile
from unseen.report.sections.intervals import difference_heading, once, title, written
from unseen.report.study import Study
from unseen.report.wording import percent

COLUMNS_DRAWN, COLUMNS_LISTED = 3, 5
"""The strongest, for each contrast."""
HEADING = "Unmeasured confounding"


def confounding(study: Study) -> Section | None:
    estimator = described_estimator(study)
    if not (rows := rows_of(study.evaluation.confounding, estimator)):
        return None
    if is_randomised(study):
        text = (
            "Every action was assigned with a known chance, so nothing hidden can have driven it, and there "
            "is no bias of this kind to bound. That rests on the propensity that was given."
        )
        return Section("confounding", HEADING, [Paragraph(text)])
    blocks: list[Block] = [Paragraph(_meaning(study)), _robustness(study, estimator, rows)]
    if any(row["verdict"] == "naive" for row in rows):
        text = "These figures take the record as exact, since no correction for its errors can be believed."
        blocks.insert(1, Paragraph(text, "naive"))
    if standing := list(filter(has_figures, rows)):
        drawn = most_fragile(study) or min(standing, key=lambda row: row["robustness_value_interval"])
        blocks += [_figure(study, drawn), *_benchmarks(study, standing)]
    blocks += [Heading("Which confounders this covers"), Bullets(_coverage(study, estimator))]
    return Section("confounding", HEADING, blocks)


def _meaning(study: Study) -> str:
    ours = "" if study.terms.is_one_decision else "; the sum over steps is our extension"
    return (
        "Suppose that something outside the state drove both the treatment and the outcome. Its strength is "
        "two shares: of the outcome's unexplained variance, and of the treatment's, measured in the weights "
        "that would adjust for it. The robustness value is the least strength, equal in both, at which it "
        f"could bring a difference to zero (Chernozhukov et al., Long Story Short{ours}). A measured "
        "column's strength is what it would have had as the hidden one. The data cannot say whether such a "
        "confounder exists: ask whether anything unrecorded could matter as much as those columns do."
    )


def _robustness(study: Study, estimator: str, rows: list[Row]) -> Table:
    def share(row: Row, column: str) -> str:
        return percent(row[column]) if has_figures(row) else ""

    def erased(row: Row) -> Cell:
        if has_figures(row):
            return Cell(percent(row["robustness_value"]))
        if row["verdict"] == "violated":
            return Cell("no figure", "failed its checks")
        return Cell("no figure", row["note"] if clear(row) else "unclear already")

    columns = [
        words("Contrast", map(title, rows)),
        numbers(difference_heading(study), (written(study, row) for row in rows)),
        verdicts("Verdict", (row["verdict"] for row in rows)),
        numbers("Zero at", map(erased, rows)),
        numbers("Unclear at", (share(row, "robustness_value_interval") for row in rows)),
        numbers(
            "Strongest column",
            (
                Cell(share(row, "benchmark_strength"), column_name(study, row["benchmark"]))
                if has_figures(row)
                else Cell()
                for row in rows
            ),
        ),
    ]
    caption = (
        f"The strength at which a hidden confounder could bring each {study.estimator_name(estimator)} "
        f"difference, or its {study.interval_name}, to zero. Where a difference is unclear already, a "
        "confounder could be hiding one."
    )
    return Table("confounding", caption, columns, study.evaluation.confounding)


def _columns_of(study: Study, contrast: Row, most: int) -> pd.DataFrame:
    """The strongest, and then all together."""
    table, pair = study.evaluation.confounding_benchmarks, [contrast["policy"], contrast["versus"]]
    is_own = table["policy"].isin(pair) & table["versus"].isin(pair)
    own: pd.DataFrame = table[is_own & (table["estimator"] == contrast["estimator"])].drop_duplicates(
        "column"
    )
    is_all = own["column"] == ALL_COLUMNS
    return pd.concat([own[~is_all].head(most), own[is_all & (len(own) > 2)]])


def _figure(study: Study, contrast: Row) -> Figure:
    shares = {"Difference": "robustness_value", study.interval_name: "robustness_value_interval"}
    factors = {
        f"{name} reaches zero": float(bias_factor(contrast[s], contrast[s])) for name, s in shares.items()
    }
    columns = _columns_of(study, contrast, COLUMNS_DRAWN)
    columns.index = pd.Index([column_name(study, name) for name in columns["column"]])
    caption = (
        f"A hidden confounder in the shaded part could undo {title(contrast)}. The marks are measured "
        "columns, each as if it had been hidden. Both axes are on a square-root scale."
    )
    return Figure("confounding_strength", caption, charts.confounder(factors, columns))


def _benchmarks(study: Study, contrasts: list[Row]) -> list[Block]:
    rows = [row for own in contrasts for row in _columns_of(study, own, COLUMNS_LISTED).to_dict("records")]
    columns = [
        words("Contrast", once(map(title, rows))),
        words("Column", (column_name(study, row["column"]) for row in rows)),
        *(
            numbers(heading, (percent(row[heading.lower()]) for row in rows))
            for heading in ("Outcome", "Treatment", "Strength")
        ),
    ]
    caption = (
        "The strongest measured columns: each one's two shares, and the equal share that allows as much "
        "bias. A column that others nearly repeat is weak on its own."
    )
    data = study.evaluation.confounding_benchmarks
    return [Table("confounding_benchmarks", caption, columns, data, folded=True)] if rows else []


def _coverage(study: Study, estimator: str) -> list[str]:
    evaluation = study.evaluation
    lines = ["Any number of them together, of any form, acting in the worst direction."]
    if not study.terms.is_one_decision:
        lines.append(
            "Those drawn anew at each step, and those that last, up to that strength at every step. One that "
            "lasts also changes who reaches each state, which adds to its share of the treatment. So the "
            "same pull on each decision can make it stronger."
        )
    if evaluation.following_usual_care:
        lines.append(
            "Where a policy follows usual care, the usual choice stands, whatever drove it. A shift is read "
            "as overruling that choice at random, as seldom as its odds allow."
        )
    if not study.exact:
        lines.append(
            "Not one that also drives the record's errors. The error rates are taken as right"
            + (
                ", and those learned from the outcome can themselves be misled by a confounder."
                if estimator in HIDDEN_ACTION and (estimator != "lure" or evaluation.rates_source == "EM")
                else "."
            )
        )
    if study.has_losses:
        lines.append("Not one that drives who was lost.")
    if evaluation.types.n_types > 1:
        lines.append(
            "The types count as measured. Contrasts within a type, and learned policies, have no bound."
        )
    return lines
