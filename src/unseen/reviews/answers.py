"""A wave's answers, from its sheets as people saved them. A line's number says which period it is about."""

import math
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Ints
from unseen.errors import InputError, naming
from unseen.reviews.sheet import ANSWER, INSTRUCTIONS_FILE, LINE, UNREADABLE
from unseen.reviews.wave import PLAN_FILE, Wave
from unseen.sources.table.column import Column
from unseen.sources.table.files import open_sheet
from unseen.sources.table.labels import NO_AND_YES
from unseen.sources.table.settings import TableSettings

BLANK, NOT_READ, NO_ANSWER = -1, -2, -3
"""Beside the positions of the actions."""
BLANKS = {"", "na", "nan", "null", "<na>", "#n/a"}
"""As other programs write an empty cell."""
NOT_READABLE = {
    UNREADABLE,
    "not found",
    "not readable",
    "illegible",
    "unknown",
    "unclear",
    "missing",
    "n/a",
    "?",
}
NOT_SHEETS = (PLAN_FILE, INSTRUCTIONS_FILE, "Thumbs.db", "desktop.ini")
FEW_ANSWERS = 10
"""So few may lack an action by chance."""
THOUSANDS_MARK = "[ ,.'’\u00a0\u202f](?=[0-9]{3}(?![0-9]))"
KEPT_DIGITS, SHOWN_DIGITS = 14, 6
"""After the first: what a spreadsheet keeps of a whole number, and at least writes of a fraction."""
SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")


@dataclass(frozen=True, eq=False)
class Answers:
    wave: Wave
    codes: Ints
    """Per line: the action's position, `BLANK` or `NOT_READ`."""

    @classmethod
    def read(cls, folder: Path) -> "Answers":
        """Every sheet in the wave's folder counts, so that reviewers may share the work, or save a copy."""
        wave = Wave.read(folder)
        codes, is_listed = np.full(len(wave.numbers), BLANK), np.zeros(len(wave.numbers), dtype=bool)
        for path in _sheets(folder):
            with naming(path):
                line, own, column = _read_sheet(path, wave)
                is_listed[line], is_new = True, (own != BLANK) & (codes[line] == BLANK)
                codes[line[is_new]] = own[is_new]
                column.refuse(
                    (own != BLANK) & (own != codes[line]),
                    "another row or sheet in the folder gives that line another answer. Make them agree.",
                )
        found = cls(wave, codes)
        with naming(folder):
            found._check(is_listed)
        return found

    @property
    def chart(self) -> Ints:
        """Per line, its subject's place in the sheet."""
        return np.asarray(pd.factorize(np.array(self.wave.lines["subject"]))[0])

    @property
    def is_reached(self) -> Flags:
        """Per line. A blank chart before the last filled one was passed over, and counts as unreadable."""
        return np.asarray(self.chart <= self.chart[self.codes != BLANK].max(initial=-1))

    @property
    def reached(self) -> pd.DataFrame:
        """Those lines' keys, and each ``answer`` that names an action."""
        keys = {name: own for name, own in self.wave.lines.items() if name != "until"}
        named = [self.wave.actions[code] if code >= 0 else None for code in self.codes]
        return pd.DataFrame({**keys, ANSWER: named}, dtype=object)[self.is_reached]

    @property
    def counts(self) -> dict[str, int]:
        """Of charts."""
        asked, reached, read = (
            len(np.unique(self.chart[lines])) for lines in (slice(None), self.is_reached, self.codes >= 0)
        )
        return {"asked": asked, "read": read, "unreadable": reached - read, "waiting": asked - reached}

    def _check(self, is_listed: Flags) -> None:
        is_blank, chart = self.codes == BLANK, self.chart
        gaps = is_blank & np.isin(chart, chart[self.codes >= 0])
        lacks_none = (self.codes > 0).sum() >= FEW_ANSWERS and not (self.codes == 0).any()
        for lines, problem in (
            (~is_listed, f"is in no sheet. Put it back, with the answer {UNREADABLE} if there is none"),
            (
                gaps | (is_blank & self.is_reached & lacks_none),
                f"is blank among filled ones. A blank does not mean {self.wave.actions[0]!r}: write that, "
                f"or {UNREADABLE}",
            ),
        ):
            if lines.any():
                more = f" (and {lines.sum() - 1:,} more)" * bool(lines.sum() > 1)
                raise InputError(f"Line {self.wave.numbers[lines.argmax()]}{more} {problem}.")


def _sheets(folder: Path) -> Iterator[Path]:
    """Not the lock files of spreadsheet programs."""
    return (own for own in sorted(folder.iterdir()) if own.name[0] not in ".~" and own.name not in NOT_SHEETS)


def _read_sheet(path: Path, wave: Wave) -> tuple[Ints, Ints, Column]:
    """Each row's position among the wave's lines, and its answer."""
    keys = [name for name in wave.lines if name != "until"]
    try:
        sheet = open_sheet(path, [LINE, *keys, ANSWER], TableSettings())
    except InputError as error:
        raise InputError(f"{error} If it is no sheet of this wave, move it out of the folder.") from None
    columns = {name: own.spelt() for name, own in sheet.columns.items()}
    cells = {name: own.cells.fillna("").str.removeprefix("'") for name, own in columns.items()}
    numbers = cells[LINE].str.replace(THOUSANDS_MARK, "", regex=True).map(_number)
    line = pd.Index(wave.numbers).get_indexer(pd.Index(numbers, dtype=float))
    columns[LINE].refuse(
        line < 0,
        f"nobody asked for that row. This wave has the lines {wave.numbers[0]} to {wave.numbers[-1]}. Only "
        "charts that were drawn can be used, so move the row or the file out of the folder.",
    )
    for name in keys:
        asked = np.array(wave.lines[name], dtype=object)[line]
        pairs = list(zip(cells[name], asked, strict=True))
        changed = {pair for pair in set(pairs) if not _is_same(*pair, is_time=name == "time")}
        if (is_changed := np.array([pair in changed for pair in pairs])).any():
            first = is_changed.argmax()
            problem = f"line {wave.numbers[line[first]]} asked about {asked[first]!r}. Put that back."
            columns[name].refuse(
                is_changed, f"{problem} If rows were sorted, all columns must move together."
            )
    meanings = {text: _meaning(text, wave.actions) for text in set(cells[ANSWER])}
    codes = cells[ANSWER].map(meanings).to_numpy(dtype=np.intp)
    columns[ANSWER].refuse(codes == NO_ANSWER, f"write one of {', '.join(wave.actions)} or {UNREADABLE}.")
    return line, codes, columns[ANSWER]


def _meaning(text: str, actions: list[str]) -> int:
    """The one action that the text spells, as it is, in another case, as a number, or as yes or no."""
    is_yes_or_no = {_truth(name) for name in actions} == {0, 1}
    for reading in (str, _plain, _truth if is_yes_or_no else _number):
        if len(alike := [i for i, name in enumerate(actions) if reading(name) == reading(text)]) == 1:
            return alike[0]
    return BLANK if _plain(text) in BLANKS else NOT_READ if _plain(text) in NOT_READABLE else NO_ANSWER


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _truth(text: str) -> float:
    return NO_AND_YES.get(_plain(text), _number(text))


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text.replace(",", ".").replace("−", "-"))
    return math.nan


def _is_same(found: str, asked: str, is_time: bool) -> bool:
    """But for what a spreadsheet does: it drops zeros, rounds long numbers, and rewrites dates."""
    if found == asked.strip().removeprefix("'") or re.sub(THOUSANDS_MARK, "", found) == asked:
        return True
    if math.isnan(_number(asked)):
        return is_time and not _minutes(asked).isdisjoint(_minutes(found, dayfirst=True) | _minutes(found))
    rounded = re.fullmatch(r"\d(?:[.,](\d+))?[eE]\+\d+", found)
    digits = len(rounded[1] or "") if rounded else SHOWN_DIGITS if is_time else KEPT_DIGITS
    return math.isclose(_number(found), _number(asked), rel_tol=10.0**-digits)


def _minutes(text: str, dayfirst: bool = False) -> set[str]:
    """The text as a date, and as a spreadsheet's serial number of one. Centuries and seconds get lost."""
    with warnings.catch_warnings(action="ignore"):  # that the order of day and month was open
        written = pd.to_datetime(text, dayfirst=dayfirst, errors="coerce")
    serial = pd.to_datetime(_number(text), unit="D", origin=SPREADSHEET_EPOCH, errors="coerce")
    return {own.round("s").strftime("%y%m%d%H%M") for own in (written, serial) if pd.notna(own)}
