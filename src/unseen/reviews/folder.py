"""All of a study's waves, and the copy of their answers that a run reads."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import pandas as pd

from unseen.errors import InputError
from unseen.reviews.answers import Answers
from unseen.reviews.charts import Charts
from unseen.reviews.sheet import write_sheet
from unseen.reviews.wave import Wave
from unseen.storage import write_json
from unseen.tracking.receipts import hash_value


@dataclass(frozen=True, eq=False)
class Reviews:
    folder: Path
    waves: tuple[Answers, ...]

    @classmethod
    def read(cls, folder: Path) -> Self:
        found = {path.name for path in folder.glob("wave-*") if re.fullmatch(r"wave-\d+", path.name)}
        names = [f"wave-{number + 1}" for number in range(len(found))]
        if lost := [name for name in names if name not in found]:
            raise InputError(
                f"{folder / lost[0]} is missing, and later waves' chances rest on it. Put it back."
            )
        return cls(folder, tuple(Answers.read(folder / name) for name in names))

    @property
    def summary(self) -> list[dict[str, float]]:
        """Counts alone, for the report."""
        return [own.counts | {"width": own.wave.width} for own in self.waves]

    def charts(self) -> Charts | None:
        """None until one has been read."""
        if not any((own.codes >= 0).any() for own in self.waves):
            return None
        lines = pd.concat(own.reached for own in self.waves)
        answers = {
            str(name): [None if pd.isna(cell) else cell for cell in own] for name, own in lines.items()
        }
        return Charts(self._chances(), answers, self.waves[0].wave.n_validated)

    def _chances(self) -> dict[str, float]:
        """Of being reached in any wave. One that is partly done counts with that share of its chances."""
        first = self.waves[0].wave
        asked = defaultdict(float, zip(first.subjects, first.earlier, strict=True))
        reached = asked.copy()
        for own in self.waves:
            share = 1 - own.counts["waiting"] / own.counts["asked"]
            for subject, if_free in zip(own.wave.subjects, own.wave.chances, strict=True):
                now = (1 - asked[subject]) * if_free
                asked[subject] += now
                reached[subject] += share * now
        return {subject: min(chance, 1.0) for subject, chance in reached.items() if chance}

    def copy_of(self, charts: Charts) -> Path:
        """Named after its content. So a sheet that is merely saved again reruns nothing, and none is lost."""
        return self.folder / "answers" / f"charts-{hash_value(asdict(charts))[:16]}.json"

    def keep(self, charts: Charts) -> Path:
        write_json(asdict(charts), path := self.copy_of(charts))
        return path

    def add(self, wave: Wave, question: str, suffix: str) -> Path:
        """The new sheet. Its folder appears whole, and never in the place of another."""
        if not self.waves:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        target = self.folder / f"wave-{len(self.waves) + 1}"
        with TemporaryDirectory(dir=self.folder, prefix=".") as scratch:
            (staged := Path(scratch, "wave")).mkdir()
            wave.write(staged)
            write_sheet(wave, question, staged / f"sheet{suffix}")
            staged.rename(target)  # which fails if that holds anything
        return target / f"sheet{suffix}"

    def are_about(self, about: dict[str, Any]) -> bool:
        return all(own.wave.about == about for own in self.waves)
