"""A second record and a known propensity follow their rows, or are refused."""

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions
from unseen.storage import read_transitions, write_transitions

ROLES = {"subject": "id", "time": "t", "state": ["s"], "action": "a", "reward": "r"}
COLUMNS = {
    "id": [7, 7, 7, 9, 9, 9],
    "t": [0, 1, 2, 0, 1, 2],
    "s": [10.0, 11, 12, 20, 21, 22],
    "a": [0, 1, 0, 1, 1, 0],
    "r": [1.0, 2, 3, 4, 5, 6],
    "b": [1, None, 0, 0, 1, None],
    "p": [0.1, 0.2, None, 0.4, 0.5, 0.6],
    "q": [0.9, 0.8, 0.7, 0.6, 0.5, 0.4],
}
THREE = {"a": [0, 1, 2, 2, 1, 0]}
NAMES = {"a": list("xyxyyx")}


def build(changes=None, **roles):
    return Transitions.from_frame(pd.DataFrame(COLUMNS | (changes or {}))[::-1], **ROLES | roles)


def test_both_follow_their_rows_through_sorting_selection_and_storage(tmp_path):
    write_transitions(build(second_record="b", propensity="p"), tmp_path / "log")
    log = read_transitions(tmp_path / "log")
    assert log.second_record.tolist() == [1, -1, 0, 1] and log.incomplete.second_record.tolist() == [0, -1]
    np.testing.assert_allclose(log.propensity, [[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.5, 0.5]])
    np.testing.assert_allclose(log.incomplete.propensity, [[np.nan, np.nan], [0.4, 0.6]])
    last = log.select_subjects(np.array([False, True]))
    assert last.second_record.tolist() == [0, 1] and last.propensity[:, 1].tolist() == [0.4, 0.5]


@pytest.mark.parametrize(
    ("changes", "propensity", "first_row"),
    [
        ({}, 0.75, [0.25, 0.75]),
        ({}, np.array([0.25, 0.75]), [0.25, 0.75]),
        ({}, ["q", "p"], [0.9, 0.1]),
        (THREE, ["p", 0, "q"], [0.1, 0, 0.9]),
        (THREE, [0.333] * 3, [1 / 3] * 3),
        (NAMES, 0.5, [0.5, 0.5]),
    ],
)
def test_every_form_of_propensity_gives_a_chance_for_each_action(changes, propensity, first_row):
    log = build(changes, propensity=propensity)
    assert log.propensity.shape == (4, len(first_row))
    np.testing.assert_allclose(log.propensity[0], first_row)


def test_the_propensity_follows_the_listed_order_and_may_be_in_the_state():
    log = build(NAMES, actions=["y", "x"], propensity="q", state=["s", "q"])
    assert log.propensity[0, log.action_labels.index("x")] == 0.9


@pytest.mark.parametrize(
    ("changes", "roles", "message"),
    [
        ({}, {"propensity": 75}, "from 0 to 1"),
        ({}, {"propensity": float("nan")}, "from 0 to 1"),
        ({}, {"propensity": True}, "holds a bool"),
        ({}, {"propensity": pd.Series([0.5] * 6)}, "holds a Series"),
        ({}, {"propensity": "s"}, "'s' holds '10.0' for subject '7' at time 0 .* from 0 to 1"),
        ({}, {"propensity": "pp"}, "no column 'pp'"),
        ({}, {"propensity": [0.5, 0.6]}, "sum to 1.1"),
        ({}, {"propensity": ["p", 0.9]}, "subject '7' at time 1 .* sum to 1.1"),
        ({}, {"propensity": "b"}, "at time 1: every transition needs its propensity"),
        ({}, {"propensity": [0.5]}, "1 of the 2 actions"),
        ({}, {"propensity": []}, "0 of the 2 actions"),
        (THREE, {"propensity": 0.5}, "1 of the 3 actions"),
        (NAMES, {"propensity": 0.75}, "have no order"),
        ({}, {"propensity": "a"}, "is the propensity, so it cannot be the action"),
        ({}, {"propensity": "b", "second_record": "b"}, "cannot be the second record"),
        ({}, {"propensity": 0.5, "action": ["a", "q"]}, "discrete actions"),
        ({}, {"second_record": "b", "action": ["a", "q"]}, "discrete actions"),
        ({}, {"second_record": "a"}, "is the second record, so it cannot be the action"),
        ({}, {"second_record": "b", "state": ["s", "b"]}, "cannot be in the state"),
        ({}, {"second_record": "b", "proxies": ["b"]}, "cannot be a proxy"),
        ({}, {"second_record": "b", "validated_action": "b"}, "cannot be the validated action"),
        ({"b": [None] * 6}, {"second_record": "b"}, "missing on every row"),
        ({"b": [0, 2, 0, 0, 0, 0]}, {"second_record": "b"}, r"'b' holds '2' .* the actions are \[0, 1\]"),
    ],
)
def test_what_cannot_be_meant_is_refused(changes, roles, message):
    with pytest.raises(InputError, match=message):
        build(changes, **roles)
