"""The evidence behind the verdicts: the checks and the overlap."""

from collections.abc import Callable

import pandas as pd

from unseen.disclosure import WITHHELD
from unseen.evaluation.diagnostics.shared import COUNTING
from unseen.evaluation.diagnostics.thresholds import check_name
from unseen.evaluation.results import UNSEEN_BY_CHECKS, UNSEEN_WITH_EXACT_RECORD, VERDICTS
from unseen.report.blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Figure,
    Heading,
    Paragraph,
    Section,
    Table,
    numbers,
    verdicts,
    words,
)
from unseen.report.comparisons import Row, leading_estimator
from unseen.report.figures import charts
from unseen.report.remedy import overlap_remedy
from unseen.report.sections.intervals import once
from unseen.report.study import Study
from unseen.report.wording import (
    VERDICT_MEANINGS,
    capitalised,
    count,
    figure,
    percent,
    plain,
)


def diagnostics(study: Study) -> Section:
    table, meanings = study.evaluation.diagnostics, VERDICT_MEANINGS
    if study.exact:  # the checks that bind nothing that ran are those of the learned error rates
        table = table[table["estimators"].map(lambda names: bool(_bound(study, names))).astype(bool)]
        meanings = {verdict: VERDICT_MEANINGS[verdict] for verdict in VERDICTS}
    blocks: list[Block] = [
        Paragraph(
            "Each check tests one assumption, and binds only the estimators that rest on it. An estimate "
            "takes the worst status among its checks. The answer comes from the estimator with the best "
            "verdicts, whatever its values."
        ),
        Table(
            "verdicts",
            "What the verdicts mean.",
            [verdicts("Verdict", meanings), words("Meaning", meanings.values())],
            prose=True,
        ),
    ]
    table = table.sort_values("status", key=lambda s: -s.map(VERDICTS.index).astype(int), kind="stable")
    passed = table["status"] == "supported"
    if not passed.all():
        blocks.append(_checks(study, "objections", "The checks that objected, worst first.", table[~passed]))
    if passed.any():
        caption = f"The {count(int(passed.sum()), 'check')} that raised no objection, each with its figure."
        blocks.append(_checks(study, "passed_checks", caption, table[passed], folded=passed.sum() > 15))
    unseen = UNSEEN_WITH_EXACT_RECORD if study.exact else UNSEEN_BY_CHECKS
    return Section("checks", "Checks", [*blocks, Heading("What no check can see"), Bullets(unseen)])


def _bound(study: Study, estimators: str) -> list[str]:
    """The names of those that ran, among the ones that a check binds."""
    return [study.estimator_name(name) for name in estimators.split(", ") if name in study.estimators]


def _checks(study: Study, name: str, caption: str, table: pd.DataFrame, *, folded: bool = False) -> Table:
    """One line per check and policy, with the policies that a check treats alike on one line."""
    alike: dict[tuple[str, ...], list[Row]] = {}
    for row in table.to_dict("records"):
        key = tuple(str(row[k]) for k in ("id", "status", "estimators", "meaning"))
        alike.setdefault(key, []).append(row)
    rows = [group[0] for group in alike.values()]
    figures = (
        "; ".join(_figure(r) + (f" ({r['policy']})" if r["policy"] else "") for r in group)
        for group in alike.values()
    )
    binds = (_bound(study, row["estimators"]) for row in rows)
    columns = [
        words("Check", (Cell(capitalised(check_name(r["id"])), verdict=r["status"]) for r in rows)),
        words("Figure", (Cell(text, r["measure"]) for text, r in zip(figures, rows, strict=True))),
        words("Limits", map(_limits, rows)),
        words("Binds", (capitalised(", ".join(names)) or "none that ran" for names in binds)),
        words(
            "What it means, and what to do",
            (Cell(r["meaning"], "" if r["status"] == "supported" else plain(r["advice"])) for r in rows),
        ),
    ]
    return Table(name, caption, columns, table, prose=True, folded=folded)


def _figure(check: Row) -> str:
    return WITHHELD if check["id"] in COUNTING and pd.isna(check["value"]) else figure(check["value"])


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
    leading, steps = leading_estimator(study), f"{study.terms.step}s"
    drawn = leading if leading in set(table["estimator"]) else table["estimator"].iloc[0]
    rows = table.to_dict("records")

    def cells(name: str, write: Callable[[float], str]) -> list[str]:
        return [WITHHELD if pd.isna(row[name]) else write(row[name]) for row in rows]

    sizes = zip(cells("effective_size", figure), cells("effective_share", percent), strict=True)
    columns = [
        words("Policy", once(table["policy"])),
        words("Estimator", map(study.estimator_label, table["estimator"])),
        numbers(f"Effective {steps}", (n if n == WITHHELD else f"{n} ({share})" for n, share in sizes)),
        numbers(f"Effective {study.subjects}", cells("effective_subjects", figure)),
        numbers("Mean weight", cells("mean_weight", figure)),
        numbers("Largest weight", cells("max_weight", figure)),
        numbers("Negative weights", cells("negative_share", percent)),
        numbers("Rarely taken", cells("unsupported_share", percent)),
    ]
    text = (
        f"A policy is evaluated by reweighting logged {steps} towards those that it would have taken. Where "
        f"usual care seldom did the same, a few {steps} carry the estimate and the effective sample is "
        "small. “Rarely taken” is the share of the policy's choices that the log hardly supports."
    )
    caption = f"Spread of the weights behind the {study.estimator_name(str(drawn))} estimates."
    blocks: list[Block] = [
        Paragraph(text),
        Table("overlap", "Effective sample sizes and weights.", columns, table),
    ]
    if len(known := table[table["estimator"] == drawn].dropna(subset="effective_subjects")):
        blocks.insert(1, Figure("weights", caption, charts.weights(known, study.terms.step)))
    if (remedy := overlap_remedy(study, study.policies)) is not None:
        order = ", once “actions” lists the actions with no treatment first" * (not study.log.actions_ordered)
        blocks.append(Paragraph(remedy.text + f" Add to policies{order}:" * bool(remedy.lines)))
        blocks += [Code(remedy.lines)] * bool(remedy.lines)
    return Section("overlap", "Positivity and weights", blocks)
