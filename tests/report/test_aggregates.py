"""Summaries of subjects' rows: right, and silent about small groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unseen.disclosure import EXACT, SHARED
from unseen.report import aggregates


def with_first_state(log, values):
    return replace(log, initial_state=pd.DataFrame({"c": values}))


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ([40, 20], [1, 1]),
        ([40, 20, 1], [1, 0, 0]),
        ([40, 6, 6], [1, 0, 0]),
        ([59, 1], [0, 0]),
        ([60, 0], [1, 0]),
    ],
)
def test_a_small_group_cannot_be_found_by_subtraction(sizes, shown):
    assert aggregates.shown_groups(np.array(sizes)).tolist() == list(map(bool, shown))


def baseline(log, column, rule=SHARED):
    lines = aggregates.baseline(log, column, [np.ones(len(log.initial_state), dtype=bool)], rule)
    return [(level, value) for level, (value,) in lines if level != "(missing)"]


def test_baseline_has_the_sampling_weights(make_log):
    log = replace(make_log(), weight=np.repeat([4.0, 1.0], [20, 40]))
    assert baseline(log, "age") == [("", "54 (47 to 69)")]
    assert baseline(with_first_state(log, [1.0] * 20 + [0.0] * 40), "c") == [("", "20 (67%)")]


def test_baseline_gives_quartiles_and_counts(make_log):
    log = make_log(subjects=61)
    assert (baseline(log, "age")) == [("", "70 (55 to 85)")]
    assert (baseline(with_first_state(log, [1.0] * 20 + [0.0] * 41), "c")) == [("", "20")]
    flag = with_first_state(log, [1.0] * 23 + [0.0] * 38)
    assert (baseline(flag, "c"), baseline(flag, "c", EXACT)) == ([("", "20")], [("", "23 (38%)")])


@pytest.mark.parametrize(
    "values",
    [[7.5] * 3 + [np.nan] * 57, [1.0] * 2 + [0.0] * 58, [0.0] * 2 + [1.0] * 58, [5.0] * 2 + [1.0] * 58],
)
def test_baseline_withholds_what_few_subjects_have(make_log, values):
    assert (baseline(with_first_state(make_log(), values), "c")) == [("", "withheld")]


def test_rare_levels_are_not_named(make_log):
    levels = pd.Categorical(["north"] * 40 + ["south"] * 19 + ["Mrs Smith's ward"])
    lines = baseline(with_first_state(make_log(), levels), "c")
    assert lines == [("north", "withheld"), ("south", "20"), ("other levels", "withheld")]


def test_groups_are_counted_in_subjects_not_episodes(make_log):
    log = replace(make_log(), initial_subject=np.arange(60) // 10)
    assert (baseline(log, "age")) == [("", "withheld")]


def test_only_common_traits_of_large_types_are_describable():
    types = np.repeat([0, 1, 2], [40, 19, 1])
    values = pd.DataFrame({"age": np.arange(60.0), "rare": [1.0] * 2 + [0.0] * 58, "lab": np.nan})
    values.loc[35:, "lab"] = np.arange(25.0)
    assert aggregates.describable(values, np.arange(60), types) == {(0, "age")}


def test_types_are_matched_to_subjects_by_id(make_log):
    log = make_log(subjects=3)
    table = pd.DataFrame({"subject": log.subject_ids[::-1], "type": [2, 0, 1]})
    assert aggregates.types_of(log, table).tolist() == [1, 0, 2]
