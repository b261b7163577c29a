"""The policies' values, their contrasts, and the comparison with a better record."""

import pandas as pd

from unseen.evaluation.settings import HIDDEN_ACTION, NAIVE
from unseen.report.answer import answer
from unseen.report.blocks import Block, Bullets, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.comparisons import (
    after_an_end,
    leading_estimator,
    quoted_numbers,
    rows_of,
    usual_care,
    why_usual_care_is_withheld,
)
from unseen.report.sections.intervals import (
    MOST_GROUPS,
    grouped,
    interval_plot,
    interval_table,
    title,
    written,
    written_truth,
)
from unseen.report.sections.over_time import curve_figure, curve_table
from unseen.report.sections.subgroups import subgroup_table
from unseen.report.study import Study
from unseen.report.wording import ESTIMATOR_MEANINGS, IF_EXACT, listed


def first_figure(study: Study) -> Figure:
    return (curve_figure(study) if _curve_leads(study) else None) or _values_figure(study)


def _curve_leads(study: Study) -> bool:
    """A risk is read from its curve. The values of a conditional answer have none."""
    return study.terms.is_risk and answer(study).if_exact is None


def _values_figure(study: Study) -> Figure:
    """For a conditional answer, the values if the record is exact stand in for the naive ones."""
    conditional = answer(study).if_exact is not None
    caption = f"{study.value_heading} under each policy with its {study.interval_name}, in the order given."
    if study.terms.is_sum:
        caption += f" Divide by {study.evaluation.total_weight:.4g} for the {study.terms.average} per step."
    if study.true_values:
        caption += " The truth comes from running the simulator, and no estimator saw it."
    table = _main_rows(study, study.evaluation.estimates)
    if conditional and study.sensitivity is not None:
        supposed = study.sensitivity.if_exact.assign(estimator=IF_EXACT)
        table = pd.concat([supposed, table[table["verdict"] != "naive"]])
        table = table.sort_values("policy", key=lambda names: names.map(study.policies.index), kind="stable")
    svg = interval_plot(study, table, bold=IF_EXACT if conditional else None)
    return Figure("values", f"{caption} Arrows mark what lies beyond the scale.", svg)


def _over_time(study: Study) -> list[Block]:
    """Whichever of the curves and the values is not on the first screen, and the curves' table."""
    if (table := curve_table(study)) is None:
        return []
    figure = _values_figure(study) if _curve_leads(study) else curve_figure(study)
    return [figure, table] if figure else [table]


def _per_step(study: Study) -> list[Block]:
    """The leading estimator's values and contrasts, on the outcome's own scale."""
    evaluation, estimator = study.evaluation, leading_estimator(study)
    if not study.terms.is_sum or estimator is None:
        return []
    rows = rows_of(evaluation.estimates, estimator)
    rows += [usual_care(study) | {"verdict": ""}] * (not study.withholds_usual_care)
    rows += rows_of(evaluation.contrasts, estimator) + rows_of(evaluation.versus_usual_care, estimator)
    averages = (study.in_unit(study.per_step(*quoted_numbers(row), signed="versus" in row)) for row in rows)
    columns = [
        words("Policy or contrast", map(title, rows)),
        numbers(f"Per step ({study.interval_name})", averages),
        verdicts("Verdict", (row["verdict"] for row in rows)),
    ]
    caption = (
        f"The {study.terms.average} {study.terms.outcome} per step, by the "
        f"{study.estimator_name(estimator)} estimator.{after_an_end(study)}"
    )
    return [Table("per_step", caption, columns, folded=len(rows) > MOST_GROUPS)]


def results(study: Study) -> Section:
    evaluation, terms, usual = study.evaluation, study.terms, usual_care(study)
    reference = f"Usual care, the behaviour that was logged, gave {study.in_unit(written(study, usual))}."
    if not (study.exact or study.has_losses):
        reference += " That figure does not depend on which actions were recorded."
    if truth := written_truth(study, usual).text:
        reference += f" Its true value, with the Monte Carlo (MC) error, is {truth}."
    if study.withholds_usual_care:
        reference = why_usual_care_is_withheld(study)
    meaning = f"{terms.definition} {study.direction.capitalize()} {terms.judged_by} is better."
    if terms.is_risk:
        meaning += " Whether two policies differ is judged by their risk difference."
    blocks: list[Block] = [
        Paragraph(meaning),
        Paragraph(reference),
        Bullets([*(_meaning(study, name) for name in study.estimators), *_traces(study)]),
        interval_table(study, "estimates", f"{study.value_heading} under each policy.", evaluation.estimates),
        *_per_step(study),
        *_over_time(study),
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
    return Section("results", "Every estimate", [*blocks, *subgroup_table(study)])


def _meaning(study: Study, estimator: str) -> str:
    meaning = ESTIMATOR_MEANINGS[estimator] + ", and trusts the record" * (
        estimator in NAIVE and not study.exact
    )
    if study.exact and estimator == "corrected":
        meaning = "is fitted within each latent type (our extension)"
    return f"The {study.estimator_name(estimator)} estimator ({estimator} in the files) {meaning}."


def _traces(study: Study) -> list[str]:
    traces = ["a second record"] if study.log.second_record is not None else []
    if study.log.proxies.shape[1]:
        traces.append(f"a separate proxy ({listed(map(study.variable_name, study.log.proxies.columns))})")
    has_own = not study.terms.is_one_decision and not set(study.estimators).isdisjoint(HIDDEN_ACTION)
    if study.exact or not (traces or has_own):
        return []
    own = "the reward and the next state" if study.terms.has_rewards else "the next state and the outcome"
    return [f"The true action is traced through {listed(traces) or own}."]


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
        f"The same {study.terms.step}s were evaluated twice: on the record as it stood, and on the finished "
        "record. Both the uncorrected estimate and the finished record's are by the "
        f"{study.estimator_name(trusting)} estimator. "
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
