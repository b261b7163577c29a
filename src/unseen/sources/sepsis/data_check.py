"""The check of the data: what the scan read, what it could not, and which of that deserves a warning."""

from collections.abc import Iterator
from dataclasses import dataclass

from unseen.description import ReadingCheck, UnlistedItem, VariableRead
from unseen.disclosure import SHARED, roughly
from unseen.sources.sepsis.common import EMPTY, IN_ERROR, MENDED, OUT_OF_RANGE, READ
from unseen.sources.sepsis.variables import SCANNED

# Slips of the finger put up to about one row in a hundred out of range; a wrong unit or item puts far more.
WORRYING_SHARE = 0.05
WORRYING_UNLISTED_SHARE = 0.01  # of the fluid that was read
COLUMNS = (READ, MENDED, OUT_OF_RANGE)  # a row with any other status was set aside
ESSENTIAL = (
    *("heart_rate", "mean_bp", "gcs_eyes", "gcs_verbal", "gcs_motor", "urine", "fluid"),
    *("gas_po2", "platelets", "bilirubin", "creatinine"),
)
"""Without one of these, the action or a part of SOFA is silently zero."""


@dataclass(frozen=True)
class Rows:
    variable: str
    system: str
    status: str
    rows: int


@dataclass(frozen=True)
class Unlisted:
    """An item under which intravenous volumes are charted, and which no list knows."""

    item: int
    label: str | None
    system: str
    rows: int
    patients: int
    litres: float


@dataclass(frozen=True)
class DataCheck:
    """It stays on the user's machine. Its `warnings` reach the report, so they hold no count."""

    rows: tuple[Rows, ...]
    unlisted: tuple[Unlisted, ...]
    unlisted_litres: float
    fluid_litres: float
    absent: tuple[str, ...]
    """What is lost for want of optional tables."""
    all_died: bool
    """Whether every patient has a date of death, as in a sample that was drawn from the dead."""

    def by_variable(self) -> dict[tuple[str, str], dict[str, int]]:
        """(system, variable) to the rows of each status."""
        groups: dict[tuple[str, str], dict[str, int]] = {}
        for rows in sorted(self.rows, key=lambda rows: (rows.system, list(SCANNED).index(rows.variable))):
            groups.setdefault((rows.system, rows.variable), {})[rows.status] = rows.rows
        return groups

    def warnings(self) -> Iterator[str]:
        for (system, variable), statuses in self.by_variable().items():
            # What the chart itself left empty or struck out was never there to be read.
            counts = {s: rows for s, rows in statuses.items() if s not in (EMPTY, IN_ERROR)}
            lost = {status: n for status, n in counts.items() if status not in (READ, MENDED)}
            if sum(lost.values()) > WORRYING_SHARE * sum(counts.values()):
                share = roughly(sum(lost.values()) / sum(counts.values()))
                yield (
                    f"{SCANNED[variable]}, in {system}: {share} of the rows "
                    f"could not be used ({max(lost, key=lost.__getitem__)})."
                )
            elif variable in ESSENTIAL and not any(counts.values()):
                yield f"{SCANNED[variable]}, in {system}: no row was found."
        if self.unlisted_litres > WORRYING_UNLISTED_SHARE * self.fluid_litres:
            yield (
                f"Intravenous volumes under items that no list knows come to over "
                f"{WORRYING_UNLISTED_SHARE:.0%} of the fluid that was read."
            ) + f" The largest is item {self.unlisted[0].item}." * (
                not SHARED.is_few(self.unlisted[0].patients)
            )

    def lines(self) -> Iterator[str]:
        """The whole check, for the log."""
        yield "Check of the data: rows of the listed items, by charting system and variable."
        for (system, variable), statuses in self.by_variable().items():
            counts = dict.fromkeys((READ, OUT_OF_RANGE), 0) | statuses
            cells = (f"{n:,} {s}" if s in COLUMNS else f"{n:,} set aside ({s})" for s, n in counts.items())
            yield f"  {system:<11}{variable:<18}{', '.join(cells)}"
        yield (
            f"IV fluid read: {self.fluid_litres:,} L. Intravenous volumes under items that no list knows, "
            f"which do not count: {self.unlisted_litres:,} L."
        )
        for item in self.unlisted:
            volume = f"{item.litres:,} L in {item.rows:,} rows"
            yield f"  {item.system:<11}{item.item:<8}{volume}  {item.label or ''}"
        yield from self.absent

    def for_report(self) -> ReadingCheck:
        variables = []
        for (system, variable), counts in self.by_variable().items():
            aside = {status: rows for status, rows in counts.items() if status not in COLUMNS}
            read, mended, outside = (counts.get(status, 0) for status in COLUMNS)
            variables.append(VariableRead(SCANNED[variable], system, read, mended, outside, aside))
        unlisted = (
            UnlistedItem(str(i.item), i.label or "", i.system, i.rows, i.litres, i.patients)
            for i in self.unlisted
        )
        return ReadingCheck(tuple(variables), tuple(unlisted), tuple(self.warnings()), self.absent)
