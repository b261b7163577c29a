"""The only place where the report reads subjects' rows. Nothing that leaves it describes a small group."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Ints
from unseen.report.wording import figure, percent
from unseen.transitions import Transitions

MIN_GROUP = 11
"""The fewest subjects that a statistic may describe."""
WITHHELD = "withheld"
MOST_END_VALUES = 3
"""As many as a sentence can list."""


def shown_groups(sizes: Ints, least: int = MIN_GROUP) -> Flags:
    """Which groups may be described, given how many subjects each holds.

    If the withheld groups are together still small, the next smallest is withheld too: otherwise
    subtracting from the total would give them away.
    """
    shown = sizes >= least
    if 0 < sizes[~shown].sum() < least and shown.any():
        shown[np.flatnonzero(shown)[sizes[shown].argmin()]] = False
    return shown


def shown_bands(log: Transitions, steps: "pd.Series[int]") -> Flags:
    """For groups known only by their steps, which must be more than a few subjects alone could give."""
    return shown_groups(steps.to_numpy(), least_count(log.subject))


def least_count(subjects: Ints) -> int:
    """Of rows or episodes, given each one's subject: more than a few subjects alone could give."""
    return int(np.sort(np.bincount(subjects))[::-1][: MIN_GROUP - 1].sum()) + 1


def baseline(log: Transitions, column: str) -> Iterator[tuple[str, str]]:
    """(statistic, value) lines that summarise one column at the episodes' first states."""
    known = log.initial_state[column].notna().to_numpy()
    values, subjects = log.initial_state[column][known], log.initial_subject[known]
    if len(np.unique(subjects)) < MIN_GROUP:
        yield "", WITHHELD if known.any() else "never measured"
        return
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    if not categorical and values.nunique() == 1:
        yield "", f"{figure(values.iloc[0])} in all"
        return
    if not categorical and not values.isin([0, 1]).all():
        low, median, high = map(figure, values.quantile([0.25, 0.5, 0.75]))
        yield "", f"{median} ({low} to {high})"
        return
    codes, levels = pd.factorize(values, sort=True)
    shown = shown_groups(_subjects_per_group(codes, subjects, len(levels)))

    def share(members: Flags) -> str:
        return f"{members.sum():,} ({percent(members.mean())})"

    if not categorical:
        yield "", share(values.to_numpy() == 1) if shown.all() else WITHHELD
        return
    for code in np.flatnonzero(shown):
        yield str(levels[int(code)]), share(codes == code)
    if not shown.all():
        yield "other levels", share(~shown[codes])


def end_values(log: Transitions) -> list[float]:
    """What a step is worth after an end. Empty if the values are many, or one is that of a few subjects."""
    codes, values = pd.factorize(log.terminal_reward[log.terminal], sort=True)
    sizes = _subjects_per_group(codes, log.subject[log.terminal], len(values))
    is_plain = len(values) == 1 or (len(values) <= MOST_END_VALUES and sizes.min() >= MIN_GROUP)
    return list(values) if is_plain else []


def types_of(log: Transitions, table: pd.DataFrame) -> Ints:
    """Each subject's type in the log's order, from a ``subject, type`` table."""
    return np.asarray(table.set_index("subject")["type"].loc[log.subject_ids], dtype=int)


def describable(values: pd.DataFrame, subjects: Ints, types: Ints) -> set[tuple[int, str]]:
    """The (type, column) pairs whose means may be shown. ``subjects`` gives each row's subject.

    A categorical column counts as one indicator per level, named ``column = level``.
    """
    pairs: set[tuple[int, str]] = set()
    for name, column in pd.get_dummies(values, prefix_sep=" = ").items():
        known = column.notna().to_numpy()
        if known.any() and not _nearly_constant(column[known], subjects[known]):
            sizes = _subjects_per_group(types[subjects[known]], subjects[known], int(types.max()) + 1)
            pairs |= {(int(kind), str(name)) for kind in np.flatnonzero(shown_groups(sizes))}
    return pairs


def _nearly_constant(values: "pd.Series[float]", subjects: Ints) -> bool:
    """Whether only a few subjects differ from the commonest value, so that a mean would count them."""
    return len(np.unique(subjects[(values != values.mode().iloc[0]).to_numpy()])) < MIN_GROUP


def _subjects_per_group(group: Ints, subjects: Ints, n_groups: int) -> Ints:
    pairs = np.unique(subjects.astype(np.int64) * n_groups + group)
    return np.bincount(pairs % n_groups, minlength=n_groups)
