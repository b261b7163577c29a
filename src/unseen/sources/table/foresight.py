"""Columns that give the future away, told by name and by content. As state, they bias every estimate."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.sources.table.column import Cells
from unseen.sources.table.header import words_of
from unseen.transitions.columns import days_since_first
from unseen.transitions.late_ends import BEYOND_CHANCE

TELLING_WORDS = {
    "it came after the action": "next after post future final eventual true validated reward outcome",
    "it is the `terminal` column": "terminal died death dead deceased expire expired alive mortality done",
    "it says when or how follow-up ended": "futime fustat fup followup survival surv survived os pfs tte los "
    "lengthofstay timetoevent censor censored censoring cens dropout discharge discharged lastcontact "
    "lastseen vitalstatus",
}
"""What is suggested by which word of a name. Two of its words, or all, also count when run together."""
FINAL_STATUS = {"status", "event", "endpoint", "end"}
"""Only as the whole name: smoking status is known at the start."""
EARLIER = {"prev", "previous", "prior", "past", "lag", "before", "baseline", "history", "hx", "since"}
LEAST_EPISODES = 10
"""With fewer, any pattern can be chance."""
CLOSE, SAME = 0.65, 0.999
"""Correlations: more than a prognostic score has with the length of follow-up, and that of a copy."""
FEW_OUTCOMES = 4


def find_foresight(
    frame: pd.DataFrame, names: Sequence[str], episode: Sequence[str], time: str | None, reward: str | None
) -> dict[str, str]:
    """Those of ``names`` that seem not to be known before their row's action, each with the reason."""
    found = {name: reason for name in names if (reason := _by_name(name))}
    found |= {name: "it numbers the rows" for name in names if name != time and is_row_number(frame[name])}
    if episode and time and frame[time].dtype.kind in "iufmM":
        found |= _by_content(frame, [name for name in names if name != time], list(episode), time, reward)
    return {name: found[name] for name in names if name in found}


def is_row_number(cells: Cells) -> bool:
    """Whole numbers from 0 or 1, each once. Up to half may be gone, as after a filter."""
    if cells.dtype.kind not in "iuf" or len(cells) < LEAST_EPISODES:
        return False
    return bool(cells.between(0, 2 * len(cells)).all() and (cells % 1 == 0).all() and cells.is_unique)


def tells_length(cells: Cells, lengths: Cells) -> bool:
    """Both are by episode."""
    close = max(CLOSE, BEYOND_CHANCE / np.sqrt(len(lengths)))
    return (
        cells.dtype.kind != "O" and _correlation(_ranks(_numbers(cells)), _ranks(_numbers(lengths))) > close
    )


def _by_name(name: str) -> str | None:
    words = words_of(name)
    terms = {*words, "".join(words), *map("".join, pairwise(words))}
    if terms & EARLIER:
        return None
    if "".join(words) in FINAL_STATUS:
        return "its name suggests that it says how follow-up ended"
    for meaning, telling in TELLING_WORDS.items():
        if terms.intersection(telling.split()):
            return f"its name suggests that {meaning}"
    return None


def _by_content(
    frame: pd.DataFrame, names: list[str], episode: list[str], time: str, reward: str | None
) -> dict[str, str]:
    order = frame[[*dict.fromkeys([*episode, time])]].sort_values([*episode, time]).index
    keys = frame.loc[order, episode]
    first, last = ~keys.duplicated().to_numpy(), ~keys.duplicated(keep="last").to_numpy()
    if (first & ~last).sum() < LEAST_EPISODES:
        return {}
    rows = frame.index.get_indexer(order)
    times, rewards = _numbers(frame[time])[rows], _numbers(frame[reward or time])[rows]
    lengths, waits = times[last] - times[first], np.diff(times)[~last[:-1]]
    found: dict[str, str] = {}
    follows_length = False
    for name in names:
        values = _numbers(frame[name])[rows]
        is_number, levels = frame[name].dtype.kind in "iufmM", len(pd.unique(values))
        is_fixed = np.array_equal(values[first][np.cumsum(first) - 1], values, equal_nan=True)
        # Survival tables give how follow-up ended straight after its length.
        is_status, follows_length = follows_length and is_fixed and 1 < levels <= FEW_OUTCOMES, False
        if is_number and tells_length(pd.Series(values[first]), pd.Series(lengths)):
            found[name], follows_length = "it tells from the first row on how long follow-up lasts", True
        elif is_status:
            found[name] = (
                "it never changes, and comes straight after the length of follow-up, as a final status does"
            )
        elif levels > 1 and len(pd.unique(values[~last])) == 1:
            found[name] = "it differs only on an episode's last row, as the `terminal` column does"
        elif np.isnan(values[last]).all() and np.isnan(values[~last]).mean() < 0.5:
            found[name] = "it is empty on each episode's last row, as if taken from the next row"
        elif is_number and _correlation(values[~last], waits) > SAME:
            found[name] = "it is the time until the next row"
        elif reward and name != reward and abs(_correlation(values, rewards)) > SAME:
            found[name] = "it is the row's own reward"
        elif reward and is_fixed and abs(_correlation(values[first], rewards[last])) > SAME:
            found[name] = "it is the reward of the episode's last row"
    return found


def _numbers(cells: Cells) -> Floats:
    """Dates become days, and labels arbitrary codes."""
    if cells.dtype.kind in "mM":
        return days_since_first(cells)
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(dtype=float, na_value=np.nan)
    codes = pd.factorize(cells)[0]
    return np.where(codes < 0, np.nan, codes)


def _ranks(values: Floats) -> Floats:
    return pd.Series(values).rank().to_numpy()


def _correlation(first: Floats, second: Floats) -> float:
    """NaN if either is constant, or too few pairs are there."""
    with np.errstate(all="ignore"):
        return float(pd.Series(first).corr(pd.Series(second), min_periods=LEAST_EPISODES))
