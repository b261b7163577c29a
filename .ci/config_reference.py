"""Rewrite the tables of config/README.md from the settings' own descriptions and defaults."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from unseen.config import INHERITED, SOURCE_SECTIONS, StudyConfig, model_in

README = Path(__file__).parents[1] / "config" / "README.md"
MARKER = "<!-- The rest is written by: envs/run python .ci/config_reference.py -->"


def table(model: type[BaseModel], section: str = "") -> list[str]:
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    first = ("source", "study", "data")
    for name, field in sorted(model.model_fields.items(), key=lambda item: item[0] not in first):
        meaning = field.description
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
        if model_in(field):
            default = f"[below](#{name})"
        elif section in INHERITED.get(name, ()):
            default = f"the top-level `{name}`"
        elif field.is_required():
            default = "required"
        else:
            default = "" if field.default in (None, (), "") else f"`{json.dumps(field.default)}`"
        rows.append(f"| `{name}` | {default} | {meaning} |")
    return rows


lines = [README.read_text().partition(MARKER)[0] + MARKER, "", "## Top level", "", *table(StudyConfig)]
for name, field in StudyConfig.model_fields.items():
    if model := model_in(field):
        sources = [f"`{source}`" for source, sections in SOURCE_SECTIONS.items() if name in sections]
        readers = f" Read by the source {' or '.join(sources)}." if sources else ""
        lines += ["", f"## `{name}`", "", field.description + readers, "", *table(model, name)]
README.write_text("\n".join(lines) + "\n")
