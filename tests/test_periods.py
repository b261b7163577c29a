"""Uneven visits on a regular grid: only the past is carried, and ends and losses fall where they should."""

import math

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions
from unseen.benchmarks.real_studies import CENSORING, censored_risks
from unseen.transitions.endings import AFTER_THE_END
from unseen.transitions.periods import CHANGES, COUNTED, IN_A_STUB, PARTLY_SEEN, PASSED_OVER

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out", "ignore:A period without")
ROLES = {"subject": "id", "time": "day", "state": ["lab"], "action": "drug", "period": 10}
ROLES |= {"follow_up_end": "end", "status": "status", "event": 2, "time_origin": "entry"}
NO_STATUS = {"status": None, "event": None}


def build(frame, **roles):
    return Transitions.from_frame(frame, **ROLES | roles)


def periods(log):
    """Every period, whether or not it is a transition."""
    parts = [
        rows.state.join(rows.proxies).assign(
            id=log.subject_ids[rows.subject],
            step=rows.step,
            action=rows.action,
            reward=rows.reward,
            terminal=rows.terminal,
            checked=rows.validated_action,
        )
        for rows in (log, log.incomplete)
    ]
    return pd.concat(parts).sort_values(["id", "step"], ignore_index=True)


def cohort(n=60):
    """Whole days, so that visits and ends often fall on a boundary. Each starts on a day of its own."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(n):
        entry, length, status = rng.integers(100), 5 * rng.integers(1, 13) + rng.choice([0, 2]), subject % 3
        for day in sorted({0, *rng.integers(length + 1, size=5)}):
            lab = np.nan if rng.random() < 0.2 else rng.normal()
            rows.append((subject, entry + day, lab, rng.integers(2), entry + length, status))
    rows.append((n, 0, 0.0, 0, 95, 0))
    return pd.DataFrame(rows, columns=["id", "day", "lab", "drug", "end", "status"])


def two(**changes):
    columns = {"id": [1, 1, 1, 2, 2], "day": [0, 4, 12, 0, 10], "lab": [1.0, 2, 3, 4, 5]}
    columns |= {"drug": [0, 1, 1, 1, 0], "end": [35, 35, 35, 50, 50], "status": [2, 2, 2, 0, 0]}
    return pd.DataFrame(columns | changes)


def test_against_a_plain_loop():
    frame = cohort()
    log = build(frame.sample(frac=1, random_state=0), competing=1)
    found, used = periods(log), 0
    for subject, visits in frame.groupby("id"):
        own, day = found[found["id"] == subject], visits["day"] - visits["day"].iloc[0]
        length, status = visits["end"].iloc[0] - visits["day"].iloc[0], visits["status"].iloc[0]
        n_periods = math.ceil(length / 10) if status else length // 10 + 1
        assert own["step"].tolist() == list(range(n_periods))
        for step, row in enumerate(own.itertuples()):
            past, is_last = visits[day <= 10 * step], step == n_periods - 1
            np.testing.assert_equal(row.lab, past["lab"].ffill().iloc[-1])
            assert row.action == (past["drug"].iloc[-1] if length > 10 * step else -1)
            assert row.terminal == (is_last and status > 0)
            if status or not is_last:
                assert row.reward == (is_last and status == 2)
            else:
                assert np.isnan(row.reward) or (row.reward == 0 and length % 10)
        used += len({(day <= 10 * step).sum() for step in range(n_periods)})
    assert log.left_out[PASSED_OVER] == len(frame) - used > 0


@pytest.mark.parametrize("step", [0, 1, 3])
def test_nothing_after_a_periods_start_reaches_its_state_or_action(step):
    frame = cohort()
    later = frame["day"] - frame.groupby("id")["day"].transform("min") > 10 * step
    changed = frame.assign(
        lab=frame["lab"].mask(later, 99), drug=frame["drug"].mask(later, 1 - frame["drug"])
    )
    before, after = (periods(build(table, previous_action=True, censored=1)) for table in (frame, changed))
    seen, early = ["lab", "previous_action", "action"], before["step"] <= step
    pd.testing.assert_frame_equal(before.loc[early, seen], after.loc[early, seen])
    assert not before["lab"].equals(after["lab"])


@pytest.mark.parametrize("pattern", CENSORING)
def test_heavy_censoring_leaves_the_risk_unbiased_where_simpler_rules_do_not(pattern):
    risks = censored_risks(pattern, 100_000)
    assert risks["censored"] > 0.5 and abs(risks["ours"] - risks["truth"]) < 0.012
    assert risks["none counted"] > risks["truth"] + 0.04 and risks["all counted"] < risks["truth"] - 0.03


def test_the_censored_count_for_the_share_that_was_seen_in_each_arm():
    frame = pd.DataFrame({"id": range(21), "lab": 0.0, "drug": [0, 1] * 10 + [0], "status": [0] * 20 + [2]})
    log = build(frame.assign(end=[13, 18] * 10 + [30]), time=None, previous_action=True)
    assert periods(log).query("step == 1 and id < 20").groupby("action")["reward"].count().tolist() == [3, 8]
    assert (log.tally[PARTLY_SEEN], log.tally[COUNTED], log.horizon) == (20, 11, 3)


def test_a_last_period_that_nobody_was_followed_far_into_is_left_out_with_its_events():
    log = build(two(end=[21, 21, 21, 22, 22]))
    assert not log.terminal.any() and periods(log).query("step == 2")["reward"].isna().all()
    assert log.tally[IN_A_STUB] == 1 and any("left out, with its ends" in note for note in log.notes)


@pytest.mark.parametrize(
    ("end", "period", "step"), [(30, 10, 2), (30.01, 10, 3), (12.3, 4.1, 2), (12, 50, 0)]
)
def test_an_event_is_in_the_period_that_it_falls_in_or_closes(end, period, step):
    log = build(two(end=[end] * 3 + [100] * 2), period=period)
    assert log.step[log.terminal].tolist() == [step] and log.reward[log.terminal] == 1


def dated(days):
    return pd.Timestamp("2020-02-20") + pd.to_timedelta(days, unit="D")


@pytest.mark.parametrize(
    ("changes", "roles"),
    [
        ({"died": [0, 0, 1, 0, 0]}, NO_STATUS | {"reward": "died", "terminal": "died"}),
        ({"died": [1, 1, 1, 0, 0]}, NO_STATUS | {"reward": "died", "terminal": "died"}),
        (
            {"r": [0, 0, 1, 0, None], "x": [True] * 3 + [False] * 2},
            NO_STATUS | {"reward": "r", "terminal": "x"},
        ),
        ({"status": [None, None, 1, 0, None]}, {"event": None}),
        ({"status": ["dead"] * 3 + ["alive"] * 2}, {"event": ["dead"]}),
        ({"end": [None, None, 35, 50, None]}, {}),
        ({"end": [4, 12, 35, 10, 50], "status": [0, 0, 2, 0, 0]}, {}),
        ({"day": dated([0, 4, 12, 7, 17])}, {}),
        ({"day": dated([0, 4, 12, 7, 17]), "end": dated([35] * 3 + [57] * 2).strftime("%Y-%m-%d")}, {}),
        ({"day": dated([0, 4, 12, 7, 17]), "end": pd.to_timedelta([35] * 3 + [50] * 2, unit="D")}, {}),
    ],
)
def test_the_ways_to_say_how_and_when_follow_up_ended_agree(changes, roles):
    found = periods(build(two(**changes), **roles))
    pd.testing.assert_frame_equal(found, periods(build(two())))
    assert found["lab"].tolist() == [1, 2, 3, 3, 4, 5, 5, 5, 5, 5] and found["reward"][3] == 1


def test_a_visits_evidence_counts_once_and_a_score_is_averaged_over_time():
    frame = two(level=[7.0, 8, 9, 1, 1], checked=[0, 1, 1, 1, 0], score=[2.0, 4, 9, 1, 5], p=0.5)
    roles = {"proxies": ["level"], "validated_action": "checked", "propensity": "p", "previous_action": True}
    log = build(frame, reward="score", **roles)
    found = periods(log).query("id == 1")
    np.testing.assert_equal(found["level"].to_numpy(), [7, 8, 9, np.nan])
    np.testing.assert_allclose(found["reward"], [0.4 * 2 + 0.6 * 4, 0.2 * 4 + 0.8 * 9, 9, 9])
    assert found["checked"].tolist() == [0, 1, 1, 1] and found["terminal"].tolist() == [0, 0, 0, 1]
    assert np.isnan(log.propensity[:4, 1]).tolist() == [False, False, False, True]
    assert log.tally[CHANGES] == 1 and any("change of action within a period" in note for note in log.notes)


def test_a_regular_table_is_unchanged_by_its_own_period():
    frame = two(day=[0, 10, 20, 0, 10], score=[2.0, 4, 9, 1, 5])
    roles = NO_STATUS | {"follow_up_end": None, "reward": "score"}
    pd.testing.assert_frame_equal(periods(build(frame, **roles)), periods(build(frame, **roles, period=None)))


def test_a_carried_action_asks_for_the_previous_one():
    with pytest.warns(UserWarning, match="Set previous_action"):
        build(two())


def test_a_visit_after_the_end_is_counted_and_enters_nothing():
    with pytest.warns(UserWarning, match=r"1 row.* after the end"):
        log = build(two(end=[11, 11, 11, 50, 50]))
    assert log.left_out[AFTER_THE_END] == 1 and 3 not in periods(log)["lab"].tolist()


@pytest.mark.parametrize(
    ("changes", "roles", "message"),
    [
        ({"end": [0.1] * 3 + [0.14] * 2}, {}, "most repeat visits come after.*same units"),
        ({"end": [-1] * 3 + [50] * 2}, {}, "subject '1'.*before the first visit"),
        ({"end": [35, 31, 23, 50, 40]}, {}, "different end of follow-up"),
        ({"end": [35] * 3 + [None] * 2}, {}, "subject '2'.*needs the end"),
        ({"end": dated([35] * 5)}, {}, "holds dates or durations, and the time does not"),
        ({"day": [20200101, 20200105, 20200201, 20200101, 20200301]}, {}, "date written as a number"),
        ({"status": [2, 2, 0, 0, 0]}, {}, "a later row says otherwise"),
        ({"status": [2] * 3 + [None] * 2}, {}, "not known how"),
        ({}, {"event": None}, "holds 0, 2. Say which"),
        ({"status": ["dead"] * 3 + ["dead.", "dead."]}, {"event": "dead"}, "looks like 'dead' mistyped"),
        ({}, {"event": 3}, "never holds 3"),
        ({}, {"competing": 2}, "both the event and a competing"),
        ({"died": [0, 0, 1, 0, 0]}, NO_STATUS | {"reward": "died"}, "Name the same column as terminal"),
        ({}, {"state": ["lab", "end"]}, "end of follow-up, so it cannot be in the state"),
        ({}, {"state": ["lab", "status"]}, "status, so it cannot be in the state"),
        ({}, {"period": None}, "Give their length as `period`"),
        ({}, {"period": 0}, "positive number"),
        ({}, {"period": 1e-4}, "Give a longer period"),
        ({}, {"follow_up_end": None}, "Name its column as follow_up_end"),
        ({}, {"max_gap": 20}, "has no such spells"),
        ({}, {"propensity": 0.5}, "Set previous_action"),
    ],
)
def test_refusals_name_the_cause(changes, roles, message):
    with pytest.raises(InputError, match=message):
        build(two(**changes), **roles)
