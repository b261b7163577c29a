"""Cross-fitting folds. They split subjects, never rows."""

import numpy as np

from unseen.arrays import Ints
from unseen.errors import InputError
from unseen.transitions import Transitions

SMALL_LOG = 2_000


def count_repeats(log: Transitions, n_repeats: int | str) -> int:
    """``"auto"`` means three splits below `SMALL_LOG` transitions, where the split matters, and one above."""
    if n_repeats == "auto":
        return 3 if len(log) < SMALL_LOG else 1
    if isinstance(n_repeats, str) or n_repeats < 1:
        raise InputError(f"n_repeats is {n_repeats!r}. Give a whole number from 1, or 'auto'.")
    return n_repeats


def assign_folds(log: Transitions, n_folds: int, n_repeats: int | str = "auto", seed: int = 0) -> Ints:
    """Each subject's fold in each repeat, as a (repeats, subjects) array that follows ``log.subject_ids``."""
    has_steps = np.bincount(log.subject, minlength=log.n_subjects) > 0
    if n_folds < 2:
        raise InputError(f"n_folds is {n_folds}. Cross-fitting needs at least 2.")
    if has_steps.sum() < n_folds:
        raise InputError(
            f"There are {has_steps.sum()} subjects with a transition, fewer than the {n_folds} folds. "
            "Folds split subjects: lower n_folds, or check the subject column."
        )
    rng = np.random.default_rng(seed)
    folds = np.empty((count_repeats(log, n_repeats), log.n_subjects), dtype=np.int64)
    for split in folds:
        for group in (has_steps, ~has_steps):
            split[group] = rng.permutation(int(group.sum())) % n_folds
    return folds
