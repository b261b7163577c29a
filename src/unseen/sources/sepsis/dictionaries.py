"""Check that each listed item id means in this release what its list says. Releases renumber items."""

from pathlib import Path

import duckdb

from unseen.errors import InputError
from unseen.sources.sepsis.items import expected_labels
from unseen.sources.sepsis.reading import load_raw
from unseen.sources.sepsis.release import RawTable

MOST_NAMED = 5


def check_dictionary(database: duckdb.DuckDBPyConnection, table: RawTable, path: Path) -> None:
    """Refuse a listed id that has another meaning, or whose laboratory test has moved to an unlisted id.

    An id that is merely absent does no harm: the lists cover several releases.
    """
    of_laboratory = "fluid" in table.columns
    load_raw(database, path, table.columns)
    text = "concat(trim(label), ' (', trim(fluid), ')')" if of_laboratory else "concat(trim(label))"
    rows = database.sql(f"SELECT itemid, {text} FROM raw WHERE itemid IS NOT NULL ORDER BY ALL").fetchall()
    database.execute("DROP TABLE raw")
    expected, labels, faults = expected_labels(table.item_lists), dict(rows), []
    unlisted = {item: label for item, label in rows if of_laboratory and item not in expected}
    for item, (name, pattern) in expected.items():
        if item in labels and pattern.search(labels[item]):
            continue
        moved = " or ".join(str(other) for other, label in unlisted.items() if pattern.search(label))
        if item in labels or moved:
            found = repr(labels[item]) if item in labels else "absent"
            faults.append(
                f"item {item} should be {name} and is {found}" + f" ({name} is {moved})" * bool(moved)
            )
    if faults:
        others = f"; and {len(faults) - MOST_NAMED} more" * (len(faults) > MOST_NAMED)
        raise InputError(
            f"{path} does not number its items as the study's lists do: "
            f"{'; '.join(faults[:MOST_NAMED])}{others}. "
            "Use MIMIC-III 1.4, or MIMIC-IV 2.2 or 3.1, which undid the renumbering in 3.0."
        )
