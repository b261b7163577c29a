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


def shown_groups(sizes: Ints) -> Flags:
    """Which groups may be described, given how many subjects each holds.

    If the withheld groups are together still small, the next smallest is withheld too: otherwise
    subtracting from the total would give them away.
    """
    shown = sizes >= MIN_GROUP
    if 0 < sizes[~shown].sum() < MIN_GROUP and shown.any():
        shown[np.flatnonzero(shown)[sizes[shown].argmin()]] = False
    return shown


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


def types_of(log: Transitions, table: pd.DataFrame) -> Ints:
    """Each subject's type in the log's order, from a ``subject, type`` table; -1 where it has none."""
    found = table.set_index("subject")["type"].reindex(log.subject_ids)
    return np.asarray(found.fillna(-1), dtype=int)


def type_sizes(types: Ints, n_types: int = 0) -> Ints:
    return np.bincount(types[types >= 0], minlength=n_types)


def profiles(log: Transitions, types: Ints) -> pd.DataFrame:
    """Types' mean first states: ``type, column, mean, difference_sd`` (from the overall mean)."""
    of_episode, rows = types[log.initial_subject], []
    for column, values in _numeric(log.initial_state).items():
        known = values.notna().to_numpy() & (of_episode >= 0)
        group, subjects = of_episode[known], log.initial_subject[known]
        if not (spread := values[known].std()) > 0 or _nearly_constant(values[known], subjects):
            continue
        for kind in np.flatnonzero(shown_groups(_subjects_per_group(group, subjects, types.max() + 1))):
            mean = values[known][group == kind].mean()
            rows.append((kind, column, mean, (mean - values[known].mean()) / spread))
    return pd.DataFrame(rows, columns=["type", "column", "mean", "difference_sd"])


def recorded_responses(log: Transitions, types: Ints) -> pd.DataFrame:
    """Per type, the recorded action's coefficient in a linear regression of each outcome on it and the state.

    The columns are those of `TypeResults.responses`. Terminal steps have no next state and are not used.
    """
    state = _numeric(log.state).dropna(axis=1, how="all")
    state = ((state - state.mean()) / state.std()).fillna(0.0)
    outcomes = _numeric(log.next_state).drop(columns=list(log.record_derived), errors="ignore")
    outcomes.insert(0, "reward", np.asarray(log.reward), allow_duplicates=True)
    design = np.column_stack([np.eye(log.n_actions)[log.action.astype(int)], state])
    rows = []
    for kind in np.flatnonzero(shown_groups(type_sizes(types))):
        members = (types[log.subject] == kind) & ~log.terminal
        for name, values in outcomes.items():
            used = members & values.notna().to_numpy()
            takers = _subjects_per_group(log.action[used].astype(int), log.subject[used], log.n_actions)
            if takers[0] < MIN_GROUP or used.sum() < 3 * design.shape[1] or not values.std() > 0:
                continue
            fitted = np.linalg.lstsq(design[used], values[used], rcond=1e-8)[0]
            for action in np.flatnonzero(takers >= MIN_GROUP)[1:]:
                effect = fitted[action] - fitted[0]
                rows.append((kind, str(log.action_labels[action]), name, effect, effect / values.std()))
    return pd.DataFrame(rows, columns=["type", "action", "outcome", "effect", "effect_sd"])


def rarely_measured(log: Transitions, types: Ints) -> set[tuple[int, str]]:
    """The (type, outcome) pairs that too few subjects contribute to."""
    outcomes = pd.concat([log.next_state, log.proxies], axis=1)
    measured = outcomes.notna().groupby(log.subject).any()
    counts = measured.groupby(types[measured.index]).sum()
    return {(kind, str(name)) for name in counts for kind in counts.index[counts[name] < MIN_GROUP]}


def _numeric(states: pd.DataFrame) -> pd.DataFrame:
    """Numeric columns as they are, and an indicator for each common level of the others."""
    columns = {}
    for name, values in states.items():
        if not isinstance(values.dtype, pd.CategoricalDtype):
            columns[str(name)] = values
            continue
        for level, rows in values.value_counts(sort=False).items():
            if rows >= max(MIN_GROUP, 0.05 * len(values)):
                columns[f"{name} = {level}"] = (values == level).astype(float).where(values.notna())
    return pd.DataFrame(columns, index=states.index)


def _nearly_constant(values: "pd.Series[float]", subjects: Ints) -> bool:
    """Whether only a few subjects differ from the commonest value, so that a mean would count them."""
    return len(np.unique(subjects[(values != values.mode().iloc[0]).to_numpy()])) < MIN_GROUP


def _subjects_per_group(group: Ints, subjects: Ints, n_groups: int) -> Ints:
    pairs = np.unique(subjects.astype(np.int64) * n_groups + group)
    return np.bincount(pairs % n_groups, minlength=n_groups)
