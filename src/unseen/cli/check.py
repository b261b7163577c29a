"""`unseen check`: all that the workflow would refuse before fitting, without starting it."""

from pathlib import Path
from typing import Any

import yaml

from unseen.errors import InputError
from unseen.planning.as_typed import keep_names
from unseen.planning.study import Study
from unseen.sources.databases import DATABASES, SEPSIS_SOURCES
from unseen.sources.sepsis.release import Release


def check_study(place: Path) -> None:
    path = _config_file(place)
    try:
        study = Study.from_config(keep_names(_read_yaml(path), [path]), [path.parent])
        _check_learners(study.settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    print(f"{path}: the configuration is valid, with the source {study.source!r}.")
    doubts: tuple[str, ...] = ()
    if study.source == "table":
        doubts = _check_table(Path(study.sources[0]), study.settings)
    if study.source in SEPSIS_SOURCES:
        _name_sepsis_actions(study.settings)
    if study.source in DATABASES:
        _check_database(DATABASES[study.source], Path(study.settings["data"]))
    for doubt in doubts:
        print(f"Warning: {doubt}")
    ready = (
        "Take such columns out of the state, unless they were known before the action" if doubts else "Ready"
    )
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


def _check_table(path: Path, settings: dict[str, Any]) -> tuple[str, ...]:
    """Returns the doubts about state columns that may give the future away."""
    import numpy as np

    from unseen.cli.record_summary import summarise_record
    from unseen.evaluation.task import EvaluationTask
    from unseen.folds import assign_folds
    from unseen.policy import parse_policy
    from unseen.sources.table.read import read_log
    from unseen.sources.table.settings import ColumnSettings, TableSettings
    from unseen.stages.question import read_model, read_question

    table = read_log(path, ColumnSettings(**settings["columns"]), TableSettings(**settings["table"]))
    log, question = table.log, read_question(settings)
    recorded = log.action.astype(int)
    counts = np.bincount(recorded, minlength=log.n_actions)
    actions = (f"{label!r} in {count:,}" for label, count in zip(log.action_labels, counts, strict=True))
    missing = {name: count for name, count in log.state.isna().sum().items() if count}
    lines = [
        *table.notes,
        f"Recorded actions: {', '.join(actions)} steps. {log.terminal.sum():,} steps end an episode.",
        f"A {'higher' if question.higher_is_better else 'lower'} {settings['columns']['reward']} is better.",
        *(f"Left out: {count:,} rows, {reason}." for reason, count in log.left_out.items()),
        *(f"Missing: {name} in {count:,} states." for name, count in missing.items()),
        *summarise_record(log, read_model(settings).record == "exact", question.error_rates is not None),
    ]
    print(f"{path}: {len(log):,} steps of {log.n_subjects:,} subjects.", *lines, sep="\n  ")
    assign_folds(log, settings["n_folds"])
    task = EvaluationTask.make(log, question, read_model(settings))
    for name, rules in task.rules.items():
        agreement = np.mean([rule(log.state)[recorded, np.arange(len(log))] for rule in rules])
        meaning = parse_policy(name, question.policies[name]).in_words(
            log.action_labels, ordered=log.actions_ordered
        )
        print(f"  Policy {name!r} agrees with the record in {agreement:.0%} of steps. {meaning}")
    for note in task.notes:
        print(f"  {note}")
    return table.doubts


def _name_sepsis_actions(settings: dict[str, Any]) -> None:
    from unseen.policy import parse_policy
    from unseen.sources.sepsis.settings import SurrogateSettings

    surrogate = SurrogateSettings(**settings["surrogate"])
    for name, spec in settings["question"]["policies"]:
        meaning = parse_policy(name, spec).in_words(surrogate.actions, names=surrogate.action_names)
        print(f"  Policy {name!r}: {meaning}")


def _check_database(release: Release, folder: Path) -> None:
    import duckdb

    from unseen.sources.sepsis.refusals import check_files

    with duckdb.connect() as database:
        check_files(database, files := release.find(folder))
    print(
        f"{folder}: {len(files)} tables of {release.title} are there, with their columns. Only their first "
        "lines were read: the scan checks the rest."
    )
    for loss in release.losses(files):
        print(f"  {loss}")
