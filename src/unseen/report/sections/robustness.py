"""Evidence that does not rest on the learned error rates: the sensitivity maps and the rehearsal."""

from functools import partial

import pandas as pd

from unseen.evaluation.results import RANGE_COLUMNS
from unseen.report.blocks import Block, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.comparisons import Row
from unseen.report.figures.error_map import error_map
from unseen.report.record_errors import measured_errors
from unseen.report.sections.intervals import difference_heading, interval_table, once, title, written
from unseen.report.study import Study
from unseen.report.suppositions import tipping_sentence
from unseen.report.wording import (
    ESTIMATOR_NAMES,
    IF_EXACT,
    Scale,
    capitalised,
    listed,
    percent,
    quoted,
    with_unit,
)

MOST_MAPS = 6
SCENARIOS = {"effect": "Planted effect", "null": "No effect"}


def sensitivity(study: Study) -> Section | None:
    if study.sensitivity is None:
        return None
    grid, tipping = study.sensitivity.grid, study.sensitivity.tipping
    heading = "Sensitivity to record errors"
    values: list[Block] = []
    if len(supposed := study.sensitivity.if_exact):
        caption = f"{study.value_heading} under each policy if the record is exact."
        values.append(interval_table(study, "if_exact", caption, supposed.assign(estimator=IF_EXACT)))
    if grid.empty:
        lack = Paragraph("A map needs two policies that do not read the type.")
        return Section("sensitivity", heading, [*values, lack])
    text = (
        "Suppose that the record's error rates were known. Each contrast is estimated again at every assumed "
        "pair of rates by the corrected estimator, which does not use the learned error matrix. The tipping "
        f"point is the rate at which the {study.interval_name} first reaches zero, the other rate being zero."
    )
    first = quoted(study.actions[0])
    text += f" A miss is any other action recorded as {first}; a false record is the reverse."
    if (grid["verdict"] == "violated").any():
        text += " Where a check fails, the number is shown on red and ranks nothing."
    if not study.log.actions_ordered:
        text += (
            " The actions were given no order. If another one means no treatment, list it first in actions."
        )
    if any(row.rates for row in measured_errors(study)):
        text += " The hollow marks are the rates counted in the source itself."
    pairs = tipping.to_dict("records")
    if len(pairs) > MOST_MAPS:
        text += f" The first {MOST_MAPS} contrasts are drawn, and the tables hold all {len(pairs)}."
    conclusions = [
        words("Contrast", map(title, pairs)),
        words("Conclusion", (_conclusion(study, row) for row in pairs)),
        verdicts("Verdict", (row["verdict"] for row in pairs)),
    ]
    blocks: list[Block] = [
        *values,
        Paragraph(text),
        Table("tipping", "Tipping points.", conclusions, tipping, prose=True),
    ]
    blocks += [_map(study, grid, row, number) for number, row in enumerate(pairs[:MOST_MAPS], start=1)]
    rows = grid.to_dict("records")
    columns = [
        words("Contrast", once(map(title, rows))),
        numbers("Miss rate", (percent(row["miss_rate"], exact=True) for row in rows)),
        numbers("False-record rate", (percent(row["false_rate"], exact=True) for row in rows)),
        numbers(
            difference_heading(study),
            (written(study, row) if row["feasible"] else "ruled out by the record" for row in rows),
        ),
        verdicts("Verdict", (row["verdict"] if row["feasible"] else "" for row in rows)),
    ]
    blocks.append(Table("sensitivity", "Every point of the maps.", columns, grid, folded=True))
    return Section("sensitivity", heading, blocks)


def _conclusion(study: Study, pair: Row) -> str:
    return tipping_sentence(study, pair) + ("" if pair["verdict"] == "supported" else f" {pair['reason']}")


def _map(study: Study, grid: pd.DataFrame, pair: Row, number: int) -> Figure:
    svg = error_map(
        grid[(grid["policy"] == pair["policy"]) & (grid["versus"] == pair["versus"])],
        (pair["miss_rate"], pair["false_rate"]),
        {row.label: row.rates for row in measured_errors(study) if row.rates},
        partial(study.scale.number, signed=True),
        lower_is_better=study.description.lower_is_better,
        ranked=pair["verdict"] != "violated",
    )
    what = with_unit(f"{study.terms.value}{study.terms.when}", study.terms.difference_unit)
    caption = f"Sensitivity map: the difference in {what} at each pair of assumed rates."
    if RANGE_COLUMNS[0] in grid:
        caption += " Each point has a range, and shows the value in it that is nearest to zero."
    return Figure(f"sensitivity_{number}", f"{caption} {tipping_sentence(study, pair)}", svg)


def rehearsal(study: Study) -> Section | None:
    if study.rehearsal is None:
        return None
    summary = study.rehearsal.summary
    blocks: list[Block] = [Paragraph(study.rehearsal.description)]
    if len(summary):
        rows, scale = summary.to_dict("records"), Scale.for_errors(summary["bias_se"])

        def share(row: Row, column: str) -> str:
            return f"{round(row[column] * row['replications'])} of {row['replications']}"

        columns = [
            words("Scenario", once(SCENARIOS[row["scenario"]] for row in rows)),
            words("Estimator", (capitalised(_name(row["estimator"])) for row in rows)),
            numbers("Truth", map(scale.number, summary["truth"])),
            numbers(
                "Bias ± MC error",
                (f"{scale.number(r['bias'], signed=True)} ± {scale.number(r['bias_se'])}" for r in rows),
            ),
            numbers("RMSE", map(scale.number, summary["rmse"])),
            numbers("Covered", (share(row, "coverage") for row in rows)),
            numbers("Found an effect", (share(row, "detected") for row in rows)),
            numbers("Supported and wrong", (share(row, "confidently_wrong") for row in rows)),
            words("Recovers", ("yes" if row["recovers"] else "no" for row in rows)),
        ]
        caption = (
            "Always against never treating, in simulation. An estimator recovers the truth if it shows no "
            "bias, covers, and has a margin of error below the planted effect. MC is Monte Carlo."
        )
        blocks = [Paragraph(_outcome(summary)), *blocks, Table("rehearsal", caption, columns, summary)]
    return Section("rehearsal", "Rehearsal with a known truth", blocks)


def _name(estimator: str) -> str:
    """The rehearsal plants no types, so its ``posterior`` is never the joint model."""
    return ESTIMATOR_NAMES[estimator]


def _outcome(summary: pd.DataFrame) -> str:
    recovers = summary.groupby("estimator", sort=False)["recovers"].all()
    good, bad = ([_name(str(name)) for name in recovers.index[recovers == flag]] for flag in (True, False))
    who = f"the {listed(good)} estimates" if good else "no estimator"
    text = f"At this sample size, {who} recovered both a planted effect and its absence."
    if good and bad:
        text += f" The {listed(bad)} estimates did not."
    if (runs := int(summary["replications"].min())) < 10:
        text += f" With only {runs} runs of each, this would reveal only a gross failure."
    return text
