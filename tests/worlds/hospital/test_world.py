"""The hospital has the properties that its documentation claims."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from unseen.worlds.hospital import physiology
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.ward import Ward, usual_course

NAMES = list(physiology.NAMES)


@pytest.fixture(scope="module")
def steps():
    course = usual_course(Ward(HospitalSettings(), 5000, np.random.default_rng(0)), 12)
    following = course.groupby("patient")[NAMES].shift(-1).add_prefix("next_")
    return course.join(following).query("decision").assign(recorded=lambda rows: rows["fluid_ml"] > 250)


def t_statistics(rows, outcome, predictors):
    rows = rows.dropna(subset=[outcome, *predictors])
    x, y = rows[predictors].assign(one=1).to_numpy(dtype=float), rows[outcome].to_numpy(dtype=float)
    slopes = np.linalg.lstsq(x, y)[0]
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * np.var(y - x @ slopes))
    return pd.Series(slopes / errors, index=[*predictors, "one"])


def test_sicker_patients_are_treated_more_and_overlap_is_good(steps):
    rates = steps.groupby(steps["sofa"] >= 4)["bolus"].mean()
    assert rates[True] > rates[False] + 0.05
    chance = physiology.usual_care(steps[NAMES].to_numpy())
    assert chance.min() > 0.1 and chance.max() < 0.9


def test_the_chart_errs_at_the_set_rates_whatever_the_state(steps):
    assert steps.groupby("bolus")["recorded"].mean().tolist() == pytest.approx([0.1, 0.75], abs=0.01)
    others = [*NAMES, "type", "window_cvp", "next_mean_bp", "fluid_previous"]
    assert t_statistics(steps, "recorded", ["bolus", *others])[others].abs().max() < 4


@pytest.mark.parametrize("kind", [0, 1])
def test_the_future_depends_on_the_true_action_and_not_on_its_traces_or_the_past(steps, kind):
    rows = steps.assign(earlier_bp=steps.groupby("patient")["mean_bp"].shift()).query(f"type == {kind}")
    traces = ["recorded", "window_cvp", "fluid_previous", "earlier_bp", "step"]
    for outcome in ("next_mean_bp", "next_lactate", "next_urine"):
        found = t_statistics(rows, outcome, [*NAMES, "bolus", *traces])
        assert abs(found["bolus"]) > 10
        assert found[traces].abs().max() < 4


def test_the_proxy_rises_with_fluid_in_every_type(steps):
    means = steps.groupby(["type", "bolus"])["window_cvp"].mean().unstack()
    assert (means[True] - means[False]).tolist() == pytest.approx([3.5, 3.5], abs=0.2)
    assert steps["window_cvp"].notna().mean() == pytest.approx(0.85, abs=0.01)


def test_a_record_worse_than_chance_is_refused():
    with pytest.raises(ValidationError, match="sum to less than 1"):
        HospitalSettings(miss_rate=0.6, false_record_rate=0.4)
