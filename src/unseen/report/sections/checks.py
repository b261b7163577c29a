"""The evidence behind the verdicts: the checks, the overlap, the record's errors and EM's convergence."""

import pandas as pd

from unseen.evaluation.results import UNSEEN_BY_CHECKS, VERDICTS
from unseen.report.answer import Row, leading_estimator
from unseen.report.blocks import (
    Block,
    Bullets,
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
from unseen.report.figures import charts
from unseen.report.sections.intervals import once
from unseen.report.study import Study
from unseen.report.wording import VERDICT_MEANINGS, capitalised, count, figure, percent, plain


def diagnostics(study: Study) -> Section:
    table = study.evaluation.diagnostics
    blocks: list[Block] = [
        Paragraph(
            "Each check tests one assumption, and binds only the estimators that rest on it. An estimate "
            "takes the worst status among its checks. The answer comes from the estimator with the best "
            "verdicts, whatever its values."
        ),
        Table(
            "verdicts",
            "What the verdicts mean.",
            [verdicts("Verdict", VERDICT_MEANINGS), words("Meaning", VERDICT_MEANINGS.values())],
            prose=True,
        ),
    ]
    table = table.sort_values("status", key=lambda s: -s.map(VERDICTS.index), kind="stable")
    passed = table["status"] == "supported"
    if not passed.all():
        blocks.append(_checks(study, "objections", "The checks that objected, worst first.", table[~passed]))
    if passed.any():
        caption = f"The {count(int(passed.sum()), 'check')} that raised no objection, each with its figure."
        blocks.append(_checks(study, "passed_checks", caption, table[passed], folded=passed.sum() > 15))
    blocks += [Heading("What no check can see"), Bullets(UNSEEN_BY_CHECKS)]
    return Section("checks", "Checks", blocks)


def _checks(study: Study, name: str, caption: str, table: pd.DataFrame, *, folded: bool = False) -> Table:
    """One line per check and policy, with the policies that a check treats alike on one line."""
    alike: dict[tuple[str, ...], list[Row]] = {}
    for row in table.to_dict("records"):
        key = tuple(str(row[k]) for k in ("id", "status", "estimators", "meaning"))
        alike.setdefault(key, []).append(row)
    rows = [group[0] for group in alike.values()]
    figures = (
        "; ".join(figure(r["value"]) + (f" ({r['policy']})" if r["policy"] else "") for r in group)
        for group in alike.values()
    )
    binds = (
        [study.estimator_name(e) for e in r["estimators"].split(", ") if e in study.estimators] for r in rows
    )
    columns = [
        words("Check", (Cell(capitalised(r["check"]), verdict=r["status"]) for r in rows)),
        words("Figure", (Cell(text, r["measure"]) for text, r in zip(figures, rows, strict=True))),
        words("Limits", map(_limits, rows)),
        words("Binds", (", ".join(names) or "none that ran" for names in binds)),
        words(
            "What it means, and what to do",
            (Cell(r["meaning"], "" if r["status"] == "supported" else plain(r["advice"])) for r in rows),
        ),
    ]
    return Table(name, caption, columns, table, prose=True, folded=folded)


def _limits(check: Row) -> Cell:
    limit = check["violated_limit"]
    return Cell(
        f"Weak past {figure(check['weak_limit'])}",
        "at worst weak" if pd.isna(limit) else f"violated past {figure(limit)}",
    )


def overlap(study: Study) -> Section | None:
    table = study.evaluation.overlap
    if table.empty:
        return None
    table = table.sort_values("policy", key=lambda s: s.map(list(s.unique()).index), kind="stable")
    leading = leading_estimator(study)
    drawn = leading if leading in set(table["estimator"]) else table["estimator"].iloc[0]
    columns = [
        words("Policy", once(table["policy"])),
        words("Estimator", map(study.estimator_name, table["estimator"])),
        numbers(
            "Effective steps",
            (
                f"{figure(n.round())} ({percent(s)})"
                for n, s in table[["effective_size", "effective_share"]].to_numpy()
            ),
        ),
        numbers(f"Effective {study.subjects}", map(figure, table["effective_subjects"].round())),
        numbers("Mean weight", map(figure, table["mean_weight"])),
        numbers("Largest weight", map(figure, table["max_weight"])),
        numbers("Negative weights", map(percent, table["negative_share"])),
        numbers("Rarely taken", map(percent, table["unsupported_share"])),
    ]
    text = (
        "A policy is evaluated by reweighting logged steps towards those that it would have taken. Where "
        "usual care seldom did the same, a few steps carry the estimate and the effective sample is small. "
        "“Rarely taken” is the share of the policy's choices that the log hardly supports."
    )
    caption = f"Spread of the weights behind the {study.estimator_name(str(drawn))} estimates."
    blocks: list[Block] = [
        Paragraph(text),
        Figure("weights", caption, charts.weights(table[table["estimator"] == drawn])),
        Table("overlap", "Effective sample sizes and weights.", columns, table),
    ]
    return Section("overlap", "Overlap and weights", blocks)


def record(study: Study) -> Section | None:
    evaluation = study.evaluation
    blocks: list[Block] = []
    if evaluation.error_rates.size:
        hidden = evaluation.estimates[evaluation.estimates["estimator"].isin(["lure", "posterior"])]
        if (hidden["verdict"] == "violated").all() and len(hidden):
            warning = (
                "The hidden-action model failed its checks. The classes that it found may not be the true "
                "actions, so do not read the learned rates as the record's error rates."
            )
            blocks.append(Paragraph(warning, "violated"))
        caption = "The learned error matrix: how each true action was recorded."
        blocks.append(_matrix(study, "error_rates", caption, evaluation.error_rates))
    if evaluation.corrected_rates.size:
        source = "given" if study.question.error_rates is not None else "from the validated sample"
        caption = f"The error matrix that the corrected estimator used ({source})."
        blocks.append(_matrix(study, "corrected_rates", caption, evaluation.corrected_rates))
    if measured := study.description.measured_errors:
        columns = [
            words("Source", (row.label for row in measured)),
            numbers("Missed", (_rate(row.missed, row.treated) for row in measured)),
            numbers("Falsely recorded", (_rate(row.invented, row.untreated) for row in measured)),
        ]
        caption = "Errors counted in the source itself. Errors that were never put right are not among them."
        blocks.append(Table("measured_errors", caption, columns))
    if len(evaluation.folds):
        blocks += _convergence(study)
    return Section("record", "Errors in the record", blocks) if blocks else None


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


def _matrix(study: Study, name: str, caption: str, matrix: pd.DataFrame) -> Table:
    rates = matrix.select_dtypes("number").to_numpy()
    headings = [f"Recorded as “{action}”" for action in study.actions]
    columns = [numbers(text, (f"{rate:.1%}" for rate in rates[:, i])) for i, text in enumerate(headings)]
    data = pd.DataFrame(rates, columns=headings)
    data.insert(0, "True action", study.actions)
    return Table(name, caption, [words("True action", study.actions), *columns], data)


def _rate(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})" if whole else "none to count"
