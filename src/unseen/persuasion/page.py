"""The study's report: one self-contained page of aggregates, in the frame of `unseen.report`."""

from pathlib import Path
from types import SimpleNamespace

from unseen.persuasion import sections
from unseen.persuasion.analysis import NEGATIVE_CONTROL, Findings
from unseen.persuasion.relations import TF_IDF, TYPES
from unseen.persuasion.sections import DOLLARS, interval
from unseen.report.blocks import Figure
from unseen.report.figures.forest import Group, Interval, forest
from unseen.report.page import render
from unseen.report.sections.provenance import provenance_section
from unseen.report.study import Provenance
from unseen.report.wording import count
from unseen.sources.persuasion.settings import PersuasionSettings
from unseen.storage import StrPath

TITLE = "Persuasion for Good: types of persuadee, and a policy for each"
SIGNIFICANCE = 0.05


def write_persuasion_report(
    findings: Findings,
    settings: PersuasionSettings,
    provenance: Provenance,
    path: StrPath,
    assets: StrPath | None = None,
    title: str = "",
) -> None:
    """Write the page to ``path``, and its ``figures/*.svg`` and ``tables/*.csv`` under ``assets``."""
    verdict = findings.contrasts["verdict"].iloc[-1]
    reason = "Persuaders chose their words freely, and may have answered cues that the history misses."
    if verdict == "violated":
        reason = f"The same analysis also “raises” {NEGATIVE_CONTROL}, which no strategy can. Do not use it."
    render(
        "persuasion.html",
        path,
        assets,
        _first_figure(findings),
        [
            sections.protocol(findings, settings),
            sections.types(findings),
            sections.relations(findings, settings),
            sections.policies(findings),
            sections.limits(findings),
            provenance_section(provenance, "users"),
        ],
        folder=Path(__file__).parent / "templates",
        study=SimpleNamespace(description=SimpleNamespace(simulated=False)),
        title=title or TITLE,
        size=[count(findings.counts[f"{noun}s"], noun) for noun in ("dialogue", "persuadee", "exchange")],
        headline=headline(findings),
        verdict=verdict,
        reason=reason,
        details=_details(findings),
    )


def headline(findings: Findings) -> str:
    gain = findings.contrasts.iloc[-1]
    if (findings.folds["n_types"] == 1).all():
        return "There is one type of persuadee in every fold, so the policy per type is the single policy."
    if gain["verdict"] == "violated":
        return "These dialogues cannot say whether a policy per type would raise more."
    size = f"{interval(gain, 'difference')} dollars a dialogue"
    if gain["lower"] > 0:
        return f"A policy per type is estimated to raise more than a single policy: {size}."
    if gain["upper"] < 0:
        return f"A policy per type is estimated to raise less than a single policy: {size}."
    return f"A policy per type shows no clear gain over a single policy: {size}."


def _details(findings: Findings) -> list[str]:
    usual = findings.estimates.iloc[0]
    lines = [f"Usual persuading raised {interval(usual, 'value')} dollars a dialogue."]
    for outcome, rows in findings.relations.dropna().groupby("outcome"):
        types, words = (rows[rows["features"] == name].iloc[0] for name in (TYPES, TF_IDF))
        judged = "more than" if types["p_value"] <= SIGNIFICANCE else "no more than"
        lines.append(
            f"{outcome}: the types' correlation is {interval(types, 'correlation')}, {judged} shuffled "
            f"labels give. Word counts (TF-IDF) reach {interval(words, 'correlation')}."
        )
    if findings.notes:
        lines.append("The type model doubts its own types: see Types before you interpret them.")
    return lines


def _first_figure(findings: Findings) -> Figure:
    groups = [
        Group(
            f"Against {str(versus).lower()}",
            [
                Interval(
                    row["policy"],
                    row["difference"],
                    row["lower"],
                    row["upper"],
                    row["verdict"],
                    DOLLARS.interval(row["difference"], row["lower"], row["upper"], signed=True),
                )
                for _, row in rows.iterrows()
            ],
        )
        for versus, rows in findings.contrasts.groupby("versus", sort=False)
    ]
    svg = forest(groups, "Difference in the donation (dollars a dialogue)", 0.0, "no difference", 0.0)
    return Figure("contrasts", "What each policy would add, estimated on held-out users.", svg)
