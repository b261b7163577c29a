"""The rollouts against a plain simulation, and against values known in closed form."""

import subprocess
import sys

import numpy as np
import pytest

from unseen.errors import InputError
from unseen.policy import Shift, parse_policy
from unseen.sources.mimic.settings import CohortSettings, SurrogateSettings
from unseen.worlds.hospital import physiology
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.stays import simulate_stays
from unseen.worlds.hospital.truth import DAYS_TO_DEATH, controlled_value, true_values
from unseen.worlds.hospital.ward import Ward, usual_course

HOSPITAL = HospitalSettings()
FEW = RolloutSettings(n_rollouts=400)


def values(policies, gamma=0.6, hospital=HOSPITAL, rollouts=FEW, **settings):
    parsed = [parse_policy(name, spec) for name, spec in policies.items()]
    table = true_values(hospital, parsed, gamma, rollouts=rollouts, **settings)
    return table.set_index(["policy", "type_name"])


def test_usual_care_equals_the_mean_return_of_plainly_simulated_patients():
    gamma, n = 0.6, 12_000
    course = usual_course(Ward(HOSPITAL, n, np.random.default_rng(5)), 22)
    cost = course.groupby("patient")["sofa"].shift(-1).fillna(0)
    cost += (30 * course["died"] + 2 * course["discharged"]) / (1 - gamma)
    returns = (gamma ** course["step"] * cost).groupby(course["patient"]).sum()
    surrogate = SurrogateSettings(death_cost=30, discharge_cost=2)
    found = values({}, surrogate=surrogate, rollouts=RolloutSettings()).loc["usual care", "all"]
    assert abs(found["value"] - returns.mean()) < 3 * np.hypot(found["se"], returns.sem())


def test_without_a_future_the_current_reward_is_the_first_sofa():
    found = values({"always": 1, "never": 0}, 0.0, surrogate=SurrogateSettings(reward="current_sofa"))
    first = Ward(HOSPITAL, 20_000, np.random.default_rng(1)).sofa
    always, never = found.loc["always", "all"], found.loc["never", "all"]
    assert always["value"] == never["value"] == pytest.approx(first.mean(), abs=4 * always["se"])


def test_fluid_helps_responders_and_harms_the_others_so_knowing_the_type_pays():
    found = values({"always": 1, "never": 0, "by type": "type == 0"})["value"]
    assert found["always", "responder"] < found["usual care", "responder"] < found["never", "responder"]
    assert found["always", "non-responder"] > found["never", "non-responder"]
    assert found["by type", "all"] < min(found["always", "all"], found["never", "all"])
    assert found["by type", "responder"] == pytest.approx(found["always", "responder"], rel=1e-3)


def test_dose_levels_mean_what_the_hospital_gives():
    plain = values({"p": 1})["value"]["p", "all"]
    levels = values({"p": 2}, surrogate=SurrogateSettings(dose_levels_ml=(250, 700)))["value"]
    assert levels["p", "all"] == pytest.approx(plain)
    # No volume exceeds 5 l, so "at most 5 l" is usual care and "more" was never seen.
    with pytest.warns(UserWarning, match="'more'.*never gives"):
        huge = values({"less": 0, "more": 1}, surrogate=SurrogateSettings(fluid_threshold_ml=5000))["value"]
    assert huge["less", "all"] == pytest.approx(huge["usual care", "all"])
    assert "more" not in huge


def test_no_value_is_given_for_a_question_that_the_simulator_does_not_model():
    with pytest.warns(UserWarning, match="step_hours"):
        assert values({"always": 1}, cohort=CohortSettings(step_hours=2)).empty
    with pytest.warns(UserWarning, match="sodium"):
        assert "salty" not in values({"salty": "sodium > 140"})["value"]


def test_a_controller_sees_only_its_warm_up_and_then_decides():
    seen = []

    def always(log):
        seen.append(log)
        return lambda states: np.tile([0.0, 1.0], (len(states), 1))

    rollouts = RolloutSettings(n_rollouts=6000)
    found = controlled_value(HOSPITAL, "late", always, 2, 0.6, rollouts=rollouts).iloc[0]
    assert seen[0].step.max() == 1 and seen[0].n_subjects == 6000 and "type" not in seen[0].state

    def same_as_a_policy(states):
        from unseen.worlds.hospital.physiology import NAMES, usual_care

        usual = usual_care(states[list(NAMES)].to_numpy())
        return np.where(states["hours_since_onset"] < 8, usual, 1.0)

    plain = values({"late": same_as_a_policy}, rollouts=rollouts).loc["late", "all"]
    assert abs(found["value"] - plain["value"]) < 3 * np.hypot(found["se"], plain["se"])


def plain_steps(n, n_steps, chance):
    """Patients who really die or leave. Per step: their SOFA after it, and who is dead or discharged."""
    rng = np.random.default_rng(7)
    ward, dead, home = Ward(HOSPITAL, n, rng), np.zeros(n, bool), np.zeros(n, bool)
    for step in range(n_steps):
        window, luck = ward.advance(chance(step, ward, physiology.usual_care(ward.values))), rng.random(n)
        here = ~dead & ~home
        dead = dead | here & (luck < window.death_chance)
        home = home | here & (luck > 1 - window.discharge_chance)
        yield ward.sofa, dead, home


@pytest.mark.parametrize(
    ("gamma", "spec", "chance"),
    [
        (1.0, Shift(odds=4), lambda step, ward, usual: 4 * usual / (4 * usual + 1 - usual)),
        (0.8, "0 if step < 2 else usual", lambda step, ward, usual: usual * (step >= 2)),
        (1.0, "1 if sofa > 2 else usual", lambda step, ward, usual: np.where(ward.sofa > 2, 1, usual)),
    ],
)
def test_each_step_of_a_horizon_equals_a_plain_rollout(gamma, spec, chance):
    costs = [np.select([dead, home], [30, 2], sofa) for sofa, dead, home in plain_steps(30_000, 5, chance)]
    totals = np.cumsum(gamma ** np.arange(5)[:, None] * costs, axis=0)
    surrogate, many = SurrogateSettings(death_cost=30, discharge_cost=2), RolloutSettings(n_rollouts=10_000)
    found = values(
        {"p": spec}, gamma, rollouts=many, surrogate=surrogate, horizon=5, curve=True
    ).reset_index()
    (whole, *steps), usual = (
        found.query("policy == @name and type_name == 'all'").to_dict("records")
        for name in ("p", "usual care")
    )
    errors = np.hypot([row["se"] for row in steps], totals.std(axis=1) / np.sqrt(totals.shape[1]))
    assert [row["step"] for row in steps] == list(range(5)) and whole["value"] == steps[-1]["value"]
    assert (abs([row["value"] for row in steps] - totals.mean(axis=1)) < 3 * errors).all()
    assert abs(usual[-1]["value"] - totals[-1].mean()) > 3 * errors[-1], "the test can tell the two apart"


@pytest.mark.parametrize("levels", [(), (40, 700)])
def test_odds_of_one_are_usual_care(levels):
    surrogate = SurrogateSettings(dose_levels_ml=levels)
    found = values({"same": Shift(odds=1), "rule": "usual"}, 1.0, horizon=4, surrogate=surrogate)["value"]
    assert found["same"].tolist() == pytest.approx(found["usual care"].tolist())
    assert found["rule"].tolist() == pytest.approx(found["usual care"].tolist())


def test_a_long_horizon_approaches_the_endless_sum():
    endless, long = (values({"p": Shift(odds=0.5)}, horizon=horizon)["value"] for horizon in (None, 30))
    assert long.tolist() == pytest.approx(endless.tolist(), rel=1e-4)
    with pytest.raises(InputError, match="1 with a horizon"):
        values({}, 1.0)


def test_a_shift_has_no_true_value_if_the_state_lacks_what_the_clinicians_see():
    now = Ward(HOSPITAL, 500, np.random.default_rng(0)).values
    moved = (np.where(np.arange(now.shape[1]) == i, now[::-1], now) for i in range(now.shape[1]))
    matters = [(physiology.usual_care(other) != physiology.usual_care(now)).any() for other in moved]
    assert physiology.seen_by_clinicians() == tuple(np.array(physiology.NAMES)[matters])
    with pytest.warns(UserWarning, match="'more'.*reads 'heart_rate'"):
        found = values({"more": Shift(odds=2), "all": 1}, surrogate=SurrogateSettings(state=("sofa",)))
    assert "more" not in found["value"] and "all" in found["value"]


def risks(policies, outcome, hospital, **settings):
    surrogate = SurrogateSettings().model_copy(update={"outcome": outcome})
    return values(policies, 1.0, hospital, RolloutSettings(n_rollouts=250), surrogate=surrogate, **settings)


@pytest.mark.parametrize(
    ("outcome", "whole"), [("death_in_hospital", False), ("death_in_hospital", True), ("death_28d", True)]
)
def test_the_true_risk_of_death_is_that_of_the_simulated_stays(outcome, whole, monkeypatch):
    monkeypatch.setitem(DAYS_TO_DEATH, "death_28d", 2)  # hardly anyone is still there after 28 days
    hospital = HospitalSettings(n_patients=3000, whole_stays=whole)
    stays = simulate_stays(hospital).stays.query("exclusion == ''")
    days = (stays["outtime"].dt.floor("D") - stays["onset"].dt.floor("D")).dt.days
    died = stays["died"] & (days <= DAYS_TO_DEATH[outcome])
    found = risks({}, outcome, hospital).loc["usual care", "all"]
    assert abs(found["value"] - died.mean()) < 3 * np.hypot(found["se"], died.sem())


def test_usual_care_follows_the_horizon_of_a_death():
    hospital = HospitalSettings(n_types=1, whole_stays=True)
    short = risks({"p": 1}, "death_90d", hospital, cohort=CohortSettings(hours_after=12))["value"]
    long = risks({"p": "1 if step < 3 else usual"}, "death_90d", hospital, horizon=9)["value"]
    assert short["p", "all"] == pytest.approx(long["p", "all"])
    assert short["p", "all"] < short["usual care", "all"] - 0.01


def test_no_estimator_can_reach_the_simulator():
    program = (
        "import sys, unseen; unseen.evaluate; import unseen.sources.mimic.surrogate;"
        "sys.exit(any(name.startswith('unseen.worlds.hospital') for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
