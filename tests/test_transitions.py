"""Rows become transitions: nothing is bridged, dropped in silence, or misread."""

from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from unseen import InputError, Transitions
from unseen.storage import read_transitions, write_transitions
from unseen.transitions import GAP, NO_ACTION, NO_NEXT_ROW, NO_REWARD, REASONS

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
ROLES = {"subject": "id", "time": "t", "state": ["s"], "action": "a", "reward": "r"}


def visits(**changes):
    columns = {
        "id": [7, 7, 7, 9, 9, 9],
        "t": [0, 1, 2, 0, 1, 2],
        "s": [10.0, 11, 12, 20, 21, 22],
        "a": [0, 1, 0, 1, 1, 0],
        "r": [1.0, 2, 3, 4, 5, 6],
    }
    return pd.DataFrame(columns | changes)


def build(frame, **roles):
    return Transitions.from_frame(frame, **ROLES | roles)


def test_the_next_state_is_the_next_row_of_the_same_subject_in_any_row_order():
    log = build(visits().iloc[[4, 0, 5, 2, 3, 1]])
    assert log.state["s"].tolist() == [10, 11, 20, 21]
    assert log.next_state["s"].tolist() == [11, 12, 21, 22]
    assert log.action.tolist() == [0, 1, 1, 1] and log.reward.tolist() == [1, 2, 4, 5]
    assert log.initial_state["s"].tolist() == [10, 20] and log.step.tolist() == [0, 1, 0, 1]
    assert not log.terminal.any() and log.left_out == {NO_NEXT_ROW: 2}


def test_named_next_states_keep_every_row():
    log = build(visits(n=[1.0, 2, 3, 4, 5, 6]), next_state=["n"])
    assert log.next_state["s"].tolist() == [1, 2, 3, 4, 5, 6] and log.left_out == {}


def test_a_true_end_is_a_transition_and_the_end_of_observation_is_not():
    frame = visits(end=[0, 0, 1, 0, 0, 0], cost=[None, None, 24, None, None, None])
    log = build(frame, terminal="end", terminal_reward="cost")
    assert log.terminal.tolist() == [False, False, True, False, False]
    assert log.terminal_reward.tolist() == [0, 0, 24, 0, 0] and np.isnan(log.next_state["s"][2])


def test_episodes_of_one_subject_are_not_joined():
    log = build(visits(id=[7] * 6, stay=list("aaabbb")), episode="stay")
    assert log.n_subjects == 1 and log.episode.tolist() == [0, 0, 1, 1] and len(log.initial_state) == 2


@pytest.mark.parametrize("ids", [[7, 9], ["007", "7"], [2**62, 2**62 + 1]])
def test_ids_come_back_as_they_went_in(ids):
    assert build(visits(id=np.repeat(ids, 3))).subject_ids.tolist() == ids


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"t": [0, 5, 6, 0, 1, 2]}, GAP),
        ({"a": [None, 1, 0, 1, 0, 0]}, NO_ACTION),
        ({"r": [None, 2, 3, 4, 5, 6]}, NO_REWARD),
    ],
)
def test_a_broken_step_is_counted_and_never_bridged(changes, reason):
    with pytest.warns(UserWarning, match=reason):
        log = build(visits(**changes))
    assert log.state["s"].tolist() == [11, 20, 21] and log.next_state["s"].tolist() == [12, 21, 22]
    assert log.left_out == {NO_NEXT_ROW: 2, reason: 1} and log.unbroken.tolist() == [False, True, True]


def test_a_step_counts_the_incomplete_rows_and_the_gaps_before_it():
    with pytest.warns(UserWarning):
        log = build(visits(t=[0, 5, 6, 0, 1, 2], a=[1, 1, 0, None, 0, 0]))
    assert log.step.tolist() == [5, 1]
    assert log.select_rows(np.array([False, True])).step.tolist() == [1]


def test_incomplete_rows_keep_what_they_hold_and_follow_their_subjects(tmp_path):
    frame = visits(t=[0, 5, 6, 0, 1, 2], a=[1, 1, 0, None, 0, None], end=[0, 0, 1, 0, 0, 1])
    with pytest.warns(UserWarning):
        log = build(frame, terminal="end", terminal_reward=-3.0)
    write_transitions(log, tmp_path / "log")
    for rows in (log.incomplete, read_transitions(tmp_path / "log").incomplete):
        assert [REASONS[i] for i in rows.reason] == [GAP, NO_ACTION, NO_ACTION]
        assert (rows.step.tolist(), rows.action.tolist()) == ([0, 0, 2], [1, -1, -1])
        assert (rows.reward.tolist(), rows.terminal_reward.tolist()) == ([1, 4, 6], [0, 0, -3])
        assert rows.state["s"].tolist() == [10, 20, 22]
        assert rows.next_state["s"].fillna(-1).tolist() == [-1, 21, -1]  # nothing is bridged
    second = log.select_subjects(np.array([False, True])).incomplete
    assert second.state["s"].tolist() == [20, 22] and not second.subject.any() and not second.episode.any()


def test_calendar_months_are_even_steps_and_max_gap_is_in_days():
    months = pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"] * 2)
    assert len(build(visits(t=months))) == 4
    assert build(visits(t=months), max_gap=30).left_out[GAP] == 2


def test_text_is_discrete_with_the_same_levels_before_and_after():
    log = build(visits(s=["low", "low", "high", "low", None, "mid"]))
    assert log.state["s"].dtype == log.next_state["s"].dtype
    assert set(log.state["s"].cat.categories) == {"low", "mid", "high"}


@pytest.mark.parametrize(
    ("words", "labels", "ordered"),
    [
        (("no", "Yes"), ("no", "Yes"), True),
        (("placebo", "drug"), ("placebo", "drug"), True),
        (("b", "a"), ("a", "b"), False),
    ],
)
def test_actions_may_be_words(words, labels, ordered):
    log = build(visits(a=[words[a] for a in visits()["a"]]))
    assert (log.action_labels, log.actions_ordered) == (labels, ordered)
    assert [labels[a] for a in log.action] == [words[a] for a in (0, 1, 1, 1)]


@pytest.mark.parametrize("levels", [["ramipril", "placebo"], ["placebo", "ramipril"]])
def test_only_an_ordered_categorical_orders_the_actions(levels):
    given = ["ramipril", "placebo"] * 3
    assert build(visits(a=pd.Categorical(given, levels))).action_labels == ("placebo", "ramipril")
    doses = [level.replace("placebo", "low") for level in levels]
    assert build(visits(a=pd.Categorical(doses * 3, doses, ordered=True))).action_labels == tuple(doses)
    assert not build(visits(a=pd.Categorical(["b", "a"] * 3, ["b", "a"]))).actions_ordered


def test_decimal_actions_are_in_the_order_of_numbers():
    log = build(visits(a=[Decimal("10"), Decimal("2.1")] * 3))
    assert (log.action_labels, log.actions_ordered) == ((Decimal("2.1"), 10), True)
    assert log.action.tolist() == [1, 0, 0, 1]


def named_actions(counts):
    actions = np.repeat(list(counts), list(counts.values()))
    return pd.DataFrame({"id": 0, "t": range(len(actions)), "s": 1.0, "a": actions, "r": 1.0})


@pytest.mark.parametrize(
    "counts",
    [
        {"none": 50, "losartan": 50, "losartn": 4},
        {"none": 50, "losartan": 50, "lozartn": 1},
        {"none": 50, "losartan": 50, "Losartan": 40},
        {"none": 50, "low dose": 50, "low-dose": 40},
        {"no": 50, "yes": 50, "yse": 1},
    ],
)
def test_a_mistyped_action_is_refused_unless_it_is_listed(counts):
    _, meant, typed = counts
    with pytest.raises(InputError, match=f"'{typed}' for subject '0' at time 100.*like '{meant}' mistyped"):
        build(named_actions(counts))
    assert build(named_actions(counts), actions=list(counts)).n_actions == 3


@pytest.mark.parametrize(
    "counts",
    [
        {"drug A": 90, "drug B": 90, "drug C": 1},
        {"none": 90, "10 mg": 90, "20 mg": 1, "1.0 mg": 1},
        {"treated": 90, "untreated": 2, "referred": 90},
        {"none": 90, "prednisone": 90, "prednisolone": 5},
        {"none": 90, "CPAP": 90, "BPAP": 20},
        {"CHOP": 90, "RCHOP": 2},
        {"<5 mg": 90, ">5 mg": 2, "none": 90},
        {"A+": 90, "A-": 2, "A": 90},
    ],
)
def test_actions_with_similar_names_stay_apart(counts):
    assert set(build(named_actions(counts)).action_labels) == set(counts)


DAYS = ["2024-03-30", "2024-03-31", "2024-04-01"] * 2
ACROSS_SUMMER_TIME = ["2024-03-30T12:00+01:00", "2024-03-31T13:00+02:00", "2024-04-01T11:00Z"] * 2


def as_polars(frame):
    polars = pytest.importorskip("polars")
    return polars.from_pandas(frame).with_columns(polars.col("a").cast(polars.Categorical))


def as_arrow(frame):
    table = pa.Table.from_pandas(frame)
    return table.set_column(3, "a", table["a"].dictionary_encode())


@pytest.mark.parametrize(
    "convert",
    [
        as_polars,
        as_arrow,
        lambda frame: as_polars(frame.assign(t=pd.to_datetime(DAYS).date)),
        lambda frame: as_arrow(frame.assign(t=pd.to_datetime(DAYS).date)).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.set_index("id"),
        lambda frame: frame.set_index(["id", "t"]),
        lambda frame: frame.set_index("id", drop=False),
        lambda frame: frame.assign(t=pd.to_datetime(DAYS)).set_index("t"),
        lambda frame: frame.assign(t=DAYS),
        lambda frame: frame.assign(t=["20240130", "20240131", "20240201"] * 2),
        lambda frame: frame.astype({"t": str}),
        lambda frame: frame.assign(t=pd.Categorical(DAYS)),
        lambda frame: frame.assign(t=pd.PeriodIndex(DAYS, freq="D")),
        lambda frame: frame.assign(t=ACROSS_SUMMER_TIME),
        lambda frame: frame.assign(t=[datetime.fromisoformat(text) for text in ACROSS_SUMMER_TIME]),
    ],
)
def test_any_kind_of_frame_gives_the_same_log(convert):
    """With `max_gap` at one day, a time zone that was ignored would leave a gap."""
    log = build(convert(visits(a=["drug", "placebo", "drug"] * 2)), max_gap=1)
    assert log.subject_ids.tolist() == [7, 9] and log.action_labels == ("placebo", "drug")
    assert log.action.tolist() == [1, 0, 1, 0] and log.reward.tolist() == [1, 2, 4, 5]
    assert log.next_state["s"].tolist() == [11, 12, 21, 22]


def test_what_is_no_plain_table_is_refused():
    with pytest.raises(InputError, match=r"2 levels of names \(a MultiIndex\)"):
        build(pd.concat({"all": visits()}, axis=1))
    with pytest.raises(InputError, match=r"is a str\. Give a pandas or polars DataFrame"):
        build("visits.csv")


def test_proxies_and_validated_actions_may_be_missing():
    frame = visits(z=[1, None, 3, 4, 5, 6], v=[1, None, None, None, 0, None])
    log = build(frame, proxies=["z"], validated_action="v")
    assert log.validated_action.tolist() == [1, -1, -1, 0] and log.proxies["z"].isna().sum() == 1


def test_selecting_subjects_equals_building_from_their_rows():
    part, alone = build(visits()).select_subjects(np.array([False, True])), build(visits().query("id == 9"))
    for name in ("subject_ids", "subject", "episode", "state", "action", "initial_state", "initial_subject"):
        np.testing.assert_array_equal(getattr(part, name), getattr(alone, name))


@pytest.mark.parametrize(
    ("changes", "roles", "message"),
    [
        ({}, {"reward": "rr"}, "no column 'rr'.*'r'"),
        ({"t": [0, 1, 1, 0, 1, 2]}, {}, "subject '7' at time 1.*repeated"),
        ({"id": [7, None, 7, 9, 9, 9]}, {}, "'id'.*may not be missing"),
        ({"r": [1, "high", 3, 4, 5, 6]}, {}, "'r' holds 'high' for subject '7'"),
        ({"s": [1, 2, 3, np.inf, 5, 6]}, {}, "subject '9'.*infinite"),
        ({"end": [0, 1, 0, 0, 0, 0]}, {"terminal": "end"}, "a later row says otherwise"),
        ({}, {"state": ["s", "a"]}, "is the action"),
        ({}, {"proxies": ["s"]}, "must be in neither"),
        ({}, {"actions": [0, 2]}, "the actions are"),
        ({"id": range(6)}, {}, "No row makes a transition"),
        ({"t": ["01/02/2024", *DAYS[1:]]}, {}, "'01/02/2024'.*a date like 2024-01-31"),
        ({"t": ["now", *DAYS[1:]]}, {}, "'now'.*a date like 2024-01-31"),
        ({"t": [*DAYS[:5], "2024-04-01 10:00+02:00"]}, {}, "subject '9'.*some times have a time zone"),
        ({}, {"max_gap": -1}, "max_gap"),
    ],
)
def test_what_is_wrong_is_named(changes, roles, message):
    with pytest.raises(InputError, match=message):
        build(visits(**changes), **roles)


@pytest.mark.parametrize("seed", range(20))
def test_random_tables_match_a_row_by_row_reading(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame([(i, t) for i in range(8) for t in range(10)], columns=["id", "t"])
    frame = frame.assign(s=rng.normal(size=80), a=rng.choice([0, 1, np.nan], 80, p=[0.45, 0.45, 0.1]))
    frame = frame.assign(r=np.where(rng.random(80) < 0.1, np.nan, 1.0)).sample(frac=0.85, random_state=seed)
    rows = {(row.id, row.t): row for row in frame.itertuples()}
    expected = [
        (i, row.s, row.a, rows[i, t + 1].s)
        for (i, t), row in sorted(rows.items())
        if (i, t + 1) in rows and not np.isnan(row.a + row.r)
    ]
    log = build(frame)
    found = zip(log.subject_ids[log.subject], log.state["s"], log.action, log.next_state["s"], strict=True)
    assert list(found) == expected
    assert len(log) + sum(log.left_out.values()) == len(frame)


@pytest.mark.parametrize("values", [[5, 5, 5, None, None, None], [None, None, 5, None, None, None]])
def test_an_outcome_is_one_value_per_episode_and_gives_a_horizon(values):
    log = build(visits(y=values), reward=None, outcome="y")
    np.testing.assert_equal(log.outcome, [5, np.nan])
    assert log.horizon == 3 and log.reward is None and not log.terminal.any()
    np.testing.assert_equal(log.select_subjects(np.array([False, True])).outcome, [np.nan])


def test_one_slip_in_an_outcome_is_pointed_out_and_a_rare_event_per_step_is_refused():
    frame = pd.DataFrame({"id": np.repeat(range(60), 2), "t": [0, 1] * 60, "s": 0.0, "a": [0, 1] * 60})
    with pytest.warns(UserWarning, match="1 episode.* disagree on the outcome.*subject '0'"):
        log = build(frame.assign(y=frame["id"].mask(frame.index == 1, 99)), reward=None, outcome="y")
    assert log.outcome[0] == 99 and "last value" in log.notes[0] and "'0'" not in log.notes[0]
    with pytest.raises(InputError, match="one value per episode"):
        build(frame.assign(y=frame.index == 1), reward=None, outcome="y")


@pytest.mark.parametrize("roles", [{}, {"subject": None}, {"reward": None, "outcome": "r"}])
def test_one_decision_each_needs_no_dummy_columns(roles):
    log = build(visits(id=range(6)), time=None, **roles)
    assert len(log) == log.n_subjects == 6 and log.horizon == 1 and log.terminal.all() and not log.left_out


@pytest.mark.parametrize(
    ("actions", "now", "then"),
    [
        ([0, 1, 0, 1, 1, 0], [-1, 0, -1, 1], [0, 1, 1, 1]),
        (list("xyxyyx"), ["start", "x", "start", "y"], list("xyyy")),
        (["wait", "start"] * 3, ["(start)", "wait", "(start)", "start"], ["wait", "start", "start", "wait"]),
    ],
)
def test_the_previous_action_has_a_level_of_its_own_at_the_first_step(actions, now, then):
    log = build(visits(a=actions), previous_action=True)
    assert log.state["previous_action"].tolist() == now and log.next_state["previous_action"].tolist() == then
    assert log.record_derived == ("previous_action",)


@pytest.mark.parametrize("changes", [{"a": [None, 1, 0, 1, 1, 0]}, {"t": [0, 5, 6, 0, 1, 2]}])
def test_the_previous_action_is_unknown_after_a_gap_or_a_missing_record(changes):
    assert build(visits(**changes), previous_action=True).state["previous_action"].isna().tolist() == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize("propensity", [0.75, "p"])
def test_with_the_previous_action_only_the_first_step_needs_a_propensity(propensity):
    log = build(visits(p=[0.75, None, None] * 2), previous_action=True, propensity=propensity)
    np.testing.assert_equal(log.propensity[:, 1], [0.75, np.nan] * 2)


def test_an_event_may_be_unknown_in_a_last_step_that_was_not_seen_out():
    log = build(visits(r=[0, 0, 1, 0, 0, None]), terminal="r")
    assert log.terminal.tolist() == [0, 0, 1, 0, 0] and np.isnan(log.incomplete.reward).all()
    with pytest.raises(InputError, match="true or false"):
        build(visits(r=[0, 0, 1, 0, None, 0]), terminal="r")


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"time": None}, "subject '7'.*several rows"),
        ({"subject": None}, "subject may be left out only"),
        ({"time": None, "terminal": "a"}, "each row is one decision"),
        ({"reward": None, "outcome": "r"}, "one value per episode"),
        ({"outcome": "s"}, "outcome, so it cannot be in the state"),
        ({"outcome": "y"}, "missing for every episode"),
        ({"previous_action": "s"}, "should be true or false"),
        ({"previous_action": True, "action": ["a"]}, "one column of discrete actions"),
        ({"previous_action": True, "state": ["previous_action"]}, "already"),
    ],
)
def test_outcomes_and_single_decisions_are_refused_with_the_cause(roles, message):
    with pytest.raises(InputError, match=message):
        build(visits(y=np.nan, previous_action=0), **roles)
