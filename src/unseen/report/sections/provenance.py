"""What it takes to repeat the study."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from unseen.disclosure import MIN_GROUP
from unseen.report.blocks import Block, Paragraph, Section, Table, words
from unseen.report.study import Provenance, Study

ABOUT_ERRORS = {"error_rates", "error_model", "miss_rate", "miss_rates", "false_rate", "false_rates"}
ABOUT_ERRORS |= {"false_record_rate", "errors"}
"""Settings, in any section, that do nothing to a study with an exact record."""
FURTHER_RECORDS = {"validated_action", "validation_chance", "validated_share", "second_record"}
FURTHER_RECORDS |= {"validation_requested"}
"""Likewise, unless they are set."""


def provenance(study: Study) -> Section:
    known = study.provenance
    if study.exact and all(part is None for part in (study.sensitivity, study.rehearsal, study.reference)):
        settings = {key: text for key, text in _flat(known.settings) if not _is_about_errors(key, text)}
        known = replace(known, settings=settings)
    return provenance_section(known, study.subjects)


def _is_about_errors(key: str, text: str) -> bool:
    name = key.rpartition(".")[2]
    return (name in ABOUT_ERRORS or (name in FURTHER_RECORDS and text == "null")) and not key.startswith(
        "policies."
    )


def provenance_section(known: Provenance, subjects: str) -> Section:
    blocks: list[Block] = [
        Paragraph(
            "This page holds aggregates only. It describes no subgroup of fewer than "
            f"{MIN_GROUP} {subjects}. Your own data agreement decides whether it may be shared."
        )
    ]
    for name, caption, headings, lines in (
        ("inputs", "Input files.", ("File", "SHA-256"), known.inputs),
        ("versions", "Software versions.", ("Package", "Version"), known.versions),
        ("settings", "The settings, defaults included.", ("Setting", "Value"), dict(_flat(known.settings))),
    ):
        if lines:
            columns = [words(headings[0], lines), words(headings[1], lines.values())]
            blocks.append(Table(name, caption, columns, prose=True, folded=True))
    return Section("provenance", "Provenance", blocks)


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            yield f"{prefix}{key}", text
