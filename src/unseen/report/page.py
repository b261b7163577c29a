"""Put the sections together as one HTML page, and write its figures and tables as files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from unseen.disclosure import EXACT
from unseen.report import glance, hidden_confounder
from unseen.report.answer import answer
from unseen.report.blocks import Block, Figure, Section, Table
from unseen.report.figures.canvas import inline
from unseen.report.remedy import overlap_remedy
from unseen.report.sections import (
    balance,
    checks,
    cohort,
    confounding,
    data,
    findings,
    history,
    methods,
    models,
    over_time,
    participants,
    protocol,
    provenance,
    record,
    results,
    review,
    robustness,
    specifications,
    subgroups,
    target,
    types,
)
from unseen.report.shared import for_sharing
from unseen.report.study import Study
from unseen.report.wording import count
from unseen.storage import StrPath, atomic, write_csv

SECTIONS = (
    protocol.protocol,
    participants.participants,
    findings.findings,
    subgroups.subgroups,
    methods.methods,
)
APPENDIX = (
    target.target,
    cohort.notes,
    cohort.cohort,
    over_time.follow_up,
    data.data_check,
    results.results,
    results.better_record,
    specifications.specifications,
    types.types,
    checks.overlap,
    history.history,
    balance.balance,
    models.models,
    record.record,
    review.review,
    checks.diagnostics,
    confounding.confounding,
    robustness.sensitivity,
    robustness.rehearsal,
    provenance.provenance,
)


def write_report(study: Study, path: StrPath, assets: StrPath | None = None) -> None:
    """Write the page to ``path``, and its ``figures/*.svg`` and ``tables/*.csv`` under ``assets``."""
    study = for_sharing(study)
    found = answer(study)
    render(
        "page.html",
        path,
        assets,
        results.first_figure(study),
        [section for build in SECTIONS if (section := build(study))],
        appendix=[section for build in APPENDIX if (section := build(study))],
        study=study,
        title=study.terms.title,
        size=_size(study),
        answer=found,
        confounder=hidden_confounder.sentence(study),
        assumptions=hidden_confounder.assumptions(study),
        remedy=overlap_remedy(study),
        in_how_many=specifications.in_how_many(study),
        statuses=glance.statuses(study),
        pointers=glance.pointers(study),
    )


def _size(study: Study) -> list[str]:
    subjects, episodes, steps = (study.size[name] for name in ("subjects", "episodes", "steps"))
    if subjects is None:
        return [study.few.capitalize()]
    size = [f"About {count(subjects, study.description.subject_noun)}"]
    if episodes and episodes != subjects:
        size.append(count(episodes, study.terms.episode_noun))
    if steps and not study.terms.is_one_decision:
        size.append(count(steps, "step"))
    return size + over_time.follow_up_facts(study)


def write_exact_counts(study: Study, path: StrPath) -> None:
    """Write the tables that the report rounds or withholds, as they are. This page is not for sharing."""
    study = replace(study, rule=EXACT)
    curve = over_time.curve_table(study)
    sections = [
        Section("participants", "Participants", participants.table_1(study)),
        findings.findings(study),
        Section("curve", "Curves", [curve] if curve else []),
        Section("subgroups", "Subgroups", subgroups.subgroup_table(study)),
        over_time.follow_up(study),
        cohort.cohort(study),
        data.data_check(study),
        history.history(study),
        Section("record", "Errors in the record", [*record.counted_errors(study), *review.accuracy(study)]),
    ]
    filled = [section for section in sections if section and section.blocks]
    first = participants.flow_diagram(study)
    render("exact_counts.html", path, None, first, filled, study=study, title=study.terms.title)


def render(
    template: str,
    path: StrPath,
    assets: StrPath | None,
    first: Figure,
    sections: list[Section],
    *,
    appendix: Sequence[Section] = (),
    folder: Path | None = None,
    **context: Any,
) -> None:
    """Write any page in the report's frame. A template in ``folder`` may extend ``page.html``."""
    blocks = [first, *(block for section in (*sections, *appendix) for block in section.blocks)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent / "templates", *([folder] if folder else [])]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template(template).render(
        first=first,
        sections=sections,
        appendix=appendix,
        labels=_labels(blocks),
        drawing=lambda figure: Markup(inline(figure.svg, figure.name)),
        **context,
    )
    if assets is not None:
        _write_assets(blocks, Path(assets))
    _write_text(html, Path(path))


def _labels(blocks: list[Block]) -> dict[Block, str]:
    """Number the figures and the tables, each in the order of the page."""
    return {
        block: f"{kind.__name__} {number}"
        for kind in (Figure, Table)
        for number, block in enumerate((b for b in blocks if isinstance(b, kind)), start=1)
    }


def _write_assets(blocks: list[Block], folder: Path) -> None:
    for block in blocks:
        if isinstance(block, Table):
            write_csv(block.frame(), folder / "tables" / f"{block.name}.csv")
        elif isinstance(block, Figure):
            _write_text(block.svg, folder / "figures" / f"{block.name}.svg")
            if block.data is not None:
                write_csv(block.data, folder / "tables" / f"{block.name}.csv")


def _write_text(text: str, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
