"""What further data would give an answer, or a narrower one."""

import math

import numpy as np

from unseen.evaluation.results import VALIDATED, Forecast
from unseen.report.comparisons import Row, named
from unseen.report.study import Study
from unseen.report.wording import figure

QUOTED_WIDTH = 2
"""The advice names the charts that bring the interval within this multiple of an exact record's."""


def primary_name(forecast: Forecast) -> str:
    return " against ".join(map(named, forecast.primary))


def width_in_words(study: Study, width: float) -> str:
    return f"{figure(float(f'{width * study.scale.factor:.2g}'))} {study.terms.difference_unit}".rstrip()


def obtained_width(study: Study, forecast: Forecast) -> float | None:
    """Of the primary interval, if charts gave one."""
    found = study.evaluation
    tables = [found.estimates] if len(forecast.primary) == 1 else [found.contrasts, found.versus_usual_care]
    widths = (
        float(row["upper"] - row["lower"])
        for table in tables * (found.corrected_by == VALIDATED)
        for row in table.to_dict("records")
        if row["estimator"] == "corrected"
        and {row["policy"], row.get("versus", row["policy"])} == {*forecast.primary}
    )
    return next(filter(math.isfinite, widths), None)


def to_narrow_a_range(study: Study) -> str:
    return (
        f"A chart review would replace each range by one number. So would vouching, in the settings, that "
        f"the errors are unrelated to the outcome and to each other. {_charts(study)}"
    ).rstrip()


def what_to_collect(study: Study) -> str:
    """When no correction can be believed."""
    log, evaluation = study.log, study.evaluation
    has_rates = study.question.error_rates is not None or evaluation.counts["validated"]
    traces = {"a second record of the action": log.second_record is not None}
    traces["a proxy (a trace that the action leaves)"] = bool(log.proxies.shape[1])
    if (has_rates or any(traces.values())) and "corrected" not in study.estimators:
        return "Nothing yet: the study already has what the corrected estimator needs. Add it to estimators."
    done, wanted = evaluation.counts["validated"], _wanted(study)
    is_enough = done == evaluation.counts["transitions"] or (wanted is not None and wanted["further"] <= 1)
    lines = [] if is_enough else [f"Review {'more' if done else 'some'} charts. {_charts(study)}".rstrip()]
    checks = evaluation.diagnostics
    like_a_coin = ((checks["id"] == "record.treatment_varies") & (checks["status"] == "violated")).any()
    if (lacking := [name for name, has in traces.items() if not has]) and not like_a_coin:
        lines.append(
            f"{'Or add' if lines else 'Add'} {', or '.join(lacking)}; that works only where the chance of "
            "treatment depends on the state."
        )
    return " ".join(lines)


def _wanted(study: Study) -> Row | None:
    """The forecast's first point that is near enough to its floor."""
    if not isinstance(forecast := study.forecast, Forecast) or forecast.widths.empty:
        return None
    row = forecast.widths.iloc[int(np.argmax(forecast.widths["planned"] <= QUOTED_WIDTH * forecast.floor))]
    further = row["charts"] - forecast.n_asked
    return {"further": further, "width": row["planned"], "contrast": primary_name(forecast)}


def _charts(study: Study) -> str:
    if (wanted := _wanted(study)) is None:
        return ""
    return (
        f"About {wanted['further']:,.0f}, chosen by “unseen review”, would make the interval for "
        f"{wanted['contrast']} roughly {width_in_words(study, wanted['width'])} wide."
    )
