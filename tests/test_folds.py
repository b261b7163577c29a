"""Folds split subjects, evenly and by seed."""

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions
from unseen.folds import assign_folds


def log_of(lengths):
    frame = pd.DataFrame([(i, t) for i, n in enumerate(lengths) for t in range(n)], columns=["id", "t"])
    return Transitions.from_frame(frame.assign(s=0.0, a=frame["t"] % 2, r=1.0), "id", "t", ["s"], "a", "r")


def test_subjects_with_a_transition_are_spread_evenly():
    lengths = np.array([3, 1] * 11)
    for split in assign_folds(log_of(lengths), 5, 4):
        assert sorted(np.bincount(split[lengths > 1])) == [2, 2, 2, 2, 3]


def test_the_seed_decides_and_repeats_differ():
    log = log_of([3] * 30)
    folds = assign_folds(log, 3, 2, seed=1)
    assert (folds == assign_folds(log, 3, 2, seed=1)).all()
    assert (folds != assign_folds(log, 3, 2, seed=2)).any() and (folds[0] != folds[1]).any()


def test_only_a_small_log_is_split_again():
    assert len(assign_folds(log_of([3] * 30), 3)) == 3
    assert len(assign_folds(log_of([101] * 30), 3)) == 1


@pytest.mark.parametrize(
    ("n_folds", "n_repeats", "message"), [(1, 1, "at least 2"), (4, 1, "3 subjects"), (2, 0, "n_repeats")]
)
def test_impossible_splits_are_refused(n_folds, n_repeats, message):
    with pytest.raises(InputError, match=message):
        assign_folds(log_of([3, 3, 3, 1]), n_folds, n_repeats)
