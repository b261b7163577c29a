"""The record's errors: their rates, where those came from, and how a second record agrees."""

import numpy as np
import pandas as pd

from unseen.arrays import Flags
from unseen.disclosure import WITHHELD
from unseen.evaluation.measurement.error_rates import RateEstimate
from unseen.evaluation.results import VALIDATED
from unseen.evaluation.settings import HIDDEN_ACTION, RatesByEvent
from unseen.report.aggregates import groups_by, split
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
from unseen.report.record_errors import measured_errors, shown_rates
from unseen.report.sections.intervals import difference_heading, grouped, once, title, written
from unseen.report.study import Study
from unseen.report.suppositions import (
    INDEPENDENT_ERRORS,
    assumes_independent_errors,
    correlated_rows,
)
from unseen.report.wording import figure, number, percent, quoted, with_shares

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
    blocks = [*counted_errors(study), *_correlated(study)]
    if len(study.evaluation.folds):
        blocks += _convergence(study)
    return Section("record", "Errors in the record", blocks) if blocks else None


def counted_errors(study: Study) -> list[Block]:
    return [] if study.exact else [*_rates(study), *_measured(study), *_agreement(study)]


def _rates(study: Study) -> list[Block]:
    evaluation = study.evaluation
    learned, used = evaluation.error_rates, evaluation.corrected_rates
    blocks: list[Block] = []
    if learned.size:
        blocks += _warning(study)
        caption = f"The error matrix, {SOURCES[evaluation.rates_source]}: how each true action was recorded."
        if len(evaluation.rate_intervals):
            caption += f" Under each rate is its {study.interval_name}."
        shown = _shown(study, evaluation.rates_source)
        blocks.append(_matrix(study, "error_rates", caption, learned, shown, evaluation.rate_intervals))
    if used.size and not (learned.size and np.allclose(used, learned)):
        source = f", {SOURCES[evaluation.corrected_by]}" if evaluation.corrected_by else ""
        caption = f"The error matrix of the corrected estimator{source}."
        blocks.append(
            _matrix(study, "corrected_rates", caption, used, _shown(study, evaluation.corrected_by))
        )
    if evaluation.corrected_by == VALIDATED:
        text = (
            "The corrected estimator does not rest on these averages. It weights each validated chart by its "
            "chance of being chosen, so errors may depend on the state, the outcome and earlier errors."
        )
        blocks.append(Paragraph(text))
    elif evaluation.corrected_by == "given" and isinstance(given := study.question.error_rates, RatesByEvent):
        rates = pd.DataFrame(RateEstimate.stated(given.event).matrix)
        caption = "The rates as given for the event. Those above are for everywhere else."
        blocks.append(_matrix(study, "event_rates", caption, rates, _shown(study, "given")))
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


def _shown(study: Study, source: str) -> Flags:
    """(true, recorded): the rates that count no few subjects."""
    log, labels = study.steps, study.evaluation.action_labels
    if source == VALIDATED:
        return shown_rates(study, np.ones(len(log), dtype=bool))
    is_common = np.array(
        [source in ("given", "exact") or label not in study.rare_actions for label in labels]
    )
    if "second record" in source and log.second_record is not None:
        both = log.second_record >= 0
        agreement = split((log.second_record == log.action)[both], log.subject[both])
        is_common &= not any(study.rule.is_few(group.subjects) for group in agreement)
    return np.outer(is_common, is_common)


def _matrix(
    study: Study,
    name: str,
    caption: str,
    matrix: pd.DataFrame,
    shown: Flags,
    intervals: pd.DataFrame | None = None,
) -> Table:
    rates, labels = np.where(shown, matrix.select_dtypes("number"), np.nan), study.evaluation.action_labels
    bounds = {
        (str(row["true"]), str(row["recorded"])): f"{row['lower']:.1%} to {row['upper']:.1%}"
        for row in ([] if intervals is None else intervals.to_dict("records"))
        if np.isfinite([row["lower"], row["upper"]]).all()
    }
    headings = [f"Recorded as {quoted(action)}" for action in study.actions]
    columns = [words("True action", study.actions)]
    for heading, recorded, shares in zip(headings, labels, rates.T, strict=True):
        cells = (
            Cell(WITHHELD) if np.isnan(share) else Cell(f"{share:.1%}", bounds.get((true, recorded), ""))
            for true, share in zip(labels, shares, strict=True)
        )
        columns.append(numbers(heading, cells))
    data = pd.DataFrame(rates, columns=headings)
    data.insert(0, "True action", study.actions)
    return Table(name, caption, columns, data)


def _measured(study: Study) -> list[Block]:
    if not (measured := list(measured_errors(study))):
        return []
    columns = [
        words("Source", (row.label for row in measured)),
        numbers("Missed", (_rate(row.missed, row.treated) for row in measured)),
        numbers("Falsely recorded", (_rate(row.invented, row.untreated) for row in measured)),
    ]
    caption = "Errors counted in the source itself. Errors that were never put right are not among them."
    return [Table("measured_errors", caption, columns)]


def _rate(part: int | None, whole: int | None) -> str:
    if part is None or whole is None:
        return WITHHELD
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "none to count"


def _agreement(study: Study) -> list[Block]:
    log, rule, k = study.steps, study.rule, len(study.actions)
    if log.second_record is None or not (both := log.second_record >= 0).any():
        return []
    steps, covered = f"{study.terms.step.capitalize()}s", split(both, log.subject)
    if rule.is_few(covered[0].subjects):
        return [Heading("The two records"), Paragraph(f"The second record covers {study.few}.")]
    first, second, subjects = log.action[both].astype(np.intp), log.second_record[both], log.subject[both]
    text = (
        f"{steps} with both records: {with_shares(rule, covered)[0]}. Those in which they agree: "
        f"{with_shares(rule, split(first == second, subjects))[0]}. Where they differ, either may "
        "be the wrong one."
    )
    counts = rule.counts(groups_by(first * k + second, subjects, k * k))
    columns = [words("First record", study.actions)]
    for i, action in enumerate(study.actions):
        columns.append(numbers(f"Second record {quoted(action)}", map(number, counts[i::k])))
    pairs = pd.MultiIndex.from_product([study.actions] * 2, names=["recorded", "second"])
    data = pd.DataFrame({"rows": pd.array(counts, "Int64")}, index=pairs).reset_index()
    caption = f"{steps}, by what each record says."
    return [Heading("The two records"), Paragraph(text), Table("record_agreement", caption, columns, data)]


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
