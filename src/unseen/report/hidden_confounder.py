"""What the first screen says of unmeasured confounding, and which contrast it says it of."""

import math

from unseen.evaluation.results import ALL_COLUMNS, RANDOMISED, USUAL_CARE
from unseen.report.comparisons import (
    Ranking,
    Row,
    believable,
    both_ways,
    clear,
    described_estimator,
    favours_policy,
    leading_estimator,
    named,
    rows_of,
)
from unseen.report.contrasts import Quoted, e_value
from unseen.report.study import Study
from unseen.report.suppositions import if_exact
from unseen.report.wording import percent, quoted


def is_randomised(study: Study) -> bool:
    return bool((study.evaluation.confounding["note"] == RANDOMISED).any())


def has_figures(row: Row) -> bool:
    """Whether a row of `Evaluation.confounding` has a conclusion that a confounder could undo."""
    return row["verdict"] != "violated" and clear(row) and math.isfinite(row["robustness_value"])


def column_name(study: Study, column: str) -> str:
    return "All columns together" if column == ALL_COLUMNS else study.variable_name(column)


def most_fragile(study: Study) -> Row | None:
    """Of the answer's clear contrasts, the row of the one that the weakest confounder would make unclear."""
    evaluation, estimator = study.evaluation, described_estimator(study)
    ranking: Ranking | None = None
    if estimator == leading_estimator(study):
        ranking = Ranking.of(
            study, *(rows_of(t, estimator) for t in (evaluation.estimates, evaluation.contrasts))
        )
    elif estimator == "drl" and evaluation.types.n_types == 1:  # it is then the answer for an exact record
        ranking = if_exact(study)
    if ranking is None or ranking.best is None:
        return None
    best = ranking.best["policy"]
    usual = [row for row in rows_of(evaluation.versus_usual_care, estimator) if believable(row)]
    usual *= len(study.primary) < 2
    stated = [row for row in [*ranking.against, *usual] if row["policy"] == best and clear(row)]
    rows = [
        row
        for row in both_ways(rows_of(evaluation.confounding, estimator))
        if row["policy"] == best and row["versus"] in {own["versus"] for own in stated} and has_figures(row)
    ]
    between = [row for row in rows if row["versus"] != USUAL_CARE]
    return min(between or rows, key=lambda row: row["robustness_value_interval"], default=None)


def sentence(study: Study) -> str:
    """Empty where the answer states no clear difference, so that no figure could reassure."""
    if (row := most_fragile(study)) is None:
        return ""
    gap = f"{'lead over' if favours_policy(study, row) else 'shortfall against'} {named(row['versus'])}"
    start = "If the record is exact, a" if row["verdict"] == "naive" else "A"
    text = (
        f"{start} hidden confounder could erase the {gap} if it explained {percent(row['robustness_value'])} "
        "of the unexplained variation in both treatment and outcome, and make it unclear at "
        f"{percent(row['robustness_value_interval'])}"
    )
    text = f"{_e_value(study, row)} {text}".lstrip()
    if not row["benchmark"]:
        return f"{text}."
    is_enough = row["benchmark_strength"] >= row["robustness_value_interval"]
    return (
        f"{text}; the strongest measured column, {quoted(column_name(study, row['benchmark']))}, reaches "
        f"{percent(row['benchmark_strength'])}{', so one like it could be enough' * is_enough}."
    )


def _e_value(study: Study, fragile: Row) -> str:
    pair = {fragile["policy"], fragile["versus"]}
    rows = (row for row in Quoted.of(study).contrasts if {row["policy"], row["versus"]} == pair)
    point, interval = next(map(e_value, rows), ("", ""))
    if not point:
        return f"The interval's E-value is {interval}." * bool(interval)
    return f"The E-value is {point}, and {interval} for the interval."


def assumptions(study: Study) -> str:
    """What every comparison rests on, and no check can see."""
    losses = ["that losses are at random given the state and the action"] * study.has_losses
    if not is_randomised(study):
        assumed = " and ".join(["no unmeasured confounding", *losses])
        return f"Every comparison assumes {assumed}, which no check can see."
    text = "The actions were randomised, so no hidden confounder drove them."
    return f"{text} Every comparison assumes {losses[0]}, which no check can see." if losses else text
