"""`unseen init`: a study's own folder, which uses the installed workflow."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unseen.cli.answers import Answers
from unseen.cli.record import RecordKnowledge, ask_about_record
from unseen.cli.table_config import quoted
from unseen.errors import InputError
from unseen.planning.snakefile import installed_snakefile
from unseen.sources.databases import DATABASES, source_of
from unseen.storage import atomic

SNAKEFILE = """\
# The workflow comes with the installed package. The study's settings are in config.yaml.
from unseen.planning.snakefile import installed_snakefile

if workflow.is_main_process and not workflow.configfiles:

    configfile: str(workflow.current_basedir.join("config.yaml"))


include: installed_snakefile()


# Snakemake takes no default target from an included file.
rule whole_study:
    input:
        rules.all.input,
"""
HEADING = """\
# Check this study with `unseen check`, and run it with `snakemake --cores 2`.
# Every key is explained in {reference}

"""
SIMULATED = """\
# A simulated hospital, whose true values the report shows. For your own table: unseen init DIR --data FILE
source: simulated  # or mimic3 or mimic4, with `data: FOLDER`
"""
DATABASE = """\
# The sepsis study on {title}.
source: {source}
data: {data}

surrogate:
  treatment: fluid  # or vasopressor
  outcome: sofa  # or death_in_hospital, death_28d or death_90d, and then no gamma
"""
SEPSIS_QUESTION = """
gamma: 0.9  # each step counts this much less than the one before

# A policy is an action, a rule whose value is an action, or `probabilities` with one for each action.
policies:
  - {name: Always IV, action: 1}
  - {name: No IV, action: 0}
  - {name: SOFA-tailored, action: "sofa >= 3"}
"""


def init_study(
    folder: Path,
    data: Path | None,
    known: RecordKnowledge | None = None,
    parts: dict[str, Any] | None = None,
    settings: Sequence[str] = (),
) -> None:
    """Someone at the terminal is asked what is not ``known`` of a table's record, or of its ``parts``."""
    table = None if data is None or data.is_dir() else data
    if table is None and (known is not None or parts or settings):
        raise InputError("Those flags describe your own table. Name it with --data.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the study.")
    for name in ("Snakefile", "config.yaml"):
        refuse_to_overwrite(folder / name)
    if table:
        from unseen.cli.init_table import propose_study

        answers = Answers(dict(parts or {}), table.is_file() and sys.stdin.isatty() and sys.stdout.isatty())
        if known is None and answers.at_terminal:
            known = ask_about_record()
        shown_as = _as_seen_from(folder, table)
        body, lines = propose_study(table, shown_as, known or RecordKnowledge(), answers, list(settings))
    else:
        body = _sepsis_config(folder, data)
    heading = HEADING.format(reference=Path(installed_snakefile()).parent / "config" / "README.md")
    for name, text in (("config.yaml", heading + body), ("Snakefile", SNAKEFILE)):
        with atomic(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    print(f"Wrote {folder / 'config.yaml'} and {folder / 'Snakefile'}.")
    if table:
        print("", *lines, sep="\n")
        if known is None:
            print("The record is taken to be uncertain. config.yaml shows how to say what you know of it.")
        print("Correct these in config.yaml, set higher_is_better there, and list your policies.")
    print(f"Then:\n  cd {shlex.quote(str(folder))}\n  unseen check\n  snakemake --cores 2")


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists already, and was left as it is. Remove it, or choose another place.")


def _as_seen_from(folder: Path, data: Path) -> str:
    relative = os.path.relpath(data.resolve(), folder.resolve())
    return quoted(str(data.resolve()) if relative.startswith("../..") else relative)


def _sepsis_config(folder: Path, data: Path | None) -> str:
    if data is None:
        return SIMULATED + SEPSIS_QUESTION
    release = DATABASES[source := source_of(data)]
    release.find(data)
    return (
        DATABASE.format(title=release.title, source=source, data=_as_seen_from(folder, data))
        + SEPSIS_QUESTION
    )
