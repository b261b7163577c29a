"""The policies' values, their contrasts, and the comparison with a better record."""

import pandas as pd

from unseen.evaluation.estimand import Estimand
from unseen.evaluation.results import USUAL_CARE
from unseen.evaluation.settings import NAIVE
from unseen.report.blocks import Block, Figure, Paragraph, Section
from unseen.report.comparisons import leading_estimator
from unseen.report.sections.intervals import (
    MOST_GROUPS,
    grouped,
    interval_plot,
    interval_table,
    written,
    written_truth,
)
from unseen.report.study import Study
from unseen.report.wording import IF_EXACT


def first_figure(study: Study, conditional: bool = False) -> Figure:
    """For a ``conditional`` answer, the values if the record is exact stand in for the naive ones."""
    caption = f"Value of each policy with its {study.interval_name}, in the order given."
    if study.true_values:
        caption += " The truth comes from running the simulator, and no estimator saw it."
    table = _main_rows(study, study.evaluation.estimates)
    if conditional and study.sensitivity is not None:
        supposed = study.sensitivity.if_exact.assign(estimator=IF_EXACT)
        table = pd.concat([supposed, table[table["verdict"] != "naive"]])
        table = table.sort_values("policy", key=lambda names: names.map(study.policies.index), kind="stable")
    svg = interval_plot(study, table, bold=IF_EXACT if conditional else None)
    return Figure("values", f"{caption} Arrows mark what lies beyond the scale.", svg)


def results(study: Study) -> Section:
    evaluation, outcome = study.evaluation, study.description.outcome
    usual = {**evaluation.usual_care.to_dict("records")[0], "policy": USUAL_CARE}
    reference = f"Usual care, the behaviour that was logged, gave {written(study, usual)}."
    if not study.exact:
        reference += " That figure does not depend on which actions were recorded."
    if truth := written_truth(study, usual).text:
        reference += f" Its true value, with the Monte Carlo (MC) error, is {truth}."
    per_step = Estimand(evaluation.gamma).per_step(1.0)
    meaning = (
        f"sum of {outcome} over all future steps, each step counting {evaluation.gamma:g} times the one "
        f"before. Multiply by {per_step:.3g} for a weighted average per step"
        if evaluation.gamma
        else f"{outcome} after the first step"
    )
    blocks: list[Block] = [
        Paragraph(
            f"A policy's value is the expected {meaning}. {study.direction.capitalize()} {outcome} is better."
        ),
        Paragraph(reference),
        interval_table(study, "estimates", "Value of each policy.", evaluation.estimates),
    ]
    if len(evaluation.contrasts):
        caption = f"Paired differences between policies, with {study.interval_name}s."
        if len(grouped(evaluation.contrasts)) <= MOST_GROUPS:
            blocks.append(
                Figure("contrasts", caption, interval_plot(study, _main_rows(study, evaluation.contrasts)))
            )
        caption += " They are not adjusted for multiple comparisons."
        blocks.append(interval_table(study, "contrasts", caption, evaluation.contrasts))
    if len(evaluation.versus_usual_care):
        caption = "Each policy against usual care."
        blocks.append(interval_table(study, "versus_usual_care", caption, evaluation.versus_usual_care))
    return Section("results", "Values and contrasts", blocks)


def better_record(study: Study) -> Section | None:
    """The estimate on the record as it stood, before and after correction, beside the finished record's."""
    if study.reference is None:
        return None
    trusting = next((name for name in NAIVE if name in set(study.reference.estimates["estimator"])), "drl")
    sources = {
        "Uncorrected": (study.evaluation, trusting),
        "Corrected": (study.evaluation, "corrected"),
        "Finished record": (study.reference, trusting),
    }
    text = (
        "The same steps were evaluated twice: on the record as it stood, and on the finished record. "
        f"Both the uncorrected estimate and the finished record's are by {study.estimator_name(trusting)}. "
        "A correction that works moves the first towards the second, at the price of a wider interval. "
        "The finished record is a yardstick and not the truth, since it may be wrong too."
    )
    if "corrected" not in study.estimators:
        text += " The corrected estimator did not run: add it to estimators."
    blocks: list[Block] = [Paragraph(text)]
    for part, noun in (("estimates", "Values"), ("contrasts", "Differences")):
        table = pd.concat(
            getattr(result, part).query(f"estimator == {name!r}").assign(estimate=label)
            for label, (result, name) in sources.items()
        )
        if table.empty:
            continue
        caption = f"{noun} before and after correction, beside those of the finished record."
        if part == "estimates":
            blocks.append(Figure("correction", caption, interval_plot(study, table, "estimate")))
        blocks.append(interval_table(study, f"correction_{part}", caption, table, "estimate"))
    return Section("correction", "What the correction changes", blocks)


def _main_rows(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Every estimator that allows for a wrong record, and one that does not; or all, if they are alike."""
    if study.exact or leading_estimator(study) is None:
        return table
    trusting = [name for name in NAIVE if name in study.estimators]
    return table[~table["estimator"].isin(trusting[1:])]
