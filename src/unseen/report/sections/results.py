"""The policies' values, their contrasts, and the comparison with a better record."""

import pandas as pd

from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.settings import NAIVE
from unseen.report.answer import leading_estimator
from unseen.report.blocks import Block, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.figures.forest import Group, forest
from unseen.report.sections.intervals import (
    grouped,
    interval,
    interval_table,
    once,
    title,
    true_value,
    written,
)
from unseen.report.study import Study
from unseen.report.wording import Scale

MOST_GROUPS = 15
"""Beyond this many policies or pairs, a figure gives way to the table."""


def first_figure(study: Study) -> Figure:
    caption = f"Value of each policy with its {study.interval_name}, in the order given."
    if study.true_values:
        caption += " The truth comes from running the simulator, and no estimator saw it."
    usual = float(study.evaluation.usual_care["value"].iloc[0])
    svg = forest(_groups(study, study.evaluation.estimates), study.value_axis, usual, USUAL_CARE)
    return Figure("values", f"{caption} Arrows mark what lies beyond the scale.", svg)


def results(study: Study) -> Section:
    evaluation, truth, outcome = study.evaluation, study.true_values, study.description.outcome
    usual = {**evaluation.usual_care.to_dict("records")[0], "policy": USUAL_CARE}
    reference = (
        f"Usual care, the behaviour that was logged, gave {written(study, usual)}. "
        "That figure does not depend on which actions were recorded."
    )
    if USUAL_CARE in truth:
        value, error = truth[USUAL_CARE]
        reference += (
            f" Its true value is {study.scale.number(value)} "
            f"(Monte Carlo error {Scale.for_errors([error]).number(error)})."
        )
    blocks: list[Block] = [
        Paragraph(
            f"A policy's value is the expected sum of {outcome} over all future steps, each step counting "
            f"{evaluation.gamma:g} times the one before. Multiply by {1 - evaluation.gamma:.3g} for a "
            f"weighted average per step. {study.direction.capitalize()} {outcome} is better. {reference}"
        ),
        interval_table(study, "estimates", "Value of each policy.", evaluation.estimates, truth),
    ]
    if len(evaluation.contrasts):
        caption = f"Paired differences between policies, with {study.interval_name}s."
        if len(grouped(evaluation.contrasts)) <= MOST_GROUPS:
            svg = forest(_groups(study, evaluation.contrasts), difference_axis(study), 0.0, "no difference")
            blocks.append(Figure("contrasts", caption, svg))
        caption += " They are not adjusted for multiple comparisons."
        blocks.append(interval_table(study, "contrasts", caption, evaluation.contrasts, truth))
    if len(evaluation.versus_usual_care):
        caption = "Each policy against usual care."
        blocks.append(
            interval_table(study, "versus_usual_care", caption, evaluation.versus_usual_care, truth)
        )
    return Section("results", "Values and contrasts", blocks)


def difference_axis(study: Study) -> str:
    side = "negative" if study.description.lower_is_better else "positive"
    return f"Difference in {study.value_name} ({side} favours the first)"


def better_record(study: Study) -> Section | None:
    """The estimate on the record as it stood, before and after correction, beside the finished record's."""
    if study.reference is None:
        return None
    trusting = next((name for name in NAIVE if name in set(study.reference.estimates["estimator"])), None)
    sources = {
        "Uncorrected": (study.evaluation, trusting),
        "Corrected": (study.evaluation, "corrected"),
        "Finished record": (study.reference, trusting),
    }
    text = (
        "The same steps were evaluated twice: on the record as it stood, and on the finished record. "
        "A correction that works moves the first estimate towards the second, at the price of a wider "
        "interval. The finished record is a yardstick and not the truth, since it may be wrong too."
    )
    if "corrected" not in study.estimators:
        text += " The corrected estimator did not run: it needs a validated sample or known error rates."
    blocks: list[Block] = [Paragraph(text)]
    for part, noun, axis in (
        ("estimates", "Value", study.value_axis),
        ("contrasts", "Difference", difference_axis(study)),
    ):
        tables = {label: (getattr(result, part), name) for label, (result, name) in sources.items()}
        table = pd.concat(
            [t[t["estimator"] == name].assign(record=label) for label, (t, name) in tables.items()]
        )
        if not (groups := grouped(table)):
            continue
        rows = [row for group in groups for row in group]
        caption = f"{noun}s before and after correction, beside those of the finished record."
        if part == "estimates":
            drawn = [
                Group(
                    title(g[0]),
                    [interval(study, r, r["record"]) for r in g],
                    true_value(study.true_values, g[0]),
                )
                for g in groups[:MOST_GROUPS]
            ]
            blocks.append(Figure("correction", caption, forest(drawn, axis)))
        columns = [
            words("Policy" if part == "estimates" else "Contrast", once(map(title, rows))),
            words("Estimate", (row["record"] for row in rows)),
            words("Estimator", (study.estimator_name(row["estimator"]) for row in rows)),
            numbers(f"{noun} ({study.interval_name})", (written(study, row) for row in rows)),
            verdicts("Verdict", (row["verdict"] for row in rows)),
        ]
        blocks.append(Table(f"correction_{part}", caption, columns, table))
    return Section("correction", "What the correction changes", blocks)


def _groups(study: Study, table: pd.DataFrame) -> list[Group]:
    """Every estimator that allows for a wrong record, and one that does not."""
    leading = leading_estimator(study)
    trusting = [name for name in NAIVE if name in study.estimators]
    hidden = trusting[1:] if leading else []
    return [
        Group(
            title(rows[0]),
            [
                interval(
                    study, row, study.estimator_name(row["estimator"]), leading=row["estimator"] == leading
                )
                for row in rows
                if row["estimator"] not in hidden
            ],
            true_value(study.true_values, rows[0]),
        )
        for rows in grouped(table)
    ]
