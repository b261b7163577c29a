"""`unseen init` for a table: propose, ask, and try the study as `unseen check` will, before writing it."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml

from unseen.cli.answers import Answers, Open
from unseen.cli.check_table import READY, check_table
from unseen.cli.proposal import Proposal, cdisc_endpoint
from unseen.cli.record import RecordKnowledge
from unseen.cli.table_config import OF_THE_RECORD, TableConfig, quoted
from unseen.config import read_config
from unseen.errors import InputError, naming, suggest
from unseen.sources.table.contents import Contents
from unseen.sources.table.settings import ColumnSettings, TableSettings

ASKED = {"subject", "episode", "time", "action", "follow_up_end", "event", "competing", "state", "period"}
"""Keys of `columns` that answer a question of the same name."""
NAME_COLUMNS = {"weight", "cluster", "propensity", "measured", "validation_chance", "validation_requested"}


def propose_study(
    data: Path, shown_as: str, known: RecordKnowledge, answers: Answers, settings: list[str]
) -> tuple[str, list[str]]:
    """The configuration, and what to tell the user of it. ``settings`` are KEY=VALUE."""
    while True:
        try:
            config = _propose(data, known, answers, *_sections(settings))
            text = config.text(shown_as)
            return text, list(_summary(config, "" if config.open else _verdict(data, text)))
        except InputError as error:
            question = f"\n{error}\nIf a setting mends that, give it as KEY=VALUE. Otherwise press Enter: "
            if not (setting := answers.ask(question)):
                raise InputError(
                    f"{error} Nothing was written; `unseen init` takes --set KEY=VALUE."
                ) from None
            settings = [*settings, setting]
            try:
                _sections(settings)
            except InputError as mistake:
                print(mistake)
                settings.pop()


def _sections(settings: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of `columns` and of `table`. The section may be left out, since no key is in both."""
    columns: dict[str, Any] = {}
    table: dict[str, Any] = {}
    for setting in settings:
        path, _, text = setting.partition("=")
        key = path.strip().removeprefix("columns.").removeprefix("table.")
        if key not in (keys := ColumnSettings.model_fields | TableSettings.model_fields) or not text:
            raise InputError(
                f"{setting!r} is not KEY=VALUE with a key of columns or table. {suggest(key, keys)}"
            )
        try:
            value = text.strip() if key in ("decimal", "delimiter") else yaml.safe_load(text)
        except yaml.YAMLError:
            raise InputError(
                f"The value in {setting!r} is not YAML. Put quotation marks around it."
            ) from None
        (table if key in TableSettings.model_fields else columns)[key] = value
    _table_settings(table)
    return columns, table


def _table_settings(table: dict[str, Any]) -> TableSettings:
    """Through the whole configuration, for its messages."""
    columns = {"state": [], "action": "a", "reward": "r"}
    study = {"source": "table", "data": "-", "columns": columns, "policies": [{"name": "p", "action": 0}]}
    return read_config(study | {"table": table}).table


def _propose(
    data: Path, known: RecordKnowledge, answers: Answers, columns: dict[str, Any], table: dict[str, Any]
) -> TableConfig:
    contents = Contents.read(data, _table_settings(table))
    if name := cdisc_endpoint(contents):
        endpoints = contents.statuses(name)
        chosen = answers.values("endpoint", f"Which {name} is the endpoint?", endpoints, several=False)
        where = {name: endpoints[0] if isinstance(chosen, Open) else chosen[0]}
        contents = Contents.read(data, _table_settings(table | {"where": table.get("where", {}) | where}))
        table = table | {
            "where": table.get("where", {}) | ({name: chosen} if isinstance(chosen, Open) else where)
        }
    answers.spelling = contents.spelling
    answers.given |= {key: columns.pop(key) for key in ASKED & {*columns}}
    with naming(data):
        named = [own for key in NAME_COLUMNS & {*columns} for own in _texts(columns[key])]
        found = Proposal(contents, answers, [contents.spelling(own) for own in (*known.columns, *named)])
        found.fill()
        action = found.settled.get("action")
        actions = contents.actions(action, columns.get("actions")) if action else ()
    if known.rates and len(actions) > 2:
        raise InputError(
            f"Two error rates describe two actions, and there are {len(actions)}. Leave them out here, "
            "and write the whole matrix as `error_rates` in config.yaml."
        )
    roles = found.roles | {role: getattr(known, role) for role in OF_THE_RECORD} | columns
    return TableConfig(roles, table, found.unused, actions, found.horizon, known)


def _texts(value: Any) -> list[str]:
    return [own for own in (value if isinstance(value, list) else [value]) if isinstance(own, str)]


def _verdict(data: Path, text: str) -> str:
    settings = read_config(yaml.safe_load(text)).settings()
    with redirect_stdout(io.StringIO()):
        return check_table(data, settings, [])


def _summary(config: TableConfig, verdict: str) -> Iterator[str]:
    yield from ("columns:", *config.column_lines(), "")
    for name, reason in config.unused.items():
        yield f"Left out of the state: {quoted(name)}, {reason}."
    if config.open:
        yield (
            f"The table does not settle {', '.join(config.open)}. Fill these in, or start again with flags "
            "(`unseen init --help`) or at a terminal, and what follows from them is filled in too."
        )
    elif verdict != READY:
        yield "`unseen check` has warnings about this table."
