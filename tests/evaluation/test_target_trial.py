"""Time zero, subgroups, weights and clusters, against known values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import f_oneway

import unseen
from unseen import InputError, Transitions
from unseen.evaluation.analyses.subgroups import interaction_p_value
from unseen.evaluation.inference import Estimate
from unseen.evaluation.results import Evaluation
from unseen.evaluation.settings import RehearsalSettings
from unseen.evaluation.strength import e_values
from unseen.storage import load, save
from unseen.worlds.dispensing import HORIZON, Dispensing, case_cohort
from unseen.worlds.transplant import simulate_waiting_list

ARMS = {"always": 1, "never": 0}
QUICK = {"n_folds": 2, "n_repeats": 1, "curve": False}


@pytest.mark.parametrize("time_zero", ["first", "every"])
def test_per_protocol_risks_are_the_simulators(time_zero):
    """Two fifths of the sequential trials outlast the log."""
    world = Dispensing(n_subjects=4_000)
    log = world.log(world.simulate(0), time_zero=time_zero)
    found = unseen.evaluate(log, ARMS, record="exact", horizon=HORIZON, **QUICK).estimates
    truth = world.true_risks("taken", time_zero, 30_000)[list(ARMS)].mean().to_numpy()
    assert (abs(found["value"] - truth) < 3 * found["se"]).all() and (found["se"] < 0.02).all()
    assert set(found["verdict"]) == {"supported"}


@pytest.mark.parametrize("time_zero", ["first", "every"])
def test_the_wait_for_a_useless_transplant_is_no_benefit(time_zero):
    table = simulate_waiting_list(3_000, 0)
    ever = table.groupby("id").agg({"transplant": "max", "stop": "max", "event": "max"})
    naive = ever.eval("event == 1 and stop <= 180").groupby(ever["transplant"]).mean().diff().iloc[1]
    survival = {"period": 30, "follow_up_end": "stop", "status": "event", "previous_action": True}
    trial = {"eligibility": {"waiting": "count(transplant, 1) == 0"}, "time_zero": time_zero}
    log = Transitions.from_frame(table, "id", "start", ["age"], "transplant", **survival, **trial)
    found = unseen.evaluate(log, ARMS, record="exact", horizon=6, **QUICK).contrasts.iloc[0]
    assert naive < -0.5 and abs(found["difference"]) < 3 * found["se"] < 0.1


def test_a_case_cohort_sample_is_nearly_as_precise_as_its_cohort():
    """Most of the variance is the events', and it has them all."""
    world = Dispensing()
    table = world.simulate(0)
    whole, sample = (
        unseen.evaluate(
            world.log(own, weight="weight"), ARMS, record="exact", horizon=3, **QUICK
        ).contrasts.iloc[0]
        for own in (table, case_cohort(table, 0))
    )
    assert whole["se"] < sample["se"] < 1.6 * whole["se"]
    assert abs(sample["difference"] - whole["difference"]) < 2 * sample["se"]


def test_a_late_trial_that_loses_its_outcome_has_still_reached_the_end():
    rng, frame = np.random.default_rng(0), former_users(1_500)
    outcome = 2 * frame.groupby("id")["true"].last() + rng.normal(size=1_500)
    frame["y"] = frame["id"].map(outcome.mask(rng.random(1_500) < 0.4))
    frame["diagnosed"] = frame["t"] >= frame["id"] % 3
    log = Transitions.from_frame(
        frame, "id", "t", ["x"], "true", outcome="y", eligibility={"ill": "diagnosed"}
    )
    found = unseen.evaluate(log, ARMS, record="exact", **QUICK).contrasts.iloc[0]
    assert found["verdict"] == "supported" and abs(found["difference"] - 2) < 3 * found["se"] < 1


def test_actions_that_are_missing_at_random_raise_no_doubt():
    """The next state's previous action is missing with them, and a censored row has no next state at all."""
    world = Dispensing(n_subjects=2_000)
    table = world.simulate(0)
    table["taken"] = table["taken"].mask(np.random.default_rng(0).random(len(table)) < 0.1)
    with pytest.warns(UserWarning, match="Rows left out"):
        log = world.log(table, eligibility={"late": "step >= 1"}, time_zero="every")
    found = unseen.evaluate(log, {"never": 0}, record="exact", horizon=3, **QUICK).diagnostics
    assert found.set_index("id").loc["losses.outcome", "status"] == "supported"


def former_users(n=6_000):
    """Treatment does nothing but raise the reward two steps later. It guides the action then too."""
    rng = np.random.default_rng(0)
    taken = np.zeros((4, n), dtype=int)
    for t in range(4):
        taken[t] = rng.random(n) < (expit(3 * taken[t - 2] - 1.5) if t >= 2 else 0.5)
    reward = 2 * np.vstack([np.zeros((2, n)), taken[:2]]) + rng.normal(size=(4, n))
    frame = pd.DataFrame({"id": np.tile(range(n), 4), "t": np.repeat(range(4), n), "true": taken.ravel()})
    wrong = frame["true"] ^ (rng.random(4 * n) < 0.2)
    return frame.assign(
        r=reward.ravel(), x=rng.normal(size=4 * n), a=wrong, chart=frame["true"].where(frame["id"] % 3 == 0)
    )


@pytest.mark.parametrize("horizon", [1, 2])
@pytest.mark.parametrize(
    ("action", "options"), [("true", {"record": "exact"}), ("a", {"estimators": ["corrected"]})]
)
def test_the_true_past_before_time_zero_is_adjusted_for(horizon, action, options):
    frame, charts = former_users(), {"validated_action": "chart"} if action == "a" else {}

    def contrast(table, **trial):
        log = Transitions.from_frame(table, "id", "t", ["x"], action, "r", **charts, **trial)
        return unseen.evaluate(log, ARMS, horizon=horizon, **options, **QUICK).contrasts.iloc[0]

    found = contrast(frame, eligibility={"late": "step >= 2"})
    assert abs(found["difference"]) < 3 * found["se"] < 0.6
    assert contrast(frame.query("t >= 2"))["difference"] > 1


def test_error_rates_alone_do_not_vouch_for_the_action_before_time_zero():
    world = Dispensing(n_subjects=2_000)
    rates = {"estimators": ["corrected"], "error_rates": [[0.9, 0.1], [0.1, 0.9]], "errors": "random"}
    found = unseen.evaluate(world.log(world.simulate(0), "coin"), ARMS, horizon=2, **rates, **QUICK).estimates
    assert set(zip(found["verdict"], found["check_id"], strict=True)) == {("weak", "record.previous_action")}


def test_sequential_trials_take_no_types_and_no_other_start():
    log = Transitions.from_frame(former_users(100), "id", "t", ["x"], "true", "r", time_zero="every")
    with pytest.raises(InputError, match="would pass for a type"):
        unseen.evaluate(log, ARMS, horizon=2, n_types=2)
    with pytest.raises(InputError, match="Leave out initial_states"):
        unseen.evaluate(log, ARMS, horizon=2, initial_states=pd.DataFrame({"x": [0.0]}))


def test_a_policy_is_learned_and_rehearsed_on_the_eligible():
    log = Transitions.from_frame(
        former_users(200), "id", "t", ["x"], "true", "r", eligibility={"high": "x > 0"}
    )
    learned = unseen.learn_policy(log, n_types=1, horizon=2, record="exact")
    assert len(learned.infer_types(log)) == log.n_subjects
    assert len(unseen.rehearse(log, 0.5, RehearsalSettings(replications=2)).summary)


def test_a_review_is_planned_for_the_eligible():
    world = Dispensing(n_subjects=800)
    log = world.log(world.simulate(0), "dispensed", time_zero="every")
    plan = unseen.plan_review(log, ARMS, 100, horizon=3)
    assert plan.chances.index.equals(log.subject_ids) and plan.chances.sum() == pytest.approx(100, abs=1)


def test_each_policy_is_named_for_the_effect_that_it_gives():
    frame = former_users(400)
    policies = {
        "always": 1,
        "start": "1 if step == 0 else usual",
        "coin": [0.5, 0.5],
        "shift": unseen.Shift(2),
    }

    def effects(table, time="t", **options):
        log = Transitions.from_frame(table, "id", time, ["x"], "true", "r")
        return list(unseen.evaluate(log, record="exact", **options, **QUICK).effects.values())

    assert effects(frame, policies=policies, horizon=3) == ["per-protocol", "intention-to-treat", "", ""]
    assert effects(frame.assign(true=frame["id"] % 2), policies=ARMS, horizon=3) == ["intention-to-treat"] * 2
    assert effects(frame.query("t == 0"), None, policies=ARMS) == ["one decision"] * 2


@pytest.fixture(scope="module")
def survey():
    """The effect is 1 for women and 3 for men. No old person is treated."""
    rng, n = np.random.default_rng(0), 3_000
    frame = pd.DataFrame(
        {"sex": rng.choice(["F", "M"], n), "x": rng.normal(size=n), "old": rng.random(n) < 0.03}
    )
    frame["a"] = (rng.random(n) < expit(frame["x"] / 2)) * ~frame["old"] * 1
    frame["y"] = frame["x"] + frame["a"] * np.where(frame["sex"] == "M", 3, 1) + rng.normal(size=n)
    frame["lab"] = pd.Series(rng.normal(size=n)).mask(rng.random(n) < 0.2)
    return frame.assign(w=rng.lognormal(0, 0.5, n), site=rng.integers(16, size=n))


def one_decision(frame, state=("sex", "x", "old", "lab"), subgroups=(), policies=ARMS, **design):
    log = Transitions.from_frame(frame, None, None, state, "a", "y", **design)
    return unseen.evaluate(log, policies, record="exact", subgroups=subgroups, **QUICK)


@pytest.fixture(scope="module")
def by_subgroup(survey):
    return one_decision(survey, subgroups=["sex", "lab > 0", "old"], weight="w")


def test_a_subgroups_contrast_is_the_mean_of_the_same_scores(survey, by_subgroup):
    always, never = (
        by_subgroup.predictions(name, "drl").eval(f"q_{a} + indicator_{a} * weight_{a} * (reward - q_{a})")
        for name, a in ARMS.items()
    )
    table = by_subgroup.subgroups.set_index(["subgroup", "level"])
    for sex, effect in (("F", 1), ("M", 3)):
        row, own = table.loc["sex", sex], survey["sex"] == sex
        assert row["difference"] == pytest.approx(np.average((always - never)[own], weights=survey["w"][own]))
        assert abs(row["difference"] - effect) < 3 * row["se"] and row["p_interaction"] < 1e-6
    assert list(table) == [*by_subgroup.contrasts, "p_interaction"]
    pd.testing.assert_frame_equal(by_subgroup.contrasts, one_decision(survey, weight="w").contrasts)


def test_a_missing_value_is_a_level_of_its_own_and_levels_are_stored(by_subgroup, tmp_path):
    save(by_subgroup, tmp_path / "result")
    stored = load(Evaluation, tmp_path / "result").subgroups
    assert stored.query("subgroup == 'lab > 0'")["level"].tolist() == [False, True, "(missing)"]


def test_a_subgroup_without_positivity_is_refused_by_itself(by_subgroup):
    old = by_subgroup.subgroups.query("subgroup == 'old'")
    assert old["verdict"].tolist()[1] == "violated" and old["p_interaction"].isna().all()
    assert "violated" not in {*by_subgroup.contrasts["verdict"], old["verdict"].tolist()[0]}


def test_a_subgroup_within_one_cluster_has_no_interval(survey):
    frame = survey.assign(first=survey["site"] == 0)
    found = one_decision(frame, ["x", "first"], ["first"], cluster="site").subgroups
    assert found["se"].isna().tolist() == [False, True] and found["verdict"][1] == "violated"


def test_a_subgroup_with_next_to_no_charts_is_refused_by_itself(survey):
    rng = np.random.default_rng(0)
    is_read = rng.random(len(survey)) < np.where(survey["x"] > 1.5, 0.03, 0.3)
    frame = survey.assign(chart=survey["a"].where(is_read), a=survey["a"] ^ (rng.random(len(survey)) < 0.1))
    log = Transitions.from_frame(frame, None, None, ["x"], "a", "y", validated_action="chart")
    found = unseen.evaluate(log, ARMS, estimators=["corrected"], subgroups=["x > 1.5"], **QUICK).subgroups
    assert found["verdict"][0] != "violated" == found["verdict"][1]
    assert found["check_id"][1] == "record.validated_count"


def test_charts_may_be_drawn_by_the_sampling_strata(survey):
    """The men are oversampled and have most of the charts. The state does not say who they are."""
    rng, is_man = np.random.default_rng(0), survey["sex"] == "M"
    is_read, is_wrong = rng.random((2, len(survey))) < [
        np.where(is_man, 0.4, 0.08),
        np.where(is_man, 0.3, 0.05),
    ]
    frame = survey.assign(chart=survey["a"].where(is_read), a=survey["a"] ^ is_wrong, w=4 - 3 * is_man)
    log = Transitions.from_frame(frame, None, None, ["x"], "a", "y", validated_action="chart", weight="w")
    found = unseen.evaluate(log, ARMS, estimators=["corrected"], **QUICK).contrasts.iloc[0]
    assert abs(found["difference"] - 1.4) < 3 * found["se"] < 0.6


def test_a_single_policy_is_compared_with_usual_care(survey):
    found = one_decision(survey, subgroups=["sex"], policies={"never": 0}).subgroups
    assert found["versus"].tolist() == ["usual care"] * 2


@pytest.mark.parametrize(
    ("subgroup", "message"),
    [("x", "Cut it by a rule"), ("y > 0", "not in the state"), ("x > 99", "the same for")],
)
def test_a_subgroup_that_cannot_be_right_is_refused(survey, subgroup, message):
    with pytest.raises(InputError, match=message):
        one_decision(survey, subgroups=[subgroup])


def test_the_test_of_interaction_is_welchs_in_a_large_sample():
    rng, group = np.random.default_rng(0), np.repeat(range(3), 2_000)
    values = rng.normal(0.04 * group, 1)
    base = Estimate(np.zeros(1), np.zeros((3, 1)), np.zeros((2, 0)), 1_999)
    means = np.bincount(group, values) / 2_000
    by_level = [
        replace(
            base, repeats=means[[i]], sources=np.outer([1, 0, 0], (values - means[i]) * (group == i) / 2_000)
        )
        for i in range(3)
    ]
    assert interaction_p_value(by_level) == pytest.approx(f_oneway(*values.reshape(3, -1)).pvalue, rel=0.1)


def test_a_crude_difference_is_the_surveys_weighted_one(survey):
    found = one_decision(survey, [], weight="w", cluster="site").contrasts.iloc[0]
    arms = [survey["w"] * (survey["a"] == a) for a in (0, 1)]
    means = [np.average(survey["y"], weights=own) for own in arms]
    parts = [own * (survey["y"] - mean) / own.sum() for own, mean in zip(arms, means, strict=True)]
    se = np.bincount(survey["site"], parts[1] - parts[0]).std(ddof=1) * 4
    assert found["difference"] == pytest.approx(means[1] - means[0], rel=0.01)
    assert found["se"] == pytest.approx(se, rel=0.05)


def test_e_values_are_the_published_ones():
    """VanderWeele and Ding's example is a ratio of 3.9 (1.8 to 8.7)."""
    table = pd.DataFrame({"ratio": [3.9, 1 / 3.9, 1.1], "ratio_lower": [1.8, 1 / 8.7, 0.9]})
    table = table.assign(ratio_upper=[8.7, 1 / 1.8, 1.3], policy="", versus="", estimator="", verdict="")
    found = e_values(table)[["e_value", "e_value_interval"]]
    np.testing.assert_allclose(found, [[7.26, 3.0], [7.26, 3.0], [1.43, 1.0]], atol=0.005)
