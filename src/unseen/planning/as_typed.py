"""Names as they were typed. YAML and ``--config`` turn 2024_01 into 202401, 1.10 into 1.1 and 007 into 7."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from unseen.config import read_config, read_specification
from unseen.errors import InputError


def keep_names(
    given: Mapping[str, Any], files: Iterable[Path], overrides: Iterable[str] = ()
) -> Mapping[str, Any]:
    """``given``, with the typed text wherever a setting that is text was read as a number.

    ``files`` and then ``overrides``, each ``key=value``, are what ``given`` was made from.
    """
    checked = read_config(given, _may_have_charts).model_dump()
    for entry, typed in zip(checked["specifications"], given.get("specifications") or (), strict=True):
        if not entry["grid"]:
            with suppress(InputError):  # the planner reports the mistake, with the specification's name
                changes = {key: value for key, value in typed.items() if key not in ("name", "grid")}
                entry.update(read_specification(given, changes, _may_have_charts).model_dump())
    layers = [_as_text(path) for path in files]
    layers += [{key: text} for key, _, text in (entry.partition("=") for entry in overrides)]
    return dict(_restored(given, checked, layers))


def _may_have_charts(_: object) -> bool:
    """That is looked up later, by the study's name as it was typed."""
    return True


def _as_text(path: Path) -> Any:
    """Snakemake also takes JSON, which YAML reads too once the tabs that indent it are gone."""
    return yaml.load(path.read_text("utf-8").expandtabs(1), yaml.BaseLoader)


def _restored(given: Any, checked: Any, layers: list[Any]) -> Any:
    """One value. ``layers`` holds its text in each place that sets it, and the last of them counts."""
    typed = layers[-1] if layers else None
    if isinstance(given, Mapping) and isinstance(checked, Mapping):
        sections = [layer for layer in layers if isinstance(layer, Mapping)]
        return {
            key: _restored(value, checked.get(key), [section[key] for section in sections if key in section])
            for key, value in given.items()
        }
    if isinstance(given, list) and isinstance(typed, list) and isinstance(checked, list | tuple):
        texts = [[text] for text in typed] if len(typed) == len(given) else [[]] * len(given)  # a template
        return list(map(_restored, given, checked, texts))
    is_text = checked in (str(given), (str(given),))  # one name may stand for a list of them
    was_number = isinstance(given, int | float) and re.fullmatch(r"[\w.:+-]+", str(typed))
    return typed if is_text and was_number else given
