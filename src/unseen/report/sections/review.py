"""The chart review: what more charts would give, the waves so far, and what they showed of the record."""

import numpy as np
import pandas as pd

from unseen.disclosure import WITHHELD
from unseen.evaluation.analyses.validated_rates import outcome_strata
from unseen.evaluation.results import Forecast
from unseen.report.blocks import Block, Cell, Figure, Paragraph, Section, Table, numbers, words
from unseen.report.collect import obtained_width, primary_name, width_in_words
from unseen.report.figures import charts
from unseen.report.record_errors import shown_rates
from unseen.report.study import Study
from unseen.report.wording import number, quoted, with_unit

RESTS_ON = {
    "charts": "It rests on the errors in the charts read so far.",
    "guess": "No charts show the errors yet, so it is rough: it takes the given error rates, or else "
    "supposes that a tenth of the record is wrong, and that errors last.",
}
WAVE_COLUMNS = {"asked": "Charts", "read": "Read", "unreadable": "Unreadable", "waiting": "Waiting"}


def review(study: Study) -> Section | None:
    if study.exact:
        return None
    blocks = [*_forecast(study), *_waves(study), *accuracy(study)]
    return Section("review", "Chart review", blocks) if blocks else None


def _forecast(study: Study) -> list[Block]:
    if not isinstance(forecast := study.forecast, Forecast):
        return [Paragraph(forecast)] if forecast else []
    if forecast.widths.empty:
        return []
    text = (
        f"With an exact record, the {study.interval_name} for {primary_name(forecast)} would be about "
        f"{width_in_words(study, forecast.floor)} wide. The figure forecasts how near to that a review would "
        f"bring the corrected estimator. {RESTS_ON[forecast.rests_on]} “unseen review” plans the next wave."
    )
    factor, obtained = study.scale.factor, obtained_width(study, forecast)
    svg = charts.widths(
        forecast.widths.set_index("charts") * factor,
        forecast.floor * factor,
        None if obtained is None or not forecast.n_asked else (forecast.n_asked, obtained * factor),
        with_unit("Width", study.terms.difference_unit),
    )
    caption = (
        f"The expected width of that interval, by the number of {study.subjects} whose charts are reviewed."
    )
    return [
        Paragraph(text),
        Figure("review_forecast", caption, svg, forecast.widths.assign(floor=forecast.floor)),
    ]


def _waves(study: Study) -> list[Block]:
    if (table := pd.DataFrame(study.waves)).empty:
        return []
    table.insert(0, "wave", np.arange(1, len(table) + 1))
    columns = [
        numbers("Wave", map(str, table["wave"])),
        *(
            numbers(heading, (number(wave[name]) for wave in study.waves))
            for name, heading in WAVE_COLUMNS.items()
        ),
        numbers("Width expected", (width_in_words(study, width) for width in table["width"])),
    ]
    caption = (
        "The waves so far. The charts that were read are weighted for the unreadable and the waiting ones."
    )
    return [Table("review_waves", caption, columns, table)]


def accuracy(study: Study) -> list[Block]:
    if (table := study.evaluation.rates_by_outcome).empty:
        return []
    table = table[table["true"] == table["recorded"]].drop(columns="recorded")
    shown = {name: shown_rates(study, rows).diagonal() for name, rows in outcome_strata(study.steps).items()}
    position = study.evaluation.action_labels.index
    table = table[[shown[row["outcome"]][position(row["true"])] for row in table.to_dict("records")]]
    table = table.assign(subjects=table["subjects"].map(study.rule.rounded))
    outcomes = list(study.evaluation.rates_by_outcome["outcome"].unique())
    cells = {
        (row["outcome"], row["true"]): Cell(f"{row['rate']:.1%}", f"{row['lower']:.1%} to {row['upper']:.1%}")
        for row in table.to_dict("records")
    }
    headings = [f"Right when {quoted(action)}" for action in study.actions]
    if len(headings) == 2 and study.log.actions_ordered:
        headings = ["Specificity", "Sensitivity"]
    by_action = [
        numbers(heading, (cells.get((outcome, label), WITHHELD) for outcome in outcomes))
        for heading, label in zip(headings, study.evaluation.action_labels, strict=True)
    ]
    of = study.terms.episode if study.evaluation.has_outcome else study.terms.step
    caption = (
        f"How often the record shows the true action, by the {of}'s outcome, with {study.interval_name}s. "
        "Rates that differ between the rows are differential misclassification."
    )
    return [
        Table(
            "rates_by_outcome",
            caption,
            [words("Outcome", map(str.capitalize, outcomes)), *by_action[::-1]],
            table,
        )
    ]
