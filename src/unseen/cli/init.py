"""`unseen init`: a study's own folder, which uses the installed workflow."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from unseen.cli.record import RecordKnowledge, ask_about_record
from unseen.errors import InputError
from unseen.planning.snakefile import installed_snakefile
from unseen.sources.databases import DATABASES, source_of
from unseen.storage import atomic

if TYPE_CHECKING:
    from unseen.sources.table.propose import Proposal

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
TABLE = """\
source: table  # results go to results/table, unless `study` gives another name
data: {data}

# Proposed from the columns' names and contents. Read them: no check can tell a wrong choice.
columns:
{columns}
{ends}  # propensity: 0.5    # a trial's known chance of the second action: a number or a column
{other_columns}{unused}
{record}

{question}

# A policy is an action, a rule whose value is an action, or `probabilities` with one for each action.
policies:
{policies}

# Needed only if `unseen check` finds the file ambiguous.
# table:
#   date_order: day_first
#   decimal: ","
#   missing: [-999]
"""
ENDS = """\
  # terminal: died     # flags a row whose step truly ends the episode
  # terminal_reward: 0 # the reward of every step after such an end
"""
COMPETING = (
    "  # competing: 1       # a status that ends follow-up without the event; any other is censoring\n"
)
MEANINGS = {
    "subject": "who",
    "episode": "one of a subject's episodes",
    "time": "when",
    "state": "known before the action, with all that drove its choice",
    "next_state": "the state after the action",
    "action": "what the record says was done",
    "reward": "the outcome that followed the action",
    "outcome": "measured once, after the last action; empty if it was lost",
    "terminal": "flags a row whose step truly ends the episode",
    "follow_up_end": "when follow-up ended",
    "status": "how it ended",
    "event": "the status whose risk is asked for",
    "period": "the length of a step, in the time's units (days, for dates)",
    "previous_action": "treatment is assigned or started once, so the state must hold it",
    "validated_action": "the true action where it was checked, and empty elsewhere",
    "second_record": "another system's record of the action; may be empty",
    "proxies": "other traces of the action, in neither state nor reward",
}
EXAMPLES = {"validated_action": "checked", "second_record": "pharmacy", "proxies": "[level]"}
UNKNOWN = "CHOOSE A COLUMN"


def init_study(folder: Path, data: Path | None, known: RecordKnowledge | None = None) -> None:
    """If nothing is ``known`` of a table's record, and someone is at the terminal, ask."""
    table = None if data is None or data.is_dir() else data
    if table is None and known is not None:
        raise InputError("What is known about the record belongs to your own table. Name it with --data.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the study.")
    for name in ("Snakefile", "config.yaml"):
        refuse_to_overwrite(folder / name)
    if known is None and data is not None and data.is_file() and sys.stdin.isatty() and sys.stdout.isatty():
        known = ask_about_record()
    body, lines = (
        _table_config(folder, table, known or RecordKnowledge())
        if table
        else (_sepsis_config(folder, data), [])
    )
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


def _quoted(value: object) -> str:
    """JSON is YAML, and keeps any name text."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


def _as_seen_from(folder: Path, data: Path) -> str:
    relative = os.path.relpath(data.resolve(), folder.resolve())
    return _quoted(str(data.resolve()) if relative.startswith("../..") else relative)


def _sepsis_config(folder: Path, data: Path | None) -> str:
    if data is None:
        return SIMULATED + SEPSIS_QUESTION
    release = DATABASES[source := source_of(data)]
    release.find(data)
    return (
        DATABASE.format(title=release.title, source=source, data=_as_seen_from(folder, data))
        + SEPSIS_QUESTION
    )


def _table_config(folder: Path, data: Path, known: RecordKnowledge) -> tuple[str, list[str]]:
    """The configuration, and the lines that tell what was proposed and what was left out."""
    from unseen.sources.table.propose import propose

    found = propose(data, known.columns)
    if known.rates and len(found.actions) > 2:
        raise InputError(
            f"Two error rates describe two actions, and there are {len(found.actions)}. Leave them out here, "
            "and write the whole matrix as `error_rates` in config.yaml."
        )
    needed = ["action", *["subject", "time"] * (not found.one_row_each)]
    needed += ["reward"] * found.roles.keys().isdisjoint({"outcome", "status"})
    chosen: dict[str, object] = dict.fromkeys(needed, UNKNOWN)
    chosen |= found.roles | {"state": found.state or [UNKNOWN], "next_state": found.next_state}
    chosen |= {role: getattr(known, role) for role in EXAMPLES}
    columns = [
        f"  {role}: {_quoted(chosen[role])}  # {meaning}{' (a guess)' * (role in found.guessed)}"
        for role, meaning in MEANINGS.items()
        if chosen.get(role) not in (None, ())
    ]
    text = TABLE.format(
        data=_as_seen_from(folder, data),
        columns="\n".join(columns),
        other_columns="".join(
            f"  # {role}: {example}  # {MEANINGS[role]}\n"
            for role, example in EXAMPLES.items()
            if not (chosen[role] or known.exact)
        ),
        ends=COMPETING if "status" in chosen else "" if found.one_row_each or "terminal" in chosen else ENDS,
        record="\n".join(_record(known)),
        question="\n".join(_question(found)),
        unused="".join(
            f"  # Not used: {_quoted(name)}, {reason}.\n" for name, reason in found.unused.items()
        ),
        policies="\n".join(_policies(found)),
    )
    lines = ["columns:", *columns, ""]
    lines += [f"Left out of the state: {_quoted(name)}, {reason}." for name, reason in found.unused.items()]
    if found.one_row_each:
        lines.append(
            "Each subject seems to have one row. Nothing in such a table shows what was measured after the "
            "action: take those columns out of the state."
        )
    if found.course:
        lines.append(f"The action {found.course}.")
    return text, lines


def _question(found: "Proposal") -> list[str]:
    if found.horizon:
        return [
            "higher_is_better: false  # true if the event is a good one, such as recovery",
            f"horizon: {found.horizon}  # give the risk up to this many steps",
        ]
    if "outcome" in found.roles:
        return ["higher_is_better: true  # false if the outcome is a cost"]
    return [
        "higher_is_better: true  # false if the reward is a cost",
        "gamma: 0.9  # each step counts this much less than the one before",
        "# horizon: 12  # follow each policy for this many steps; remove gamma for a plain sum",
    ]


def _record(known: RecordKnowledge) -> list[str]:
    if known.exact:
        return ["record: exact  # or uncertain, if the recorded action may not be what was done"]
    rates = f"error_rates: {known.matrix}" if known.matrix else "# error_rates: [[0.95, 0.05], [0.2, 0.8]]"
    lines = [
        "record: uncertain  # or exact, if the recorded action is always what was done",
        f"{rates}  # if known: for each true action, the share recorded as each",
    ]
    if known.matrix or known.second_record or known.proxies:
        lines.append("errors: any  # or random, if unrelated to the outcome and to each other: no range then")
    if known.proxies:
        lines.append("estimators: [lure, corrected, drl]  # corrected learns the rates from the proxy")
    return lines


def _policies(found: "Proposal") -> list[str]:
    actions = found.actions or (0, 1)
    names = ["never", "always"] if actions == (0, 1) else [f"always {action}" for action in actions]
    lines = [
        f"  - {{name: {_quoted(name)}, action: {_quoted(action)}}}"
        for name, action in zip(names, actions, strict=True)
    ]
    rule = f"{actions[-1]!r} if sbp < 100 and age >= 60 else {actions[0]!r}"
    shift = "{name: more often, odds: 2}  # usual care, with the odds of treatment doubled"
    return [*lines, f"  # - {{name: tailored, action: {_quoted(rule)}}}", f"  # - {shift}"]
