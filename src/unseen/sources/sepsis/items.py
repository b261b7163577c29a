"""A database's item lists, joined to the study's concepts, as small tables for its scan."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from unseen.sources.sepsis.database import literal
from unseen.sources.sepsis.release import Release

CONCEPTS = Path(__file__).parent / "concepts.toml"

Row = dict[str, Any]

# Each column's type, and its value where a list gives none.
_COLUMNS: dict[str, dict[str, tuple[str, object]]] = {
    "reading_items": {
        "itemid": ("BIGINT PRIMARY KEY", None),
        **dict.fromkeys(("variable", "system"), ("VARCHAR", None)),
        **dict.fromkeys(("low", "high", "constant"), ("DOUBLE", None)),
        **{"scale": ("DOUBLE", 1), "shift": ("DOUBLE", 0)},
        **dict.fromkeys(("fraction_or_percent", "has_words", "words_only", "at_end"), ("BOOLEAN", False)),
    },
    "words": {"itemid": ("BIGINT", None), "word": ("VARCHAR", None), "number": ("DOUBLE", None)},
    "input_items": {
        "itemid": ("BIGINT PRIMARY KEY", None),
        **dict.fromkeys(("role", "substance", "unit", "measure", "system"), ("VARCHAR", None)),
        **dict.fromkeys(("most", "hourly_above"), ("DOUBLE", None)),
    },
    "units": {
        **dict.fromkeys(("unit", "measure"), ("VARCHAR", None)),
        **{"factor": ("DOUBLE", None), "needs_weight": ("BOOLEAN", False)},
    },
}


def item_tables(item_lists: Sequence[Path]) -> dict[str, list[Row]]:
    concepts, lists = _read(CONCEPTS), [_read(path) for path in item_lists]

    def per_item(name: str) -> Iterator[Row]:
        for listed in lists:
            for entry in listed.get(name, ()):
                yield from (entry | {"itemid": item, "system": listed["system"]} for item in entry["items"])

    words = [row | {"word": text} for row in per_item("words") for text in row["texts"]]
    worded = {row["itemid"] for row in words}
    readings = [
        row
        | dict(zip(("low", "high"), concepts["ranges"][row["variable"]], strict=True))
        | {"has_words": row["itemid"] in worded}
        for row in per_item("readings")
    ]
    inputs = [
        row | concepts["substances"][row["substance"]] | {"role": "wanted"} for row in per_item("substances")
    ]
    for role, name in (("additive", "additives"), ("other", "other_inputs")):
        inputs += [{"itemid": item, "role": role} for listed in lists for item in listed.get(name, ())]
    units = [entry | {"unit": unit} for unit, entry in concepts["units"].items()]
    return {"reading_items": readings, "words": words, "input_items": inputs, "units": units}


def expected_labels(item_lists: Sequence[Path]) -> dict[int, tuple[str, re.Pattern[str]]]:
    """For each item that is read, its variable or substance, and what its label must match."""
    tables, labels = item_tables(item_lists), _read(CONCEPTS)["labels"]
    names = {row["itemid"]: row["variable"] for row in tables["reading_items"]}
    names |= {row["itemid"]: row["substance"] for row in tables["input_items"] if "substance" in row}
    return {item: (name, re.compile(labels[name], re.IGNORECASE)) for item, name in names.items()}


def load_items(database: duckdb.DuckDBPyConnection, release: Release) -> None:
    for table, rows in item_tables(release.item_lists).items():
        columns = _COLUMNS[table]
        cells = {name: [row.get(name, default) for row in rows] for name, (_, default) in columns.items()}
        layout = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
        database.register("listed", pa.table(cells))
        database.execute(f"CREATE TABLE {table} ({layout}); INSERT INTO {table} FROM listed")
        database.unregister("listed")
    for name, texts in _read(CONCEPTS)["texts"].items():
        database.execute(f"SET VARIABLE {name} = {literal('|'.join(map(re.escape, texts)))}")


@cache
def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))
