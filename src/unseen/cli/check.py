"""`unseen check`: all that the workflow would refuse before fitting, without starting it."""

from pathlib import Path
from typing import Any

import yaml

from unseen.config import SEPSIS_SOURCES
from unseen.errors import InputError
from unseen.planning.as_typed import keep_names
from unseen.planning.study import Study


def check_study(place: Path) -> None:
    path = _config_file(place)
    try:
        study = Study.from_config(keep_names(_read_yaml(path), [path]), [path.parent])
        _check_learners(study.settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    print(f"{path}: the configuration is valid, with the source {study.source!r}.")
    ready = "Ready"
    if study.source == "table":
        from unseen.cli.check_table import check_table

        ready = check_table(Path(study.sources[0]), study.settings)
    if study.source in SEPSIS_SOURCES:
        _name_sepsis_actions(study.settings)
    if study.source == "mimic3":
        _check_mimic(Path(study.settings["data"]))
    print(f"{ready}. The report will be {study.folder / 'report.html'}.")


def _config_file(place: Path) -> Path:
    candidates = [place / "config.yaml", place / "config" / "config.yaml"] if place.is_dir() else [place]
    for path in candidates:
        if path.is_file():
            return path
    raise InputError(f"There is no {candidates[0]}. Name the configuration, or write one with `unseen init`.")


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        given = yaml.safe_load(path.read_text(encoding="utf-8"))
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"it is not YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(given, dict):
        raise InputError("it must hold keys with values, such as `source: table`.")
    return given


def _check_learners(settings: dict[str, Any]) -> None:
    from unseen.evaluation.learners.user import UserLearners
    from unseen.stages.question import read_model, read_question

    UserLearners.make(read_model(settings), read_question(settings))


def _name_sepsis_actions(settings: dict[str, Any]) -> None:
    from unseen.policy import parse_policy
    from unseen.sources.mimic.settings import SurrogateSettings

    surrogate = SurrogateSettings(**settings["surrogate"])
    for name, spec in settings["question"]["policies"]:
        meaning = parse_policy(name, spec).in_words(surrogate.actions, names=surrogate.action_names)
        print(f"  Policy {name!r}: {meaning}")


def _check_mimic(folder: Path) -> None:
    import duckdb

    from unseen.sources.mimic.reading import header
    from unseen.sources.mimic.tables import COLUMNS, find_tables

    with duckdb.connect() as database:
        for table, path in find_tables(folder).items():
            header(database, path, COLUMNS[table])
    print(f"{folder}: all {len(COLUMNS)} tables are there, with their columns. Their rows were not read.")
