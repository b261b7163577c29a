"""The fitted models: their held-out losses, their calibration, and the variance's parts."""

import numpy as np

from unseen.report.blocks import Block, Figure, Heading, Paragraph, Section, Table, numbers, words
from unseen.report.figures import charts
from unseen.report.sections.intervals import once
from unseen.report.study import Study
from unseen.report.wording import Scale, capitalised, percent

LONG_TABLE = 15
"""Rows beyond which a table is folded away."""
PARTS = {
    "scores": "Scores",
    "error_rates": "Error rates or charts",
    "em": "Hidden classes",
    "rare_events": "Rare events",
    "splits": "Choice of folds",
    "range": "Range of the errors",
}


def models(study: Study) -> Section | None:
    blocks = [*_losses(study), *_calibration(study), *_variance(study)]
    return Section("models", "Fitted models", blocks) if blocks else None


def _losses(study: Study) -> list[Block]:
    table = study.evaluation.learners
    if table.empty:
        return []
    text = (
        "The behaviour model gives the chance of each action in a state, Q the value of taking it there, and "
        "the density ratio how much more often a policy reaches the state than usual care does. Within each "
        "training fold, the learners were compared on rows that they had not seen."
    )
    groups = [rows for _, rows in table.groupby(["nuisance", "policy"], sort=False)]
    rows = [row for group in groups for row in group.to_dict("records")]
    # Rivals differ in a late digit, so each group is written to the precision of its own spread.
    scales = [Scale.for_errors([group["loss"].std() / 2]) for group in groups for _ in group.index]
    names = (capitalised(row["nuisance"]) + (f": {row['policy']}" if row["policy"] else "") for row in rows)
    columns = [
        words("Model", once(names)),
        words("Learner", (row["learner"] for row in rows)),
        numbers(
            "Held-out loss", (scale.number(row["loss"]) for scale, row in zip(scales, rows, strict=True))
        ),
        numbers("Folds that chose it", (percent(row["chosen"]) for row in rows)),
    ]
    caption = "Each learner's held-out loss. Lower is better, and losses compare only within a model."
    return [Paragraph(text), Table("learners", caption, columns, table, folded=len(rows) > LONG_TABLE)]


def _variance(study: Study) -> list[Block]:
    table = study.evaluation.variance
    if table.empty:
        return []
    parts = table.reindex(columns=list(PARTS))
    shares = parts.div(parts.sum(axis=1), axis=0).fillna(0)
    names = (" − ".join(filter(None, pair)) for pair in zip(table["policy"], table["versus"], strict=True))
    columns = [
        words("Value or contrast", once(names)),
        words("Estimator", map(study.estimator_label, table["estimator"])),
        *(
            numbers(name, map("{:z.0%}".format, shares[part]))
            for part, name in PARTS.items()
            if shares[part].any()
        ),
    ]
    text = "Each variance starts from the spread of the subjects' own scores."
    if shares[["error_rates", "em"]].to_numpy().any():
        text += " Learning the record's errors or the hidden classes may add to that or take from it."
    if shares["rare_events"].any():
        text += (
            " Where the heavily weighted rows have fewer events than a risk model expects, the shortfall is "
            "added as a part of its own."
        )
    caption = "Each part's share of the variance."
    return [
        Heading("What the intervals are made of"),
        Paragraph(text),
        Table("variance", caption, columns, table, folded=True),
    ]


def _calibration(study: Study) -> list[Block]:
    table, is_known = study.evaluation.calibration, study.log.propensity is not None
    blocks: list[Block] = [Heading("The chance of each action")]
    if (known := study.steps.propensity) is not None:
        text = "The propensity is known by design, and the weights use it as given."
        if np.isnan(known).any():
            text = "The propensity is known by design at the first step, and is fitted for the later ones."
        blocks.append(Paragraph(text))
    if table.empty:
        return blocks if is_known else []
    names = dict(zip(study.evaluation.action_labels, study.actions, strict=True))
    if len(names) == 2:  # the first action's bands mirror the second's
        table = table[table["action"].map(str) == study.evaluation.action_labels[1]]
    taken = (table["observed"] * table["rows"]).round()
    sides = zip(taken, table["rows"] - taken, strict=True)
    is_few = [any(study.rule.is_few(study.rows.group(int(n)).subjects) for n in own) for own in sides]
    shown = table[~np.array(is_few, dtype=bool) & ~table["action"].map(str).isin(study.rare_actions)]
    shown = shown.assign(rows=shown["rows"].map(study.rule.rounded)).round({"predicted": 2, "observed": 2})
    if len(shown):
        named = shown.assign(action=shown["action"].map(str).map(names))
        chance = "known chance" if is_known else "chance that the behaviour model gave it on held-out rows"
        caption = f"Calibration: how often an action was recorded, against the {chance}."
        columns = [
            words("Action", once(named["action"])),
            numbers(f"{capitalised(study.terms.step)}s", (f"{n:,.0f}" for n in named["rows"])),
            numbers("Expected", (f"{share:.0%}" for share in named["predicted"])),
            numbers("Recorded", (f"{share:.0%}" for share in named["observed"])),
        ]
        blocks += [
            Figure("calibration", f"{caption} A sound model is on the line.", charts.calibration(named)),
            Table("calibration", "The bands of that figure.", columns, shown, folded=True),
        ]
    if len(shown) < len(table):
        blocks.append(Paragraph(f"A band is withheld where it might count {study.few}."))
    return blocks
