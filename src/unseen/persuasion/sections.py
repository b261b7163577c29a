"""The sections of the study's report."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Drawing

from unseen.disclosure import MIN_GROUP, WITHHELD
from unseen.persuasion.analysis import NEGATIVE_CONTROL, Findings
from unseen.report.blocks import Block, Bullets, Figure, Paragraph, Section, Table, numbers, verdicts, words
from unseen.report.figures.canvas import BLUE, MUTED, ORANGE, as_svg, canvas
from unseen.report.wording import Scale, count, percent, type_name
from unseen.sources.persuasion.corpus import TRAITS
from unseen.sources.persuasion.settings import PersuasionSettings

DOLLARS = Scale(2)
CREDIT = (
    "The Persuasion for Good corpus (Wang et al., ACL 2019; Apache-2.0), in which one participant tries to "
    "persuade another to donate to a charity."
)


def interval(row: Any, name: str) -> str:
    return DOLLARS.interval(row[name], row["lower"], row["upper"], signed=name == "difference")


def _intervals(table: pd.DataFrame, name: str) -> list[str]:
    return [interval(row, name) for _, row in table.iterrows()]


def protocol(findings: Findings, settings: PersuasionSettings) -> Section:
    n = findings.counts
    last = settings.warm_up + settings.n_decisions
    lines = {
        "Data": f"{CREDIT} {count(n['dialogues'], 'dialogue')} between {count(n['persuaders'], 'persuader')} "
        f"and {count(n['persuadees'], 'persuadee')}; {n['both_roles']:,} played both roles. Left out: "
        f"{count(n['unanswered'], 'closing turn')} of a persuader, with no reply.",
        "State and action": "The state is the persuadee's turn, and the action the persuader's next. Each is "
        f"embedded alone by {settings.text_model}, and reduced to {settings.n_components} components.",
        "Outcome": f"The persuadee's donation, capped at ${settings.donation_cap:g}. The cap lowered "
        f"{n['capped']:,}, and {percent(n['gave_nothing'] / n['dialogues'])} were zero.",
        "Held-out users": f"{len(findings.folds)} folds. No user, in either role, is on both sides of one. "
        "Components, types, strategies and policies are all fitted without the held-out side.",
        "Policies": f"The first {settings.warm_up} exchanges go as usual. From exchange "
        f"{settings.warm_up + 1} to {last}, a policy multiplies the usual odds of its chosen strategy by "
        f"{settings.follow_odds:g}. It knows the type only from the earlier exchanges of that dialogue. "
        "This part is our extension.",
    }
    columns = [words("Part", lines), words("What was done", lines.values())]
    return Section("protocol", "Protocol", [Table("protocol", "The study's design.", columns, prose=True)])


def types(findings: Findings) -> Section:
    table, folds = findings.types, findings.folds
    text = (
        "Types come from how replies follow prompts (Sun et al., NeurIPS 2024, with our refinements). They "
        f"never see a trait or a donation. The fit to everybody has {count(len(table), 'type')}."
    )
    if findings.stability is not None and len(table) > 1:
        text += f" Fits from different seeds agree with an adjusted Rand index of {findings.stability:.2f}."
    means = [
        numbers(name.capitalize(), (WITHHELD if np.isnan(x) else DOLLARS.number(x) for x in table[name]))
        for name in ("donation", *TRAITS)
    ]
    blocks: list[Block] = [
        Paragraph(text),
        *(Paragraph(note, "weak") for note in findings.notes),
        Table(
            "types",
            "Means by type, in dollars and on scales of 1 to 5. They describe, and test nothing.",
            [words("Type", map(type_name, table["type"])), numbers("Users", table["users"]), *means],
            table,
        ),
        Table(
            "folds",
            "Each fold finds its own types. Dialogues tied to a held-out user are on neither side.",
            [
                numbers("Fold", folds["fold"]),
                numbers("Training dialogues", folds["training"]),
                numbers("Held-out dialogues", folds["held_out"]),
                numbers("Types", folds["n_types"]),
                numbers("Stability", map(DOLLARS.number, folds["stability"])),
            ],
            folds,
        ),
    ]
    return Section("types", "Types", blocks)


def relations(findings: Findings, settings: PersuasionSettings) -> Section:
    table = findings.relations.dropna()
    blocks: list[Block] = [
        Paragraph(
            "The first canonical correlation: its directions come from training users, and it is measured "
            f"on held-out ones. The null repeats that for {settings.n_shuffles} shuffles of the labels. The "
            f"two baselines summarise a user's replies in {settings.n_summary_components} components. The "
            f"Big Five rows omit {count(findings.counts['without_traits'], 'user')} with a missing score."
        )
    ]
    if len(table):
        caption = "Held-out correlations, with 95% intervals."
        columns = [
            words("Outcome", table["outcome"]),
            words("Features", table["features"]),
            numbers("Correlation", _intervals(table, "correlation")),
            numbers("Shuffled: 95th centile", map(DOLLARS.number, table["null_95"])),
            numbers("p", map(Scale(3).number, table["p_value"])),
        ]
        blocks += [
            Figure("relations", caption, _plot_relations(table)),
            Table("relations", f"{caption} The p-values are one-sided and unadjusted.", columns, table),
        ]
    return Section("relations", "Personality and donation", blocks)


def policies(findings: Findings) -> Section:
    found, choices, values = findings.strategies, findings.choices, findings.estimates
    blocks: list[Block] = [
        Table(
            "strategies",
            "Strategies are model-labelled: clusters of the persuaders' turns, here of everybody's. "
            f"A strategy or a word is shown if at least {MIN_GROUP} persuaders used it.",
            [
                numbers("Strategy", found["strategy"]),
                numbers("Share of turns", map(percent, found["share"])),
                numbers("Median exchange", (f"{turn:g}" for turn in found["median_turn"])),
                words("Typical words", found["words"]),
            ],
            found,
        ),
        Table(
            "choices",
            "The strategy to favour, as learned from everybody. The values below are those of the policies "
            "that each fold learned in the same way, and not of this table.",
            [numbers("Exchange", choices["turn"]), numbers("Single policy", choices["single"])]
            + [numbers(type_name(kind), choices[f"type_{kind}"]) for kind in findings.types["type"]],
            choices,
        ),
        Table(
            "estimates",
            "The mean donation in dollars, sequentially doubly robust. Intervals allow for shared "
            "persuadees and persuaders. A mean weight far from 1 shows a poor model of usual persuading.",
            [
                words("Policy", values["policy"]),
                numbers("Donation", _intervals(values, "value")),
                numbers("Effective dialogues", (f"{size:,.0f}" for size in values["effective_dialogues"])),
                numbers("Mean weight", map(DOLLARS.number, values["mean_weight"])),
                verdicts("Verdict", values["verdict"]),
            ],
            values,
        ),
        _contrasts("contrasts", "Differences in the donation, in dollars.", findings.contrasts),
    ]
    if len(findings.control_contrasts):
        caption = (
            f"A negative control: policies learned to raise {NEGATIVE_CONTROL}, which no strategy can do. "
            "An interval above zero makes the verdicts violated. Missing scores count as the median."
        )
        blocks.append(_contrasts("negative_control", caption, findings.control_contrasts))
    return Section("policies", "Strategies and policies", blocks)


def _contrasts(name: str, caption: str, table: pd.DataFrame) -> Table:
    columns = [
        words("Policy", table["policy"]),
        words("Against", table["versus"]),
        numbers("Difference", _intervals(table, "difference")),
    ]
    return Table(name, caption, columns, table)


def limits(findings: Findings) -> Section:
    lines = [
        "Nothing was randomised. A persuader thanks someone who has just agreed, so a strategy can follow a "
        "donation and seem to cause it. The history corrects for that only as far as its components see it.",
        "A strategy is a cluster of embeddings, which also reflect length and style. Its effect is that of "
        "the mix of turns in it, and not of a script.",
        "The correlations use a user's whole dialogues, where many say what they will give. They describe, "
        "and do not forecast. The policies use earlier exchanges only.",
        "The intervals take the fitted policies as given. They leave out how another seed or split, or the "
        "folds' shared training users, would move them.",
    ]
    if findings.folds["n_types"].nunique() > 1:
        lines.append("The folds disagree on the number of types, so do not read the types as natural kinds.")
    return Section("limits", "Limits", [Bullets(lines)])


@as_svg
def _plot_relations(table: pd.DataFrame) -> Drawing:
    figure = canvas(2.3)
    panels = figure.subplots(1, table["outcome"].nunique(), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (outcome, part) in zip(panels, table.groupby("outcome"), strict=True):
        rows = np.arange(len(part))
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.hlines(rows, part["lower"], part["upper"], color=BLUE)
        axes.plot(part["correlation"], rows, "o", color=BLUE, label="held-out users")
        axes.plot(
            part["null_95"], rows, "|", color=ORANGE, ms=13, mew=2, label="shuffled labels: 95th centile"
        )
        axes.set_yticks(rows, list(part["features"]))
        axes.set(title=str(outcome), xlabel="Canonical correlation", ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure
