"""Earlier values as state."""

import numpy as np
import pandas as pd
import pytest

import unseen

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")

NAN = np.nan
TABLE = pd.DataFrame(
    {
        "id": [1, 1, 1, 1, 1, 1, 2, 2],
        "t": [0, 1, 2, 5, 6, 7, 0, 1],
        "sbp": [10, 11, 12, 15, 16, 17, 20, 21],
        "ward": list("abababba"),
        "a": [0, 1] * 4,
        "r": 1.0,
    }
)


def build(table=TABLE, time="t", **options):
    return unseen.Transitions.from_frame(table, "id", time, ["sbp", "ward"], "a", "r", **options)


def test_a_lag_reaches_neither_before_the_start_nor_across_a_gap():
    log = build(TABLE.sample(frac=1, random_state=0), lags={"sbp": 2, "ward": 1})
    names = ["sbp", "sbp_lag1", "sbp_lag2"]
    now = [[10, NAN, NAN], [11, 10, NAN], [15, NAN, NAN], [16, 15, NAN], [20, NAN, NAN]]
    then = [[11, 10, NAN], [12, 11, 10], [16, 15, NAN], [17, 16, 15], [21, 20, NAN]]
    np.testing.assert_array_equal(log.state[names], now)
    np.testing.assert_array_equal(log.next_state[names], then)
    assert log.next_state["ward_lag1"].to_list() == log.state["ward"].to_list()
    assert log.initial_state[list(log.lagged)].isna().all(axis=None)


def test_lags_count_periods_and_not_visits():
    log = build(lags={"sbp": 1}, period=2, previous_action=True)
    np.testing.assert_array_equal(log.state["sbp_lag1"][log.subject == 0], [NAN, 10, 12])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lags": {"spb": 1}}, "not in the state.*sbp"),
        ({"lags": {"sbp": 1.5}}, "whole number"),
        ({"lags": {"sbp": -1}}, "whole number"),
        ({"lags": 2}, "by column"),
        ({"lags": {"sbp": 1}, "time": None}, "no earlier values"),
    ],
)
def test_lags_that_mean_nothing_are_refused(options, message):
    with pytest.raises(unseen.InputError, match=message):
        build(**options)
