"""The main results, as a paper's tables have them: each strategy, and each contrast."""

import math

from unseen.disclosure import WITHHELD
from unseen.evaluation.results import USUAL_CARE
from unseen.report.arms import arms
from unseen.report.blocks import Block, Cell, Section, Table, numbers, verdicts, words
from unseen.report.comparisons import effect_of, ratio, usual_care
from unseen.report.contrasts import Quoted, e_value, is_primary
from unseen.report.hidden_confounder import is_randomised
from unseen.report.sections.intervals import MOST_GROUPS, difference_heading, title, written
from unseen.report.study import Study
from unseen.report.wording import MISSING, capitalised, figure, with_unit


def findings(study: Study) -> Section:
    quoted = Quoted.of(study)
    blocks: list[Block] = [_strategies(study, quoted)]
    if quoted.contrasts:
        blocks.append(_contrasts(study, quoted))
    return Section("findings", "Results", blocks)


def _strategies(study: Study, quoted: Quoted) -> Table:
    terms, description = study.terms, study.description
    rows = sorted(quoted.estimates, key=lambda row: study.in_order.index(row["policy"]))
    rows.append(usual_care(study) | {"verdict": ""})
    columns = [words("Strategy", (row["policy"] for row in rows))]
    caption = f"{capitalised(terms.value)}{terms.when} under each strategy, {quoted.source}."
    if found := arms(study):
        own = [found[row["policy"]] for row in rows]
        columns.append(numbers(f"{capitalised(terms.episode)}s", (arm.began for arm in own)))
        if not terms.is_one_decision:
            length, unit = description.step_length or 1, f"{description.time_unit or 'step'}s"
            columns.append(numbers("Departed from it", (arm.departed for arm in own)))
            means = (
                WITHHELD if math.isnan(arm.mean_steps) else figure(arm.mean_steps * length) for arm in own
            )
            columns.append(numbers(f"Mean {unit} on it", means))
        if terms.is_risk:
            columns.append(numbers("Events", (arm.events for arm in own)))
        caption += (
            f" Counts are of the {terms.episode}s whose record agrees with a strategy at time zero, for as "
            "long as it does. The estimates are for all who are eligible, so they are not those counts' "
            "ratios."
        )
    heading = with_unit(study.value_heading, "" if terms.is_risk else terms.unit)
    columns.append(numbers(f"{heading} ({study.interval_name})", (written(study, row) for row in rows)))
    columns.append(verdicts("Verdict", (row["verdict"] for row in rows)))
    return Table("strategy_results", caption, columns)


def _contrasts(study: Study, quoted: Quoted) -> Table:
    rows = quoted.contrasts
    if len(rows) > MOST_GROUPS // 2:
        rows = [row for row in rows if row["versus"] != USUAL_CARE or is_primary(study, row)] or rows
    left_out, rows = len(rows) < len(quoted.contrasts) or len(rows) > MOST_GROUPS, rows[:MOST_GROUPS]

    def kind(row: dict[str, str]) -> str:
        role = "primary" if is_primary(study, row) else "secondary" * bool(study.primary)
        return ", ".join(filter(None, [role, effect_of(study, row["policy"], row["versus"])]))

    columns = [
        words("Contrast", (Cell(title(row), kind(row)) for row in rows)),
        numbers(difference_heading(study), (written(study, row) for row in rows)),
    ]
    caption = f"Contrasts, {quoted.source}. Intervals are not adjusted for multiple comparisons."
    caption += " The appendix has the rest." * left_out
    if study.terms.is_risk:
        columns.append(
            numbers(f"Risk ratio ({study.interval_name})", (ratio(row) or MISSING for row in rows))
        )
    if study.terms.is_risk and not is_randomised(study):
        found = (f"{point or MISSING} ({limit})" if limit else MISSING for point, limit in map(e_value, rows))
        columns.append(numbers("E-value (of the CI)", found))
        caption += (
            " An E-value is the risk ratio that a hidden confounder needs, with both treatment and outcome, "
            "to explain the ratio away, or to bring its interval to 1."
        )
    return Table(
        "contrast_results", caption, [*columns, verdicts("Verdict", (row["verdict"] for row in rows))]
    )
