"""Summaries of subjects' rows, each by the rule of `unseen.disclosure`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Flags, Floats, Ints
from unseen.disclosure import SHARED, WITHHELD, Group, Rule
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.results import MISSING_LEVEL
from unseen.evaluation.stops import ENDS
from unseen.report.wording import figure, percent, with_shares
from unseen.transitions import Transitions

OTHER_LEVELS = "other levels"
MOST_LEVELS = 50
"""A column with more is hardly a characteristic, so only its commonest are named."""
MOST_END_VALUES = 3
"""As many as a sentence can list."""


def groups_by(codes: Ints, subjects: Ints, n_groups: int) -> list[Group]:
    """From each row's group and subject."""
    sizes, own = np.bincount(codes, minlength=n_groups), _subjects_per_group(codes, subjects, n_groups)
    return list(map(Group, sizes.tolist(), own.tolist()))


def split(flags: Flags, subjects: Ints) -> list[Group]:
    """The flagged rows, and the rest."""
    return groups_by(1 * ~flags, subjects, 2)


def shown_groups(sizes: Ints, rule: Rule = SHARED) -> Flags:
    """Which groups may have a statistic, given how many subjects each holds."""
    return np.array(rule.describes(sizes.tolist()), dtype=bool)


def first_actions(log: Transitions) -> Ints:
    """Each episode's first recorded action, or the number of actions if it has none."""
    parts = [log] if log.incomplete is None else [log, log.incomplete]
    episode, step, action = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("episode", "step", "action")
    )
    order = np.flatnonzero(action >= 0)[np.argsort(step[action >= 0], kind="stable")]
    episodes, earliest = np.unique(episode[order], return_index=True)
    first = np.full(len(log.initial_state), log.n_actions)
    first[episodes] = action[order[earliest]]
    return first


def baseline(
    log: Transitions, column: str, cohorts: list[Flags], rule: Rule
) -> Iterator[tuple[str, list[str]]]:
    """One column at time zero: for each level, a value for each cohort of episodes. A number's is empty."""
    values, subjects = log.initial_state[column], log.initial_subject
    known, distinct = values.notna().to_numpy(), values.dropna().unique()
    is_number = not isinstance(values.dtype, pd.CategoricalDtype)
    is_flag = is_number and set(distinct) == {0, 1}
    names: list[str | None]
    if is_flag:
        codes, names = np.where(known, values.to_numpy() == 1, 2), [None, "", MISSING_LEVEL]
    elif is_number:
        codes, names = 1 * ~known, [None, MISSING_LEVEL]
    else:
        codes, levels = _named_levels(values, subjects, rule)
        names = [*levels]

    def weights(rows: Flags) -> Floats | None:
        return log.weight[rows] if log.weight is not None and log.weight[rows].any() else None

    def spread(rows: Flags) -> str:
        own = rows & known
        kinds = (values.to_numpy()[own] == distinct[0]) * (len(distinct) == 2)  # two values' quartiles count
        if not own.any() or any(rule.is_few(group.subjects) for group in split(kinds > 0, subjects[own])):
            return WITHHELD
        return _quartiles(values[own], weights(own)) if len(distinct) > 1 else f"{figure(distinct[0])} in all"

    if is_number and not is_flag and known.any():
        yield "", list(map(spread, cohorts))
    cells = [_level_counts(codes[rows], len(names), subjects[rows], weights(rows), rule) for rows in cohorts]
    for code in np.unique(codes):
        if (name := names[code]) is not None:
            yield name, [own[code] for own in cells]


def _level_counts(
    codes: Ints, n_levels: int, subjects: Ints, weights: Floats | None, rule: Rule
) -> list[str]:
    groups = groups_by(codes, subjects, n_levels)
    if weights is None:
        return with_shares(rule, groups)
    places = np.array([n_levels if place is None else place for place in rule.places(groups)])
    shares = np.bincount(places[codes], weights, n_levels) / weights.sum()
    return [
        WITHHELD if n is None else f"{n:,} ({percent(shares[i])})" for i, n in enumerate(rule.counts(groups))
    ]


def _quartiles(values: "pd.Series[float]", weights: Floats | None) -> str:
    shares = [0.25, 0.5, 0.75]
    if weights is None:
        low, median, high = map(figure, values.quantile(shares))
    else:
        order = np.argsort(numbers := values.to_numpy())
        totals = np.cumsum(weights[order])
        low, median, high = map(
            figure, numbers[order][np.searchsorted(totals, totals[-1] * np.array(shares))]
        )
    return f"{median} ({low} to {high})"


def _named_levels(values: "pd.Series[Any]", subjects: Ints, rule: Rule) -> tuple[Ints, list[str]]:
    """Each row's position among the levels that may be named, then the rest, then missing."""
    codes, levels = pd.factorize(values, sort=True)
    sizes = _subjects_per_group(codes[codes >= 0], subjects[codes >= 0], len(levels))
    named = (sizes >= rule.least) & (np.argsort(np.argsort(-sizes, kind="stable")) < MOST_LEVELS)
    position = np.append(np.where(named, np.cumsum(named) - 1, named.sum()), named.sum() + 1)
    return position[codes], [*map(str, levels[named]), OTHER_LEVELS, MISSING_LEVEL]


def shown_means(values: "pd.Series[Any]", groups: Ints, subjects: Ints, n_groups: int) -> dict[str, Flags]:
    """For each level that may be named, the groups that may have its mean. A number's level is empty.

    A mean, unlike a quartile, also counts the few who differ from all the others.
    """

    def shown(codes: Ints, n_levels: int, rows: Flags) -> Flags:
        sizes = _subjects_per_group(
            groups[rows] * n_levels + codes[rows], subjects[rows], n_groups * n_levels
        )
        return np.array([shown_groups(own) for own in sizes.reshape(n_groups, -1)]).T

    known, everywhere = values.notna().to_numpy(), np.ones(len(values), dtype=bool)
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, names = _named_levels(values, subjects, SHARED)
        return dict(zip(names, shown(codes, len(names), everywhere), strict=True))
    cells = {MISSING_LEVEL: np.asarray(shown(1 * known, 2, everywhere).all(axis=0))}
    if known.any():
        differs = known & (values != values.mode().iloc[0]).to_numpy()
        rows = known if values.nunique() == 2 else differs
        cells[""] = shown(1 * differs, 2, rows)[1]
    return cells


def moves_the_total(log: FollowedLog) -> Ints:
    """Per row, the step from which a mean of the rewards so far counts it, or -1.

    A reward that is not the usual one counts at once, and an end from the next step on.
    """
    assert log.reward is not None and log.horizon is not None
    usual = 0.0 if log.is_risk else pd.Series(log.reward[log.has_reward]).mode().iloc[0]
    ends = (log.stop == ENDS) & (log.terminal_reward != usual) & (log.step + 1 < log.horizon)
    return np.select([log.has_reward & (log.reward != usual), ends], [log.step, log.step + 1], -1)


def counts_a_few(log: FollowedLog, episodes: Flags, rule: Rule) -> bool:
    """Whether usual care's value among these episodes, times their number, would be a count of a few."""
    moved = np.bincount(log.episode[moves_the_total(log) >= 0], minlength=log.n_episodes) > 0
    groups = split(moved[episodes], log.initial_subject[episodes])
    return any(rule.is_few(group.subjects) for group in groups[: 1 + log.is_risk])


def end_values(log: Transitions) -> list[float]:
    """What a step is worth after an end. Empty if the values are many, or one is that of a few subjects."""
    codes, values = pd.factorize(log.terminal_reward[log.terminal], sort=True)
    sizes = _subjects_per_group(codes, log.subject[log.terminal], len(values))
    is_plain = len(values) == 1 or (len(values) <= MOST_END_VALUES and shown_groups(sizes).all())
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
    return len(np.unique(subjects[(values != values.mode().iloc[0]).to_numpy()])) < SHARED.least


def _subjects_per_group(group: Ints, subjects: Ints, n_groups: int) -> Ints:
    pairs = np.unique(subjects.astype(np.int64) * n_groups + group)
    return np.bincount(pairs % n_groups, minlength=n_groups)
