"""Folds in which no user, in either role, is on both sides."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from unseen.arrays import Flags
from unseen.errors import InputError

MIN_HELD_OUT = 5
"""Persuadees in a fold. A correlation among fewer means nothing."""


@dataclass(frozen=True, eq=False)
class Split:
    """Flags per dialogue. One that is in neither set is tied to a held-out user, and sits this fold out."""

    training: Flags
    held_out: Flags

    @classmethod
    def everyone(cls, n_dialogues: int) -> "Split":
        return cls(np.ones(n_dialogues, dtype=bool), np.zeros(n_dialogues, dtype=bool))


def split_by_user(dialogues: pd.DataFrame, n_folds: int, seed: int) -> list[Split]:
    """Hold out each dialogue once, together with all others of its persuadee.

    Shared users chain most dialogues into one group, too large for a fold. So the chains are cut, and a
    persuadee is left out of training if any of their dialogues has a participant of the held-out fold.
    """
    persuadee = dialogues["persuadee"].to_numpy()
    people = dialogues[["persuader", "persuadee"]]
    rng = np.random.default_rng(seed)
    users = rng.permutation(np.unique(persuadee))
    linked = DisjointSet(users)
    met = people.assign(owner=persuadee).melt("owner").groupby("value")["owner"].unique()
    for owners in sorted(met, key=len, reverse=True):
        for owner in owners[1:]:
            if linked.subset_size(owners[0]) + linked.subset_size(owner) <= len(users) / n_folds / 2:
                linked.merge(owners[0], owner)
    folds: list[list[str]] = [[] for _ in range(n_folds)]
    for group in sorted(linked.subsets(), key=len, reverse=True):
        min(folds, key=len).extend(group)

    splits = []
    for fold in folds:
        held_out = np.isin(persuadee, fold)
        tied = people.isin(people[held_out].to_numpy().ravel()).any(axis=1).to_numpy()
        training = ~np.isin(persuadee, persuadee[tied])
        if min(len(fold), len(set(persuadee[training]))) < MIN_HELD_OUT:
            raise InputError(
                f"With {len(users)} persuadees and {n_folds} folds, one side of a fold has fewer than "
                f"{MIN_HELD_OUT} who share no user with the other. Lower n_folds, or read more dialogues."
            )
        splits.append(Split(training, held_out))
    return splits
