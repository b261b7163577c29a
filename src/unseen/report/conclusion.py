"""A page's answer as a few facts, by which analyses can be compared."""

from unseen.evaluation.results import USUAL_CARE
from unseen.report.answer import answer
from unseen.report.comparisons import (
    Ranking,
    Row,
    believable,
    both_ways,
    clear,
    ends,
    favours_policy,
    quoted_numbers,
    rows_of,
    usual_care,
)
from unseen.report.specifications import Conclusion, Contrast
from unseen.report.study import Study
from unseen.report.suppositions import exact_contrasts, if_exact
from unseen.report.wording import with_unit


def conclude(study: Study) -> Conclusion:
    found, evaluation = answer(study), study.evaluation
    estimator = found.estimator or ""
    between, usual = (
        rows_of(evaluation.contrasts, estimator),
        rows_of(evaluation.versus_usual_care, estimator),
    )
    ranking = Ranking.of(study, rows_of(evaluation.estimates, estimator), between)
    if found.if_exact and (supposed := if_exact(study)):
        ranking, between, usual = supposed, exact_contrasts(study), []
    leads = ranking.against or [row for row in usual if believable(row) and [row["policy"]] == study.compared]
    compared, winner = _outcome(study, leads)
    verdict = found.if_exact.verdict if found.if_exact else found.verdict
    width = usual_care(study)["upper"] - usual_care(study)["lower"]
    return Conclusion(
        found.headline,
        "weak" if any(row["verdict"] == "weak" for row in leads) else verdict,
        found.estimator,
        study.estimator_name(estimator),
        found.if_exact is not None,
        compared,
        winner,
        tuple(_contrast(study, row) for row in both_ways([*between, *usual])),
        _scale(study),
        None if study.withholds_usual_care else float(width) * _factor(study),
        int(evaluation.counts["subjects"]),
    )


def _outcome(study: Study, leads: list[Row]) -> tuple[tuple[str, ...], str | None]:
    """Who was compared and who clearly won, given one policy's contrasts with each of the others."""
    if not leads:
        return (), None
    compared = (leads[0]["policy"], *(row["versus"] for row in leads))
    if not all(map(clear, leads)):
        return compared, None
    if all(favours_policy(study, row) for row in leads):
        return compared, compared[0]
    return compared, USUAL_CARE if compared[1:] == (USUAL_CARE,) else None


def _contrast(study: Study, row: Row) -> Contrast:
    text = (study.per_step if study.terms.is_sum else study.scale.interval)(*quoted_numbers(row), signed=True)
    difference, lower, upper = (float(number) * _factor(study) for number in ends(row))
    is_clear_lead = believable(row) and clear(row) and favours_policy(study, row)
    return Contrast(
        row["policy"], row["versus"], difference, lower, upper, row["verdict"], is_clear_lead, text
    )


def _factor(study: Study) -> float:
    return 100.0 if study.terms.is_risk else 1 / study.evaluation.total_weight if study.terms.is_sum else 1.0


def _scale(study: Study) -> str:
    terms = study.terms
    what = "risk" if terms.is_risk else f"{terms.outcome} per step" if terms.is_sum else terms.value
    return with_unit(f"Difference in {what}", terms.difference_unit)
