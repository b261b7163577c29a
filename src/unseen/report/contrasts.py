"""The rows that the main pages quote: one estimator's, with the primary contrast first."""

import math
from dataclasses import dataclass

import pandas as pd

from unseen.evaluation.results import INTENTION_TO_TREAT, ONE_DECISION, PER_PROTOCOL, USUAL_CARE
from unseen.evaluation.strength import e_values
from unseen.report.answer import answer
from unseen.report.comparisons import RATIO_DECIMALS, Row, believable, both_ways, leading_estimator, rows_of
from unseen.report.study import Study
from unseen.report.suppositions import exact_contrasts
from unseen.report.wording import Scale

EFFECTS = {
    INTENTION_TO_TREAT: "that of the action at time zero, whatever follows",
    PER_PROTOCOL: "that of keeping to each strategy throughout",
    ONE_DECISION: "intention-to-treat and per-protocol effects are then the same",
}


@dataclass(frozen=True)
class Quoted:
    estimates: list[Row]
    contrasts: list[Row]
    source: str
    """To follow a comma in a caption."""

    @classmethod
    def of(cls, study: Study) -> "Quoted":
        found = study.evaluation
        if answer(study).if_exact is not None and study.sensitivity is not None:
            estimates, between = study.sensitivity.if_exact.to_dict("records"), exact_contrasts(study)
            return cls(estimates, primary_first(study, between), "if the record is exact")
        name = leading_estimator(study) or study.estimators[0]
        between = [*rows_of(found.contrasts, name), *rows_of(found.versus_usual_care, name)]
        source = f"by the {study.estimator_name(name)} estimator"
        return cls(rows_of(found.estimates, name), primary_first(study, between), source)


def primary_first(study: Study, contrasts: list[Row]) -> list[Row]:
    first = [row for row in both_ways(contrasts) if is_primary(study, row)]
    return first + [row for row in contrasts if {row["policy"], row["versus"]} != set(study.primary)]


def is_primary(study: Study, contrast: Row) -> bool:
    return (contrast["policy"], contrast["versus"]) == study.primary


def e_value(contrast: Row) -> tuple[str, str]:
    """That of the ratio and that of its interval. Each is empty where there is none to quote."""
    if not believable(contrast):
        return "", ""
    found = e_values(pd.DataFrame([contrast | {"estimator": ""}])).iloc[0]
    point, interval = (
        Scale(RATIO_DECIMALS).number(own) if math.isfinite(own) else ""
        for own in (found["e_value"], found["e_value_interval"])
    )
    return point, interval


def planned_pair(study: Study) -> tuple[str, ...]:
    """The primary contrast, or else that of the first two policies. No result decides it."""
    return study.primary if len(study.primary) == 2 else (*study.in_order, USUAL_CARE)[:2]
