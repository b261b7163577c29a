"""Read and check the corpus: who talked to whom, what was said, and what was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unseen.errors import InputError, suggest

PERSUADER, PERSUADEE = 0, 1
BIG_FIVE = {
    "extrovert.x": "extraversion",
    "agreeable.x": "agreeableness",
    "conscientious.x": "conscientiousness",
    "neurotic.x": "neuroticism",
    "open.x": "openness",
}
TRAITS = list(BIG_FIVE.values())


@dataclass(frozen=True, eq=False)
class Corpus:
    dialogues: pd.DataFrame
    """``dialogue``, ``persuader``, ``persuadee``, and the persuadee's ``donation`` and `TRAITS`."""
    exchanges: pd.DataFrame
    """``dialogue`` (a row of ``dialogues``), ``turn`` from 0, the persuader's ``prompt``, its ``reply``."""
    n_unanswered: int
    """Closing turns of the persuader that got no reply, and are left out."""

    @property
    def texts(self) -> list[str]:
        return [*self.exchanges["prompt"], *self.exchanges["reply"]]


def read_corpus(turns_file: Path, people_file: Path, max_dialogues: int | None = None) -> Corpus:
    """Read ``full_dialog.csv`` and ``full_info.csv``. Dialogues come out sorted by id."""
    turns = _read(turns_file, ["B2", "Unit"], ["B4", "Turn"])
    people = _read(people_file, ["B2", "B3"], ["B4", "B6"], list(BIG_FIVE))
    ids = pd.Index(sorted(turns["B2"].unique())[:max_dialogues], name="dialogue")
    _refuse(people_file, people.duplicated(["B2", "B4"]), "repeats a role in its dialogue")
    _refuse(people_file, people["B6"] < 0, "has a negative donation (B6)")
    _refuse(people_file, people["B3"] == "", "has no user (B3)")
    _refuse(turns_file, (turns["Turn"] < 0) | (turns["Turn"] % 1 != 0), "has a Turn that is not 0, 1, 2, …")
    persuader, persuadee = (
        people[people["B4"] == role].set_index("B2").reindex(ids) for role in (PERSUADER, PERSUADEE)
    )
    if len(unknown := ids[persuader["B3"].isna() | persuadee["B3"].isna()]):
        raise InputError(f"{people_file} lacks a participant of dialogue {unknown[0]!r}. Add the row.")
    dialogues = persuadee.rename(columns={"B3": "persuadee", "B6": "donation"} | BIG_FIVE)
    dialogues = dialogues.assign(persuader=persuader["B3"])[["persuader", "persuadee", "donation", *TRAITS]]

    # Several rows of one turn are its sentences.
    said = turns[turns["B2"].isin(ids)].groupby(["B2", "Turn", "B4"])["Unit"].agg(" ".join)
    pairs = said.unstack().reindex(columns=[PERSUADER, PERSUADEE]).set_axis(["prompt", "reply"], axis=1)
    pairs = pairs.rename_axis(["dialogue", "turn"]).reset_index().astype({"turn": int})
    by_dialogue = pairs.groupby("dialogue")
    is_last = by_dialogue.cumcount(ascending=False) == 0
    unanswered = pairs["reply"].isna() & is_last & (pairs["turn"] > 0)
    broken = pairs["prompt"].isna() | (pairs["reply"].isna() & ~unanswered)
    if (broken := broken | (pairs["turn"] != by_dialogue.cumcount())).any():
        raise InputError(
            f"In {turns_file}, dialogue {pairs['dialogue'][broken].iloc[0]!r} misses a turn. Each Turn "
            "from 0 needs the persuader's text, then the persuadee's. Mend or remove the dialogue."
        )
    pairs = pairs[~unanswered].reset_index(drop=True)
    pairs["dialogue"] = ids.get_indexer(pd.Index(pairs["dialogue"]))
    return Corpus(dialogues.reset_index(), pairs, int(unanswered.sum()))


def _read(
    path: Path, texts: Sequence[str], numbers: Sequence[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """The columns named. Text stays as written, so a reply of "NA" is a reply."""
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False).fillna("")
    except ValueError as error:
        raise InputError(f"{path} is not a CSV file in UTF-8 ({error}). Download it again.") from None
    for name in (*texts, *numbers, *optional):
        if name not in table:
            raise InputError(f"{path} has no column {name!r}. {suggest(name, table)}")
    if table.empty:
        raise InputError(f"{path} has no rows. Download it again.")
    for name in (*numbers, *optional):
        values = pd.to_numeric(table[name], errors="coerce")
        excused = table[name].isin(["", "NA", "NaN", "nan"]) & (name in optional)
        _refuse(path, ~(np.isfinite(values) | excused), f"has no number in column {name!r}")
        table[name] = values.astype(float)
    _refuse(path, ~table["B4"].isin([PERSUADER, PERSUADEE]), "has a role (B4) other than 0 or 1")
    return table[[*texts, *numbers, *optional]]


def _refuse(path: Path, bad: "pd.Series[bool]", problem: str) -> None:
    if bad.any():
        raise InputError(f"In {path}, data row {int(bad.argmax()) + 1} {problem}. Mend it.")
