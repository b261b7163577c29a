"""Find the header among a file's first rows, and the wanted columns in it."""

import re
import unicodedata
from collections.abc import Sequence

from unseen.errors import InputError, suggest
from unseen.sources.table.settings import MAX_COLUMNS

HEADER_ROWS = 100
"""The header is one of this many first rows."""


def plain(name: str) -> str:
    """What is left of a name when case, spaces and underscores are set aside."""
    return re.sub(r"[\s_\u200b\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def words_of(name: str) -> list[str]:
    """In lower case: visit and date, for VisitDate or visit_date2."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def best_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How good the likeliest header is, and its position.

    It is the first row with the most wanted names. Failing that, it is the first of the widest rows of words.
    """
    keys = set(map(plain, wanted))
    scores = [(0, 0)]
    for row in rows:
        if len(row) > MAX_COLUMNS:
            raise InputError(f"It has {len(row):,} columns; the limit is {MAX_COLUMNS:,}. Export fewer.")
        words = [cell for cell in row if re.search(r"[^\W\d_]", cell)]
        scores.append((len(keys.intersection(map(plain, row))) if keys else 0, len(words)))
    if not any(any(cell.strip() for cell in row) for row in rows):
        raise InputError("It is empty. Check the export.")
    found = max(score[0] for score in scores)
    ranks = [score[0] if found else score[1] for score in scores[1:]]
    position = ranks.index(max(ranks))
    return scores[position + 1], position


def locate(header: Sequence[str], wanted: Sequence[str]) -> dict[str, int]:
    """Each wanted name's position. With none wanted, every column that has a name."""
    header = [cell.strip() for cell in header]
    positions: dict[str, list[int]] = {}
    for position, cell in enumerate(header):
        positions.setdefault(plain(cell), []).append(position)
    found: dict[str, int] = {}
    for name in wanted or filter(None, header):
        alike = positions.get(plain(name), [])
        exact = [position for position in alike if header[position] == name.strip()] or alike
        if not exact and any(plain(name) in map(plain, re.split(r"[,\t;|]", cell)) for cell in header):
            raise InputError(f"Column {name!r} runs together with others. Set `table.delimiter`.")
        if not exact:
            raise InputError(f"There is no column {name!r}. {suggest(name, filter(None, header))}")
        if len(exact) > 1:
            first, second = (position + 1 for position in exact[:2])
            raise InputError(f"Columns {first} and {second} are both named {name!r}. Rename one of them.")
        if exact[0] in found.values() and name not in found:
            raise InputError(f"The settings spell column {name!r} in two ways. Use one spelling.")
        found[name] = exact[0]
    return found
