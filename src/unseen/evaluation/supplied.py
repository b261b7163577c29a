"""A user's own out-of-fold propensity and Q, handed in as the table of `Evaluation.predictions`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from unseen.arrays import Floats
from unseen.errors import InputError, suggest
from unseen.evaluation.followed import FollowedLog
from unseen.evaluation.out_of_fold import table_keys, with_ids
from unseen.evaluation.predictions import PER_EPISODE
from unseen.evaluation.settings import SINGLE_MODEL, ModelSettings, Question

ROUNDING = 0.025
"""By which a row's propensities may miss 1: our own are floored at up to 0.02."""


@dataclass(frozen=True, eq=False)
class SuppliedPredictions:
    """In the log's order. None where the user leaves it to us."""

    propensity: Floats | None
    q: Floats | None
    next_value: Floats | None
    state_ratio: Floats | None
    start_value: Floats | None = field(metadata=PER_EPISODE)
    """Per episode. Without it, V(S₀) is Σ π·Q on the episode's first row."""

    def without_q(self) -> "SuppliedPredictions":
        """For another horizon, or another state."""
        return SuppliedPredictions(self.propensity, None, None, None, None)


def read_supplied(
    tables: Mapping[str, Any],
    log: FollowedLog,
    question: Question,
    settings: ModelSettings,
    following_usual_care: Collection[str],
) -> dict[str, SuppliedPredictions]:
    """Each of ``tables`` is a policy's frame by transition, or a pair of that and its frame by episode."""
    if not isinstance(tables, Mapping):
        raise InputError("predictions must map each policy's name to its table, such as {'always': table}.")
    if tables and (settings.n_types != 1 or set(question.estimators) & set(SINGLE_MODEL)):
        raise InputError(
            "Your own predictions serve the doubly robust estimators with one type. Leave out n_types and "
            f"the estimators {list(SINGLE_MODEL)}, or give learners instead."
        )
    supplied = {}
    for name, given in tables.items():
        if name not in question.policies:
            raise InputError(f"predictions names no policy {name!r}. {suggest(name, question.policies)}")
        rows, episodes = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        supplied[name] = own = _read(f"The predictions for {name!r}", rows, episodes, log)
        if own.propensity is not None and name in following_usual_care:
            raise InputError(
                f"Policy {name!r} follows usual care, so its propensity is needed at the next states too. "
                "Leave those columns out of its predictions, and give a behaviour_learner."
            )
        has_first_rows = (log.step == 0).sum() == log.n_episodes and question.initial_states is None
        if own.q is not None and own.start_value is None and not has_first_rows:
            raise InputError(
                f"Some starting states have no row in the predictions for {name!r}. Give a pair: that table, "
                "and one of start_value as from result.predictions(..., per='episode')."
            )
    return supplied


def _read(title: str, rows: object, episodes: object, log: FollowedLog) -> SuppliedPredictions:
    row_keys, episode_keys = (with_ids(keys, log.subject_ids) for keys in table_keys(log))
    table = _in_order(title, rows, row_keys[["subject", "episode", "step"]])
    propensity, q = (
        _numbers(title, table, [f"{name}_{label}" for label in log.action_labels])
        for name in ("propensity", "q")
    )
    if propensity is None and q is None:
        raise InputError(
            f"{title} hold neither propensity nor Q. Name their columns as result.predictions does, such as "
            f"'q_{log.action_labels[0]}'."
        )
    if propensity is not None and (
        propensity.min() < 0 or np.abs(propensity.sum(axis=0) - 1).max() > ROUNDING * (log.n_actions - 1)
    ):
        raise InputError(f"{title} need propensities that are not negative, and sum to 1 in each row.")
    next_value = state_ratio = start_value = None
    if (found := _numbers(title, table, ["state_ratio"])) is not None:
        state_ratio = found[0]
    if q is not None:
        next_value = np.zeros(len(log))
        if not log.terminal.all():
            if (found := _numbers(title, table[~log.terminal], ["next_value"])) is None:
                raise InputError(f"{title} need a column 'next_value' beside Q: Σ π·Q at the next state.")
            next_value[~log.terminal] = found[0]
        if episodes is not None:
            starts = _in_order(title, episodes, episode_keys)
            if (found := _numbers(title, starts, ["start_value"])) is None:
                raise InputError(f"{title} need a column 'start_value' in their table by episode.")
            start_value = found[0]
    return SuppliedPredictions(propensity, q, next_value, state_ratio, start_value)


def _in_order(title: str, table: object, keys: pd.DataFrame) -> pd.DataFrame:
    """The table's row for each row of ``keys``. A key that is always 0 may be left out."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"{title} must be a pandas DataFrame, as result.predictions gives.")
    names = [name for name in keys if name == "subject" or name in table or keys[name].any()]
    if absent := [name for name in names if name not in table]:
        raise InputError(f"{title} need the column {absent[0]!r}, to be matched to the log.")
    index = pd.MultiIndex.from_frame(table[names])
    if not index.is_unique:
        raise InputError(f"{title} repeat a combination of {names}. Give each once.")
    at = index.get_indexer(pd.MultiIndex.from_frame(keys[names]))
    if (at < 0).any():
        raise InputError(
            f"{title} lack {(at < 0).sum():,} of the log's {len(at):,} rows. Match {names} to those of "
            "result.predictions; steps and episodes count from 0."
        )
    return table.iloc[at]


def _numbers(title: str, table: pd.DataFrame, names: list[str]) -> Floats | None:
    """(columns, rows), or None if the table has none of them."""
    if (absent := [name for name in names if name not in table]) == names:
        return None
    if absent:
        raise InputError(f"{title} need a column for every action, and lack {absent[0]!r}.")
    values = table[names].apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float).T
    if not np.isfinite(values).all():
        raise InputError(f"{title} need a finite number in every row of {names}.")
    return np.ascontiguousarray(values)
