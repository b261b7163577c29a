"""`unseen check`: all that the workflow would refuse before fitting, without starting it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from unseen.errors import InputError, naming
from unseen.planning.as_typed import keep_names
from unseen.planning.reviewed import reviews_folder
from unseen.planning.study import Study
from unseen.reviews.folder import Reviews
from unseen.sources.databases import DATABASES, SEPSIS_SOURCES
from unseen.sources.sepsis.release import Release
from unseen.specifications import changes_in_words, merged


def read_study(place: Path, changes: Sequence[str] = ()) -> tuple[Path, Path, Study]:
    """The configuration's file, the folder where Snakemake runs, and the study. ``changes`` are KEY=VALUE."""
    path = _config_file(place)
    root = place if place.is_dir() else path.parent if (path.parent / "Snakefile").exists() else Path()
    with naming(path):
        changed = {key: yaml.safe_load(value) for key, _, value in (own.partition("=") for own in changes)}
        given = keep_names(merged(_read_yaml(path), changed), [path], changes)
        study = Study.from_config(given, [path.parent], root)
        for analysis in study.analyses:
            _check_learners(analysis.settings)
    return path, root, study


def check_study(place: Path) -> None:
    path, root, study = read_study(place)
    main = study.main
    print(f"{path}: the configuration is valid, with the source {main.source!r}.")
    ready = "Ready"
    if main.source == "table":
        from unseen.cli.check_table import check_table

        ready = check_table(Path(main.sources[0]), main.settings, main.charts)
    if main.source in SEPSIS_SOURCES:
        _name_sepsis_actions(main.settings)
    if main.source in DATABASES:
        _check_database(DATABASES[main.source], Path(main.settings["data"]))
    if "waves" in main.settings:  # those are rounded for sharing
        for number, wave in enumerate(Reviews.read(reviews_folder(root, study.folder.name)).summary, start=1):
            print(f"  {wave_in_words(number, wave)}")
    for analysis in main.specifications:
        print(f"  Specification {analysis.name!r}: {changes_in_words(analysis.changes)}")
    print(f"{ready}. The report will be {study.folder / 'report.html'}.")


def wave_in_words(number: int, wave: dict[str, float]) -> str:
    counts = "{asked:,} charts; {read:,} read, {unreadable:,} unreadable, {waiting:,} waiting".format(**wave)
    return f"Review, wave {number}: {counts}."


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
        f"{folder}: {len(files)} tables of {release.title} are there, with their columns. Only the "
        "dictionaries and the first lines were read: the scan checks the rest."
    )
    for loss in release.losses(files):
        print(f"  {loss}")
