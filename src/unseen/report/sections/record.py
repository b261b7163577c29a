"""The record's errors: their rates, where those came from, and how a second record agrees."""

import numpy as np
import pandas as pd

from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.settings import HIDDEN_ACTION, RatesByEvent
from unseen.report.blocks import (
    Block,
    Cell,
    Figure,
    Heading,
    Paragraph,
    Section,
    Table,
    numbers,
    verdicts,
    words,
)
from unseen.report.comparisons import Row
from unseen.report.figures import charts
from unseen.report.sections.intervals import difference_heading, grouped, once, title, written
from unseen.report.study import Study
from unseen.report.suppositions import (
    INDEPENDENT_ERRORS,
    assumes_independent_errors,
    correlated_rows,
)
from unseen.report.wording import figure, percent, quoted

SOURCES = {
    "given": "as given",
    "exact": "as given",
    VALIDATED: "from the validated sample",
    "second record": "learned from the second record, with no model of the outcome",
    "proxy": "learned from the proxy, with no model of the outcome",
    "second record and proxy": "learned from the second record and the proxy, with no model of the outcome",
    "EM": "learned by EM, from a model of the outcome",
}
"""By `Evaluation.rates_source`."""
ON_THE_RATES = (
    *("record.treatment_varies", "record.rates_precision", "record.constant_rates"),
    *("record.validated_count", "record.validated_overlap", "record.validated_fit", "record.implied_shares"),
)
"""The checks on rates that did not come from EM."""


def record(study: Study) -> Section | None:
    if study.exact:
        return None
    blocks = [*_rates(study), *_measured(study), *_agreement(study), *_correlated(study)]
    if len(study.evaluation.folds):
        blocks += _convergence(study)
    return Section("record", "Errors in the record", blocks) if blocks else None


def _rates(study: Study) -> list[Block]:
    evaluation = study.evaluation
    learned, used = evaluation.error_rates, evaluation.corrected_rates
    blocks: list[Block] = []
    if learned.size:
        blocks += _warning(study)
        caption = f"The error matrix, {SOURCES[evaluation.rates_source]}: how each true action was recorded."
        if len(evaluation.rate_intervals):
            caption += f" Under each rate is its {study.interval_name}."
        blocks.append(_matrix(study, "error_rates", caption, learned, evaluation.rate_intervals))
    if used.size and not (learned.size and np.allclose(used, learned)):
        source = f", {SOURCES[evaluation.corrected_by]}" if evaluation.corrected_by else ""
        caption = f"The error matrix of the corrected estimator{source}."
        blocks.append(_matrix(study, "corrected_rates", caption, used, pd.DataFrame()))
    if evaluation.corrected_by == VALIDATED:
        text = (
            "The corrected estimator does not rest on these averages. It weights each validated chart by its "
            "chance of being chosen, so errors may depend on the state, the outcome and earlier errors."
        )
        blocks.append(Paragraph(text))
    elif evaluation.corrected_by == "given" and isinstance(given := study.question.error_rates, RatesByEvent):
        rates = pd.DataFrame(RateEstimate.stated(given.event).matrix)
        caption = "The rates as given for the event. Those above are for everywhere else."
        blocks.append(_matrix(study, "event_rates", caption, rates, pd.DataFrame()))
    return blocks


def _warning(study: Study) -> list[Block]:
    evaluation = study.evaluation
    if evaluation.rates_source == "EM":
        hidden = evaluation.estimates[evaluation.estimates["estimator"].isin(HIDDEN_ACTION)]
        failed = len(hidden) and (hidden["verdict"] == "violated").all()
        text = (
            "The hidden-action model failed its checks. The classes that it found may not be the true "
            "actions, so do not read the learned rates as the record's error rates."
        )
    else:
        checks = evaluation.diagnostics
        failed = (checks["id"].isin(ON_THE_RATES) & (checks["status"] == "violated")).any()
        text = "A check on these rates failed, so do not read them as the record's error rates."
    return [Paragraph(text, "violated")] if failed else []


def _matrix(study: Study, name: str, caption: str, matrix: pd.DataFrame, intervals: pd.DataFrame) -> Table:
    rates, labels = matrix.select_dtypes("number").to_numpy(), study.evaluation.action_labels
    bounds = {
        (str(row["true"]), str(row["recorded"])): f"{row['lower']:.1%} to {row['upper']:.1%}"
        for row in intervals.to_dict("records")
        if np.isfinite([row["lower"], row["upper"]]).all()
    }
    headings = [f"Recorded as {quoted(action)}" for action in study.actions]
    columns = [words("True action", study.actions)]
    for heading, recorded, shares in zip(headings, labels, rates.T, strict=True):
        notes = (bounds.get((true, recorded), "") for true in labels)
        columns.append(numbers(heading, map(Cell, (f"{share:.1%}" for share in shares), notes)))
    data = pd.DataFrame(rates, columns=headings)
    data.insert(0, "True action", study.actions)
    return Table(name, caption, columns, data)


def _measured(study: Study) -> list[Block]:
    if not (measured := study.description.measured_errors):
        return []
    columns = [
        words("Source", (row.label for row in measured)),
        numbers("Missed", (_rate(row.missed, row.treated) for row in measured)),
        numbers("Falsely recorded", (_rate(row.invented, row.untreated) for row in measured)),
    ]
    caption = "Errors counted in the source itself. Errors that were never put right are not among them."
    return [Table("measured_errors", caption, columns)]


def _rate(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "none to count"


def _agreement(study: Study) -> list[Block]:
    table, labels = study.evaluation.record_agreement, study.evaluation.action_labels
    if table.empty:
        return []
    counts = {
        (str(row["recorded"]), str(row["second"])): int(row["rows"]) for row in table.to_dict("records")
    }
    both, same = sum(counts.values()), sum(counts.get((label, label), 0) for label in labels)
    steps = f"{study.terms.step.capitalize()}s"
    text = (
        f"{steps} with both records: {_rate(both, len(study.steps))}. Those in which they agree: "
        f"{_rate(same, both)}. Where they differ, either may be the wrong one."
    )
    columns = [words("First record", study.actions)]
    for action, second in zip(study.actions, labels, strict=True):
        cells = (f"{counts.get((first, second), 0):,}" for first in labels)
        columns.append(numbers(f"Second record {quoted(action)}", cells))
    caption = f"{steps}, by what each record says."
    return [Heading("The two records"), Paragraph(text), Table("record_agreement", caption, columns, table)]


def _correlated(study: Study) -> list[Block]:
    if not assumes_independent_errors(study):
        return []
    text = (
        f"{INDEPENDENT_ERRORS} If one is copied from the other, or both from one source, they agree when "
        "wrong, and the record looks better than it is."
    )
    blocks: list[Block] = [Heading("If the two records err together"), Paragraph(text)]
    table = pd.DataFrame(correlated_rows(study))
    if table.empty:
        lack = "The sensitivity analysis shows what that would change, given two policies and two actions."
        return [*blocks, Paragraph(lack)]
    groups = grouped(table)
    rows = [row for group in groups for row in group]

    def rate(row: Row, name: str) -> str:
        return percent(row[name]) if row["feasible"] else ""

    columns = [
        words("Contrast", once(map(title, rows))),
        numbers("Correlation", (f"{row['correlation']:g}" for row in rows)),
        numbers("Miss rate", (rate(row, "miss_rate") for row in rows)),
        numbers("False-record rate", (rate(row, "false_rate") for row in rows)),
        numbers(
            difference_heading(study),
            (written(study, row) if row["feasible"] else "ruled out by the records" for row in rows),
        ),
    ]
    if "verdict" in table:
        columns.append(verdicts("Verdict", (row["verdict"] if row["feasible"] else "" for row in rows)))
    caption = (
        "The first record's rates, and each contrast, at an assumed correlation between the two records' "
        "errors. These intervals take the rates as known."
    )
    return [*blocks, Table("correlated_errors", caption, columns, table)]


def _convergence(study: Study) -> list[Block]:
    folds, paths = study.evaluation.folds, study.evaluation.convergence
    columns = [
        numbers("Split", (f"{n + 1}" for n in folds["repeat"])),
        numbers("Fold", (f"{n + 1}" for n in folds["fold"])),
        words("Converged", ("yes" if done else "no" for done in folds["converged"])),
        numbers("Iterations", map(figure, folds["iterations"])),
        numbers("Starts agree", map(percent, folds["start_agreement"])),
        numbers("Folds agree", map(percent, folds["fold_agreement"])),
        numbers("Error rate", map(percent, folds["error_rate"])),
    ]
    text = (
        f"EM converged in {int(folds['converged'].sum())} of {len(folds)} fits. The learned error rate "
        f"ranges from {folds['error_rate'].min():.1%} to {folds['error_rate'].max():.1%} over them."
    )
    blocks: list[Block] = [Heading("EM convergence"), Paragraph(text)]
    if len(paths):
        blocks.append(Figure("convergence", "EM's path, one line per fit.", charts.convergence(paths), paths))
    return [*blocks, Table("folds", "EM in each fold.", columns, folds, folded=len(folds) > 5)]
