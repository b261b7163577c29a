"""One wave's plan: who had which chance, and which periods were asked for. It never changes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from unseen.errors import InputError
from unseen.tracking.receipts import read_checked, write_checked

PLAN_FILE = "plan.json"


@dataclass(frozen=True)
class Wave:
    about: dict[str, Any]
    """The settings that give its answers their meaning."""
    data: str
    """The fingerprint of the file that it was planned from."""
    actions: list[str]
    """As the sheet names them, in order."""
    subjects: list[str]
    chances: list[float]
    """Each subject's in this wave, had they not been asked for before."""
    earlier: list[float]
    """The chance of having been asked for before."""
    n_validated: int
    """The rows that the table itself had validated."""
    first_line: int
    """Lines are numbered on from wave to wave, so that no sheet can pass for another's."""
    lines: dict[str, list[str]]
    """By column."""
    width: float
    """Of the primary interval, as expected after it."""

    @property
    def numbers(self) -> range:
        return range(self.first_line, self.first_line + len(self.lines["subject"]))

    def write(self, folder: Path) -> None:
        write_checked(asdict(self), folder / PLAN_FILE)

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(**read_checked(folder / PLAN_FILE))
        except (InputError, FileNotFoundError):
            raise InputError(
                f"{folder / PLAN_FILE} is missing, or is not as it was written. Put it back from a copy: "
                "without its chances, the wave's answers cannot be used."
            ) from None
