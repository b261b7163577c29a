"""What follows from supposing something of the record: that it is exact, or wrong in some way."""

import math
from dataclasses import fields
from itertools import takewhile

from unseen.evaluation.results import VALIDATED
from unseen.evaluation.tipping import TippingPoint
from unseen.report.comparisons import Ranking, Row, amount, both_ways, clear
from unseen.report.study import Study
from unseen.report.wording import quoted

INDEPENDENT_ERRORS = "The two records' errors are assumed to be independent, which these data cannot test."
WHY_A_RANGE = (
    "These are ranges, since error rates do not say who is misrecorded. At one end the outcome follows the "
    "true action alone, and at the other the record, as when those misrecorded are borderline."
)


def if_exact(study: Study) -> Ranking | None:
    """None if that was not estimated, or if the validated rows refute it."""
    found = study.sensitivity
    if found is None or found.if_exact.empty or any(pair["is_not_exact"] for pair in tipping_points(study)):
        return None
    return Ranking.of(study, found.if_exact.to_dict("records"), exact_contrasts(study))


def exact_contrasts(study: Study) -> list[Row]:
    grid = [] if study.sensitivity is None else study.sensitivity.grid.to_dict("records")
    return [row for row in grid if row["miss_rate"] == row["false_rate"] == 0]


def tipping_points(study: Study) -> list[Row]:
    return [] if study.sensitivity is None else study.sensitivity.tipping.to_dict("records")


def tipping_point(study: Study, contrast: Row) -> Row | None:
    names = {contrast["policy"], contrast["versus"]}
    return next((pair for pair in tipping_points(study) if {pair["policy"], pair["versus"]} == names), None)


def tipping_sentence(study: Study, pair: Row) -> str:
    """In the study's words. Where the actions have no order, the first need not mean "no treatment"."""
    if "highest_miss_rate" not in pair:  # saved by a release that kept only the sentence
        return str(pair["sentence"])
    point = TippingPoint(**{field.name: pair[field.name] for field in fields(TippingPoint)})
    if point.ahead and point.highest_miss_rate == 0 and math.isnan(point.false_rate):
        return (
            f"It is not known how many errors the lead of {quoted(point.ahead)} would survive: no assumed "
            "miss rate gave an estimate that passed its checks."
            + " The validated rows show that the record is not exact."
            * point.is_not_exact
        )
    first, steps = quoted(study.actions[0]), f"{study.terms.step}s"
    if study.log.actions_ordered:
        untreated = f"{study.terms.episode}s" if study.terms.is_one_decision else steps
        return point.sentence(
            f"{study.description.treatment_noun}s go unrecorded",
            f"untreated {untreated} are recorded as treated",
        )
    return point.sentence(
        f"the other actions are recorded as {first}", f"{first} {steps} are recorded otherwise"
    )


def assumes_independent_errors(study: Study) -> bool:
    """Whether two records alone gave the rates. A third view would let a check see their correlation."""
    return study.evaluation.rates_source == "second record" or bool(correlated_rows(study))


def rests_on_two_records(study: Study, estimator: str) -> bool:
    """`posterior` has EM's rates, and `corrected` prefers given or validated ones."""
    has_better = study.question.error_rates is not None or study.evaluation.corrected_by == VALIDATED
    uses_them = estimator == "lure" or (estimator == "corrected" and not has_better)
    return uses_them and assumes_independent_errors(study)


def correlated_rows(study: Study) -> list[Row]:
    return [] if study.sensitivity is None else study.sensitivity.correlated.to_dict("records")


def if_correlated(study: Study, contrast: Row) -> str:
    """How far the contrast moves as the two records' errors become correlated. Empty if that is unknown.

    Nothing is quoted from beyond the first estimate that changes the conclusion or is marked `violated`.
    """
    pair = (contrast["policy"], contrast["versus"])
    rows = [row for row in both_ways(correlated_rows(study)) if (row["policy"], row["versus"]) == pair]
    possible = sorted((row for row in rows if row["feasible"]), key=lambda row: row["correlation"])
    if not possible:
        return ""
    standing = list(takewhile(lambda row: _confirms(row, contrast), possible))
    lost = possible[len(standing)]["correlation"] if len(standing) < len(possible) else None
    if lost == 0:
        return "The analysis of correlated errors does not confirm this answer, even at no correlation."
    if not standing or standing[-1]["correlation"] == 0:
        if lost is None:
            return "The records rule out every correlation that was tried."
        return f"The conclusion is not confirmed at a correlation of only {lost:g}."
    last = standing[-1]
    limit = ", the most that the records allow" if lost is None and len(possible) < len(rows) else ""
    moved = amount(study, last)
    return (
        f"The conclusion stands up to a correlation of {last['correlation']:g}{limit}, where "
        f"{quoted(pair[0])} minus {quoted(pair[1])} is {moved}."
    ) + ("" if lost is None else f" It is not confirmed at {lost:g}.")


def _confirms(supposed: Row, contrast: Row) -> bool:
    return supposed.get("verdict") != "violated" and _side(supposed) == _side(contrast)


def _side(contrast: Row) -> int:
    return 0 if not clear(contrast) else 1 if contrast["difference"] > 0 else -1
