"""Further analyses of a study, each the main one with some keys changed."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from unseen.errors import InputError

MAIN = "main"
OF_THE_WHOLE_STUDY = ("study", "source", "experiment", "specifications", "run_specifications")
"""Keys that no specification may change."""
LONGEST_VALUE = 30
"""Characters of a value in a grid point's name. A longer one, such as a list of columns, is numbered."""


@dataclass(frozen=True)
class Specification:
    name: str
    changes: dict[str, Any]
    is_grid_point: bool = False


class SpecificationConfig(BaseModel):
    """One entry of ``specifications``. Any further keys are the changes."""

    model_config = ConfigDict(frozen=True, extra="allow")

    name: str | None = Field(
        default=None,
        min_length=1,
        coerce_numbers_to_str=True,
        description="Its name in tables and figures. For a grid, an optional prefix to each point's name.",
    )
    grid: dict[str, Any] | None = Field(
        default=None, description="Keys with a list of values each. Every combination is a specification."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.grid and self.name is None:
            raise ValueError("it needs a name, as in {name: short, gamma: 0.8}, or a grid.")
        if not self.grid and not self.model_extra:
            raise ValueError(f"{self.name!r} changes nothing. Give it the keys that differ, such as gamma.")
        for key, values in flattened(self.grid or {}):
            if not isinstance(values, list) or not values:
                raise ValueError(
                    f"the grid's {key} is {values!r}, but should be a list of the values to try."
                )
        return self

    def expanded(self) -> Iterator[Specification]:
        changes = _nested(self.model_extra or {})
        if not self.grid:
            yield Specification(str(self.name), changes)
            return
        axes = dict(flattened(self.grid))
        short = [key.rpartition(".")[2] for key in axes]
        words = [word if short.count(word) == 1 else key for key, word in zip(axes, short, strict=True)]
        for point in itertools.product(*(enumerate(values, start=1) for values in axes.values())):
            parts = [f"{word}={_in_a_name(*choice)}" for word, choice in zip(words, point, strict=True)]
            chosen = _nested({key: value for key, (_, value) in zip(axes, point, strict=True)})
            yield Specification(", ".join(filter(None, [self.name, *parts])), merged(changes, chosen), True)


def expand(entries: Sequence[SpecificationConfig]) -> list[Specification]:
    """Every specification that the entries stand for, in their order."""
    found: list[Specification] = []
    for specification in itertools.chain.from_iterable(entry.expanded() for entry in entries):
        if not (specification.is_grid_point and specification in found):  # grids may overlap
            found.append(specification)
    taken = {MAIN}
    for specification in found:
        if (name := specification.name).casefold() in taken:
            clash = "is the main analysis's name" if name.casefold() == MAIN else "is used twice"
            raise InputError(f"specifications: {name!r} {clash}. Rename one.")
        taken.add(name.casefold())
        if fixed := [key for key in OF_THE_WHOLE_STUDY if key in specification.changes]:
            raise InputError(
                f"specification {name!r} changes {fixed[0]}, which is the whole study's. Remove it, or "
                "make that a study of its own."
            )
    return found


def merged(given: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As with ``--config``, a section keeps its other keys and a list is replaced."""
    result = dict(given)
    for key, value in changes.items():
        are_sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if are_sections else value
    return result


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under its path, such as ``surrogate.mode``."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def changes_in_words(changes: Mapping[str, Any]) -> str:
    return "; ".join(f"{key}: {in_words(value)}" for key, value in flattened(changes))


def in_words(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _nested(changes: Mapping[str, Any]) -> dict[str, Any]:
    """``surrogate.mode: flip`` stands for ``surrogate: {mode: flip}``."""
    result: dict[str, Any] = {}
    for path, value in changes.items():
        for key in reversed(str(path).split(".")):
            value = {key: value}
        result = merged(result, value)
    return result


def _in_a_name(number: int, value: Any) -> str:
    text = in_words(value).replace('"', "")
    if re.fullmatch(r"([A-Za-z_]\w*\.){2,}\w+", text):  # a learner's import path
        text = text.rpartition(".")[2]
    return text if len(text) <= LONGEST_VALUE else f"#{number}"
