"""Summaries of subjects' rows: right, and silent about small groups."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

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


def test_baseline_gives_quartiles_and_counts(make_log):
    log = make_log(subjects=61)
    assert list(aggregates.baseline(log, "age")) == [("", "70 (55 to 85)")]
    assert list(aggregates.baseline(with_first_state(log, [1.0] * 20 + [0.0] * 41), "c")) == [
        ("", "20 (33%)")
    ]


@pytest.mark.parametrize(
    "values", [[7.5] * 3 + [np.nan] * 57, [1.0] * 2 + [0.0] * 58, [0.0] * 2 + [1.0] * 58]
)
def test_baseline_withholds_what_few_subjects_have(make_log, values):
    assert list(aggregates.baseline(with_first_state(make_log(), values), "c")) == [("", "withheld")]


def test_rare_levels_are_not_named(make_log):
    levels = pd.Categorical(["north"] * 40 + ["south"] * 19 + ["Mrs Smith's ward"])
    lines = list(aggregates.baseline(with_first_state(make_log(), levels), "c"))
    assert lines == [("north", "40 (67%)"), ("other levels", "20 (33%)")]


def test_groups_are_counted_in_subjects_not_episodes(make_log):
    log = replace(make_log(), initial_subject=np.arange(60) // 10)
    assert list(aggregates.baseline(log, "age")) == [("", "withheld")]


def test_responses_recover_the_planted_effects(make_log):
    found = aggregates.recorded_responses(make_log(), np.arange(60) % 2).query("outcome == 'x'")
    assert found["effect"].tolist() == pytest.approx([2, -2], abs=0.05)


def test_profiles_describe_only_large_types(make_log):
    types = np.repeat([0, 1, 2], [40, 19, 1])
    found = aggregates.profiles(make_log(), types).query("column == 'age'")
    assert found[["type", "mean"]].to_numpy().tolist() == [[0, 59.5]]
    assert set(aggregates.recorded_responses(make_log(), types)["type"]) == {0}
