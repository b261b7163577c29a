"""The three records of the action, on steps whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from unseen.errors import InputError
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions

STATE = ("sofa", "fluid_previous")


@pytest.fixture(scope="module")
def steps():
    random, stay, k = np.random.default_rng(0), np.repeat(np.arange(1000), 13), np.tile(np.arange(13), 1000)
    fluid = pd.Series(random.choice([0.0, 250.0, 500.0, 900.0], len(k)))
    charted = fluid * (random.random(len(k)) > 0.15)
    return pd.DataFrame({"subject_id": stay, "icustay_id": stay, "time": k, "decision": k < 12}).assign(
        **{"eligible": True, "inputs_charted": True, "terminal": False, "died": False},
        **{"step_hours": 4.0, "window_hours": 4.0, "sofa": k, "sofa_as_charted": k - 1},
        cvp=k // 2 * 2.0,
        window_cvp=np.where(k % 2, k + 1.0, np.nan),
        fluid_ml=fluid,
        fluid_ml_as_charted=charted,
        fluid_previous=fluid.groupby(stay).shift(fill_value=0),
        fluid_previous_as_charted=charted.groupby(stay).shift(fill_value=0),
    )


def build(steps, finished=False, **settings):
    return build_transitions(steps, SurrogateSettings(state=STATE, **settings), finished=finished)


def test_dose_levels_are_strictly_more_than_each_cut(steps):
    log = build(steps, dose_levels_ml=(0, 250, 500))
    assert (
        log.action.tolist()
        == steps.query("decision")["fluid_ml"].map({0: 0, 250: 1, 500: 2, 900: 3}).tolist()
    )
    assert log.record_derived == ("fluid_previous",)


def test_as_charted_validates_a_share_and_keeps_the_finished_outcome(steps):
    final, log = build(steps), build(steps, mode="as_charted", validated_share=0.3)
    checked = log.validated_action >= 0
    assert checked.mean() == pytest.approx(0.3, abs=0.02)
    assert (log.validated_action[checked] == final.action[checked]).all()
    assert (log.action[final.action == 1] == 0).mean() == pytest.approx(0.15, abs=0.02)
    assert (log.state["sofa"] == final.state["sofa"] - 1).all()
    assert (log.reward == final.reward).all()
    reference = build(steps, finished=True, mode="as_charted")
    assert (reference.action == final.action).all() and reference.state.equals(log.state)


def test_flips_are_seeded_and_the_next_state_does_not_undo_them(steps):
    true, log = build(steps).action, build(steps, mode="flip", miss_rate=0.3, false_record_rate=0.1)
    assert 1 - log.action[true == 1].mean() == pytest.approx(0.3, abs=0.02)
    assert log.action[true == 0].mean() == pytest.approx(0.1, abs=0.02)
    assert ((log.next_state["fluid_previous"] > 250) == log.action).all()
    assert (log.validated_action == -1).all()
    assert (build(steps, mode="flip").action == build(steps, mode="flip").action).all()
    assert (build(steps, mode="flip").action != build(steps, mode="flip", seed=1).action).any()


def test_reward_and_proxy_choices(steps):
    usual, paper = build(steps), build(steps, reward="current_sofa", proxy_values="carried_forward")
    assert (usual.reward[:3].tolist(), paper.reward[:3].tolist()) == ([1, 2, 3], [0, 1, 2])
    np.testing.assert_array_equal(usual.proxies["window_cvp"][:4], [np.nan, 2, np.nan, 4])
    assert paper.proxies["latest_cvp"][:4].tolist() == [0, 2, 2, 4]
    assert paper.measured["window_cvp_measured"][:4].tolist() == [0, 1, 0, 1]


def test_nothing_to_fit(steps):
    with pytest.raises(InputError, match=r"no step to fit.*before time zero"):
        build(steps.assign(eligible=False))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"state": ["sofa", "lactat"]}, "'lactat'.*'lactate'"),
        ({"proxies": ["lactate"]}, "both state and proxies"),
        ({"dose_levels_ml": [500, 250]}, "must rise"),
        ({"validated_share": 0.1}, "needs mode"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        SurrogateSettings(**settings)


def test_a_vasopressor_is_not_charged_for_its_own_sofa_points(steps):
    given = (steps["time"] % 3 == 0).astype(float)
    drips = steps.assign(
        vasopressor_given=given, sofa_without_drugs=steps["sofa"], sofa=steps["sofa"] + 3 * given
    )
    log = build(drips, treatment="vasopressor")
    assert (log.action[:4].tolist(), log.reward[:4].tolist()) == ([1, 0, 0, 1], [1, 2, 3, 4])
    assert log.record_derived == ("sofa",)
