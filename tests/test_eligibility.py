"""Who enters a trial, and when; and each subject's weight and cluster."""

import numpy as np
import pandas as pd
import pytest

from unseen import InputError, Transitions, evaluate
from unseen.evaluation.followed import follow, steps_read
from unseen.policy import parse_policy
from unseen.storage import read_transitions, write_transitions
from unseen.trials import ELAPSED, Trials

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")


def visits(seed=0, n=40, steps=9):
    """With gaps, missing actions and missing values, in no order."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.repeat(range(n), steps), "t": np.tile(range(steps), n)})
    size = len(frame)
    frame = frame.assign(x=rng.normal(size=size), a=1.0 * (rng.random(size) < 0.3), r=rng.normal(size=size))
    frame["ward"] = rng.choice(["north", "south"], size)
    frame["a"], frame["x"] = (frame[name].mask(rng.random(size) < 0.05) for name in ("a", "x"))
    return frame[(rng.random(size) > 0.05) | (frame["t"] == 0)].sample(frac=1, random_state=seed)


def build(frame, rule, time_zero="every", **options):
    return Transitions.from_frame(
        frame, "id", "t", ["x"], "a", "r", eligibility={"rule": rule}, time_zero=time_zero, **options
    )


def entries(log):
    trials = Trials.of(log)
    return set(zip(log.subject_ids[log.initial_subject[trials.episode]], trials.entry, strict=True))


RULES = {
    "count(a, 3) == 0": lambda at, t: all(at("a", t - k) == 0 for k in (1, 2, 3)),
    "count(a) == 0 and x > 0": lambda at, t: all(at("a", k) == 0 for k in range(t)) and at("x", t) > 0,
    "steps_treated == 1": lambda at, t: sum(at("a", k) for k in range(t)) == 1,
    "before(x, 2) < x and step >= 3": lambda at, t: at("x", t - 2) < at("x", t) and t >= 3,
    "before(ward) == 'north' and before(r) > 0": lambda at, t: (
        at("ward", t - 1) == "north" and at("r", t - 1) > 0
    ),
    "previous_action == 1": lambda at, t: at("a", t - 1) == 1,
    "count(x > 0, 2) == 2": lambda at, t: at("x", t - 1) > 0 and at("x", t - 2) > 0,
}


@pytest.mark.parametrize("rule", RULES)
def test_entries_are_those_of_a_plain_loop(rule):
    frame, expected = visits(), set()
    for subject, rows in frame.set_index("t").groupby("id"):

        def at(name, t, rows=rows):
            return rows[name].get(t, np.nan)

        expected |= {(subject, t) for t in rows.index if RULES[rule](at, t)}
    assert entries(build(frame, rule)) == expected and len(expected) > 20
    first = {min(own for own in expected if own[0] == subject) for subject, _ in expected}
    assert entries(build(frame, rule, "first")) == first


@pytest.mark.parametrize("seed", range(3))
def test_nothing_from_time_zero_on_decides_who_enters(seed):
    frame, other, rule = visits(seed), visits(seed + 10), "count(a, 2) == 0 and x > -1 and before(r) < 1"
    changed = pd.concat([frame.query("t <= 4"), other.query("t > 4 and id % 2 == 0")])
    changed.loc[changed["t"] == 4, ["a", "r"]] = 1.0, 9.0
    before, after = (
        {own for own in entries(build(table, rule)) if own[1] <= 4} for table in (frame, changed)
    )
    assert before == after and any(t == 4 for _, t in before)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("a == 0", r"own 'a' comes after time zero.*before\(a\)"),
        ("r > 0", "own 'r' comes after time zero"),
        ("before(end) == 0", "'end' says how follow-up went"),
        ("count(chart, 2) == 0", "later review"),
        ("x", "is not true or false"),
        ("x > 99", "Nobody is eligible"),
        ("before(ward) == 'nort'", "never holds 'nort'"),
        ("count(a, 0) == 0", "whole number of steps"),
        ("before(x, -1) > 0", "whole number of steps"),
        ("y > 0", "no column 'y'"),
    ],
)
def test_a_rule_that_cannot_be_right_is_refused(rule, message):
    frame = visits().assign(end=0, chart=lambda own: own["a"])
    with pytest.raises(InputError, match=message):
        build(frame, rule, terminal="end", validated_action="chart")


def test_a_policy_has_no_look_back():
    with pytest.raises(InputError, match="Only an eligibility rule"):
        parse_policy("p", "count(a, 2) == 0").expression((0, 1))


def test_each_trial_holds_its_subjects_rows_from_time_zero():
    frame = visits().fillna({"a": 0})
    log = build(frame, "x > 0 and step <= 5")
    followed, rows = follow(log, 3), frame.set_index(["id", "t"])
    times = followed.entry[followed.episode] + followed.step
    own = rows.loc[list(zip(followed.subject_ids[followed.subject], times, strict=True))]
    np.testing.assert_array_equal(followed.state[["x", ELAPSED]], np.c_[own["x"], times])
    np.testing.assert_array_equal(followed.reward, own["r"])
    assert len(followed) == sum((id_, t + k) in rows.index for id_, t in entries(log) for k in range(3))
    whole = followed.since_first_row
    np.testing.assert_array_equal(whole.action[followed.after_time_zero], followed.action)
    distinct = followed.without_repeats()
    assert not pd.DataFrame([distinct.subject, distinct.state[ELAPSED]]).T.duplicated().any()
    read = steps_read(log, 3)
    assert set(zip(read.subject, read.step, strict=True)) == set(zip(whole.subject, whole.step, strict=True))


def test_the_flow_counts_each_rule_in_turn_and_is_stored(tmp_path):
    frame = visits()
    rules = {"early": "id < 30", "late": "id >= 10"}
    log = Transitions.from_frame(frame, "id", "t", ["x"], "a", "r", eligibility=rules)
    write_transitions(log, tmp_path / "log")
    stored = read_transitions(tmp_path / "log")
    assert stored.enrolment.flow["subjects"].tolist() == [40, 30, 20] and stored.enrolment.rules == rules
    assert entries(stored) == {(subject, 0) for subject in range(10, 30)}


def test_weights_and_clusters_are_read_by_subject():
    frame = visits().assign(site=lambda own: own["id"] % 2, unit=lambda own: own["id"] % 3)
    frame["w"] = (1.0 + frame["id"]).where(frame["t"] == 0)
    log = build(frame, "id >= 10", weight="w", cluster=["site", "unit"])
    assert log.weight.tolist() == list(range(11, 41))
    assert pd.factorize(log.cluster)[0].tolist() == [*range(6)] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "t"}, "another of their rows differs"),
        ({"cluster": "ward"}, "another of their rows differs"),
        ({"weight": "x"}, "not negative"),
        ({"cluster": "one"}, "one cluster gives no interval"),
        ({"cluster": "some"}, "every subject needs one"),
        ({"time_zero": "all"}, "'first' or 'every'"),
        ({"eligibility": "x > 0"}, "rules by name"),
    ],
)
def test_a_design_that_cannot_be_right_is_refused(options, message):
    frame = visits().assign(one=1, some=lambda own: own["id"].where(own["id"] > 0))
    with pytest.raises(InputError, match=message):
        Transitions.from_frame(frame, "id", "t", ["x"], "a", "r", **options)


def test_a_column_that_is_state_and_reward_is_read_at_the_start_of_a_period():
    frame = pd.DataFrame({"id": np.repeat([0, 1, 2], 4), "t": np.tile([0, 1, 2, 3], 3), "a": [0, 1] * 6})
    frame["x"] = [150, 100, 100, 100, 130, 190, 130, 130, 145, 145, 145, 145]
    log = Transitions.from_frame(
        frame, "id", "t", ["x"], "a", "x", period=2, eligibility={"high": "x >= 140"}
    )
    assert list(log.subject_ids) == [0, 2]


def test_steps_treated_needs_to_know_which_action_is_no_treatment():
    frame = visits().assign(a=lambda own: own["a"].map({0: "waiting", 1: "statin"}))
    with pytest.raises(InputError, match="with no treatment first"):
        build(frame, "steps_treated == 0")
    with pytest.raises(InputError, match="with no treatment first"):
        policies = {"once": "'statin' if steps_treated < 1 else 'waiting'"}
        evaluate(build(frame, "x > 0"), policies, record="exact", horizon=2)
    named = build(frame, "steps_treated == 0", actions=["waiting", "statin"])
    assert entries(named) == entries(build(visits(), "steps_treated == 0"))


def test_only_the_eligible_need_a_weight_or_a_cluster_and_only_they_count():
    frame = visits().assign(w=lambda own: own["id"].where(own["id"] >= 30), site=lambda own: own["id"] // 30)
    assert build(frame, "id >= 30", weight="w").weight.tolist() == list(range(30, 40))
    with pytest.raises(InputError, match="one cluster gives no interval"):
        build(frame, "id >= 30", cluster="site")
    with pytest.raises(InputError, match="Fewer than two eligible"):
        build(frame.fillna({"w": 0}), "id < 30", weight="w")


def test_a_run_in_needs_no_propensity():
    frame = visits().assign(chance=lambda own: np.where(own["t"] == 2, 0.5, np.nan))
    log = build(frame, "step == 2", "first", previous_action=True, propensity="chance")
    assert (np.isfinite(log.propensity[:, 1]) == log.is_time_zero).all()
