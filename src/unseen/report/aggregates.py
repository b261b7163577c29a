"""The only place where the report reads subjects' rows. Nothing that leaves it describes a small group."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.description import MIN_GROUP as MIN_GROUP
from unseen.evaluation.results import MISSING_LEVEL
from unseen.report.wording import figure, percent
from unseen.transitions import Transitions

WITHHELD = "withheld"
OTHER_LEVELS = "other levels"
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


def _quartiles(values: "pd.Series[float]", weights: Floats | None) -> str:
    shares, known = [0.25, 0.5, 0.75], values.notna().to_numpy()
    if weights is None:
        low, median, high = map(figure, values.quantile(shares))
    else:
        order = np.argsort(numbers := values.to_numpy()[known])
        totals = np.cumsum(weights[known][order])
        low, median, high = map(
            figure, numbers[order][np.searchsorted(totals, totals[-1] * np.array(shares))]
        )
    return f"{median} ({low} to {high})"


def first_actions(log: Transitions) -> tuple[Ints, bool]:
    """Each episode's first recorded action, or the number of actions if it has none.

    If those are few, they join the commonest action, since subtraction would describe them. The flag says so.
    """
    parts = [log] if log.incomplete is None else [log, log.incomplete]
    episode, step, action = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("episode", "step", "action")
    )
    order = np.flatnonzero(action >= 0)[np.argsort(step[action >= 0], kind="stable")]
    episodes, earliest = np.unique(episode[order], return_index=True)
    first = np.full(len(log.initial_state), log.n_actions)
    first[episodes] = action[order[earliest]]
    lacking = first == log.n_actions
    are_few = 0 < len(np.unique(log.initial_subject[lacking])) < MIN_GROUP
    if are_few:
        first[lacking] = np.bincount(first[~lacking]).argmax()
    return first, are_few


def shown_members(groups: Ints, subjects: Ints, n_groups: int) -> Flags:
    """Which groups may be described, given each row's group and subject."""
    return shown_groups(_subjects_per_group(groups, subjects, n_groups))


def shown_cells(values: "pd.Series[Any]", groups: Ints, subjects: Ints, n_groups: int) -> dict[str, Flags]:
    """For each level that may be named, the groups in which it may be described. A number's level is empty.

    No withheld cell follows from the totals of its level or of its group.
    """
    known, large = values.notna().to_numpy(), shown_members(groups, subjects, n_groups)
    cells = {}
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, names = _named_levels(values, subjects)
        cells = dict(zip(names, _shown_table(codes, len(names), groups, subjects, large), strict=True))
    elif known.any():
        numbers, rows = values.to_numpy(dtype=float)[known], (groups[known], subjects[known])
        if len(distinct := np.unique(numbers)) == 2:
            cells[""] = _shown_table(1 * (numbers == distinct[1]), 2, *rows, large).all(axis=0)
        else:
            cells[""] = _shown_table(np.zeros(len(numbers), dtype=int), 1, *rows, large)[0]
    if not known.all() and MISSING_LEVEL not in cells:
        cells[MISSING_LEVEL] = _shown_table(1 * known, 2, groups, subjects, large).all(axis=0)
    return cells


def shown_means(values: "pd.Series[Any]", groups: Ints, subjects: Ints, n_groups: int) -> dict[str, Flags]:
    """As `shown_cells`. A mean, unlike a quartile, also counts the few who differ from all the others."""
    cells, known = shown_cells(values, groups, subjects, n_groups), values.notna().to_numpy()
    if "" in cells and not isinstance(values.dtype, pd.CategoricalDtype):
        differs = known & (values != values.mode().iloc[0]).to_numpy()
        cells[""] = cells[""] & shown_members(groups[differs], subjects[differs], n_groups)
    return cells


def baseline_by_group(log: Transitions, column: str, groups: Ints) -> Iterator[tuple[str, list[str]]]:
    """One column at time zero: for each level, a value for each group of episodes."""
    values, subjects, n_groups = log.initial_state[column], log.initial_subject, int(groups.max()) + 1
    members: dict[str, Flags] = {MISSING_LEVEL: values.isna().to_numpy()}
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, names = _named_levels(values, subjects)
        members |= {name: codes == code for code, name in enumerate(names)}
    elif values.nunique() == 2 and values.dropna().isin([0, 1]).all():
        members[""] = values.to_numpy() == 1

    def cell(level: str, rows: Flags) -> str:
        weights = log.weight[rows] if log.weight is not None and log.weight[rows].any() else None
        if level not in members:
            return (
                _quartiles(values[rows], weights)
                if values.nunique() > 1
                else f"{figure(values.max())} in all"
            )
        return (
            f"{members[level][rows].sum():,} ({percent(np.average(members[level][rows], weights=weights))})"
        )

    for level, shown in shown_cells(values, groups, subjects, n_groups).items():
        yield level, [cell(level, groups == i) if shown[i] else WITHHELD for i in range(n_groups)]


def _named_levels(values: "pd.Series[Any]", subjects: Ints) -> tuple[Ints, list[str]]:
    """Each row's position among the levels that may be named, then the rest, then missing."""
    codes, levels = pd.factorize(values, sort=True)
    named = shown_members(codes[codes >= 0], subjects[codes >= 0], len(levels))
    names = [
        *(str(level) for level, flag in zip(levels, named, strict=True) if flag),
        OTHER_LEVELS,
        MISSING_LEVEL,
    ]
    position = np.append(np.where(named, np.cumsum(named) - 1, named.sum()), named.sum() + 1)
    used, positions = np.unique(position[codes], return_inverse=True)
    return positions, [names[i] for i in used]


def _shown_table(codes: Ints, n_levels: int, groups: Ints, subjects: Ints, large: Flags) -> Flags:
    """(levels, groups). Cells are withheld until no line of the table has just one, or a few subjects."""
    sizes = _subjects_per_group(codes * len(large) + groups, subjects, n_levels * len(large))
    sizes = sizes.reshape(n_levels, -1)
    shown, present, before = (sizes >= MIN_GROUP) & large, sizes.sum(axis=0) > 0, -1
    while shown.sum() != before:
        before = shown.sum()
        for line, own, counts in (
            *((line, own, present) for line, own in zip(shown, sizes, strict=True)),
            *((line, own, np.ones(n_levels, dtype=bool)) for line, own in zip(shown.T, sizes.T, strict=True)),
        ):
            withheld = own[~line & counts]
            if line.any() and len(withheld) and (len(withheld) == 1 or withheld.sum() < MIN_GROUP):
                line[np.flatnonzero(line)[own[line].argmin()]] = False
    return np.asarray(shown)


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
