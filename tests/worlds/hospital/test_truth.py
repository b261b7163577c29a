"""The rollouts against a plain simulation, and against values known in closed form."""

import subprocess
import sys

import numpy as np
import pytest

from unseen.policy import parse_policy
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import controlled_value, true_values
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


def test_no_estimator_can_reach_the_simulator():
    program = (
        "import sys, unseen; unseen.evaluate; import unseen.sources.sepsis.surrogate;"
        "sys.exit(any(name.startswith('unseen.worlds.hospital') for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
