"""Who followed each policy for how long, and what they alone say of its value."""

import numpy as np
import pandas as pd

from unseen.report.blocks import Block, Paragraph, Section, Table, numbers, words
from unseen.report.comparisons import leading_estimator, rows_of
from unseen.report.follow_up import MOST_PERIODS
from unseen.report.sections.intervals import once, title, written
from unseen.report.study import Study
from unseen.report.wording import capitalised, listed, number, quoted

NAMES_SHOWN = 8


def history(study: Study) -> Section | None:
    evaluation = study.evaluation
    if evaluation.followers.empty:
        return None
    if evaluation.history:
        text = f"The models also read the past: {listed(map(quoted, evaluation.history), NAMES_SHOWN)}."
    elif study.exact or "heterogeneity.history" in set(study.checks_on(leading_estimator(study))["id"]):
        text = (
            "No summary of the past clearly predicted the outcome beyond the state, so the models use none."
        )
    else:
        text = (
            "The recorded past may be wrong, so the models leave it out, and a check asks whether it matters."
        )
    blocks: list[Block] = [Paragraph(text), _followers(study)]
    if (table := _cumulative_weights(study)) is not None:
        blocks.append(table)
    return Section("history", "Treatment history", blocks)


def _followers(study: Study) -> Table:
    table, group = study.evaluation.followers, study.episodes.group
    table = table.assign(events=table.groupby("policy")["events"].cumsum())
    table = table[table["step"].isin(np.linspace(0, table["step"].max(), MOST_PERIODS).round())]
    all_events = int(study.evaluation.follow_up["events"].sum()) if study.terms.is_risk else 0
    counts = {
        name: [study.rule.part(group(n), group(max(total - n, 0))) for n in table[name]]
        for name, total in (("episodes", study.episodes.total), ("events", all_events))
    }
    episodes = f"{study.terms.episode}s"
    columns = [
        words("Policy", once(table["policy"])),
        numbers("Decisions", (f"{step + 1:,}" for step in table["step"])),
        numbers(f"{capitalised(episodes)} still following", map(number, counts["episodes"])),
        numbers("Events so far" if study.terms.is_risk else "Ends so far", map(number, counts["events"])),
    ]
    if not table["events"].any() and not study.terms.is_risk:
        columns.pop()
    data = table.assign(**{name: pd.array(own, "Int64") for name, own in counts.items()})
    caption = f"The {episodes} whose record has followed each policy throughout."
    return Table("followers", caption, columns, data, folded=len(table) > 3 * MOST_PERIODS)


def _cumulative_weights(study: Study) -> Table | None:
    evaluation, estimator = study.evaluation, leading_estimator(study) or study.estimators[0]
    table = evaluation.cumulative_weights
    if (table := table[table["estimator"] == estimator]).empty:
        return None
    main = {
        (row["policy"], row.get("versus", "")): row
        for part in (evaluation.estimates, evaluation.contrasts)
        for row in rows_of(part, estimator)
    }
    found = table.to_dict("records")
    ours = [main[row["policy"], row["versus"]] for row in found]
    theirs = (
        own
        | {
            "difference" if row["versus"] else "value": row["value"],
            "lower": row["lower"],
            "upper": row["upper"],
        }
        for own, row in zip(ours, found, strict=True)
    )
    columns = [
        words("Policy or contrast", map(title, ours)),
        numbers("Main estimate", (written(study, row) for row in ours)),
        numbers("By cumulative weights", (written(study, row) for row in theirs)),
        words(
            "Weights reach back",
            ("to the start" if row["is_complete"] else "part of the way" for row in found),
        ),
    ]
    caption = (
        f"With {study.interval_name}s. Cumulative weights count only those who have followed the policy, as "
        "a clone-censor-weight analysis does. Where they reach back to the start, they need no Markov state."
    )
    return Table("cumulative_weights", caption, columns, table)
