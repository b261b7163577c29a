"""MIMIC-IV's own traps, and eMAR, in stays whose answers are worked out by hand."""

import numpy as np
import pytest

from unseen.config import read_config
from unseen.errors import InputError
from unseen.sources.mimic4.release import MIMIC4
from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.extract import extract
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions

NAN = np.nan
CASES = {}


def case(**stay):
    """``build`` adds rows to a septic stay, and returns {column: its values at the first steps}."""

    def register(build):
        CASES[build.__name__] = (stay, build)

    return register


@case(anchor=(60, 2143), hadm_id=None)
def age_labs_and_cultures_go_by_patient(w):
    w.lab(50912, 3, 2.1, value="___", hadm_id=None)
    w.lab(50885, 3, None, comments="<0.2*.  Hemolysis affects this test.")
    w.lab(50813, 3, None, value="___", comments="___")
    return {"age": [67], "creatinine": [NAN, 2.1], "bilirubin": [NAN, 0.199], "lactate": [NAN, NAN]}


@case()
def a_gas_goes_by_its_specimen(w):
    for specimen, kind, po2 in (1, "ART.", 120), (2, "VEN.", 65):
        w.lab(52033, 3, None, value=kind, specimen_id=specimen)
        w.lab(50821, 3, po2, specimen_id=specimen)
    w.chart(223835, 2, 50)
    return {"pf_ratio": [NAN, 240]}


@case()
def the_state_waits_for_the_report_and_the_outcome_does_not(w):
    w.lab(50912, 3, 2.5, storetime=5)
    state = {"creatinine": [NAN, NAN, *[2.5] * 5, NAN], "creatinine_measured": [0, 0, 1, 0]}
    scores = {
        "sofa": [2, 2, 4],
        "sofa_24h": [2, 2, 4],
        "sofa_outcome": [2, 4, 4],
        "sofa_without_drugs": [2, 4, 4],
    }
    return state | scores | {"window_creatinine": [2.5, NAN]}


@case()
def an_older_result_stands_until_a_newer_is_reported(w):
    for drawn, reported, lactate in (1, 2, 1.0), (2, 13, 2.0), (3, 7, 3.0):
        w.lab(50813, drawn, lactate, storetime=reported)
    w.lab(50885, 3, 0.5, storetime=None)
    w.lab(51006, 5, 20, storetime=3)  # no result is known before its sample
    return {"lactate": [NAN, 1, 3, 3, 3], "bilirubin": [NAN, NAN, NAN, 0.5], "bun": [NAN, NAN, 20]}


@case()
def a_gas_waits_for_its_last_part(w):
    w.lab(52033, 3, None, value="ART.", specimen_id=3)
    w.lab(50821, 3, 100, specimen_id=3)
    w.lab(50816, 3, 50, specimen_id=3, storetime=5)
    return {"pf_ratio": [NAN, NAN, 200], "sofa_24h": [2, 2, 4], "sofa_outcome": [2, 4, 4]}


@case()
def texts_are_trimmed_and_none_is_a_device(w):
    for hour, device in (6, "None"), (14, "Venti mask "):
        w.chart(229314, hour - 3, None, value="APV (cmv)")
        w.chart(226732, hour, None, value=device)
    return {"ventilated": [0, 1, 0, 1, 0]}


@case()
def every_status_counts_and_no_carrier(w):
    for status in "FinishedRunning", "ChangeDose/Rate", "Stopped", "Paused", "Bolus":
        w.infuse(1, 2, 100, statusdescription=status)
    w.infuse(1, 2, 900, ordercategoryname="08-Antibiotics (IV)")
    w.infuse(1, 2, 900, itemid=226089)
    w.infuse(1, 2, 900, itemid=226364, ordercategoryname="16-Pre Admission/Non-ICU")
    w.infuse(3, 5, itemid=229632, rate=2, rateuom="mcg/kg/min")
    w.infuse(7, 9, itemid=229709, rate=20, rateuom="ng/kg/min")
    return {"fluid_ml": [500], "vasopressor": [0, 0.2, 0.2], "fluid_ml_as_charted": [NAN]}


@case()
def a_rate_runs_until_the_next_event(w):
    w.order("drip")
    w.emar(2, "Started", "drip", rate=200, bag=1000)
    w.emar(9, "Confirmed", "drip", bag=1000)  # a second bag, at the same rate
    w.emar(10, "Stopped - Unscheduled", "drip")
    w.emar(13, "Not Started", "drip", rate=200)
    return {"fluid_ml_second_record": [400, 800, 400, 0]}


@case()
def a_rate_ends_with_its_bag_or_its_shift(w):
    w.order("fast")
    w.emar(1, "Started", "fast", rate=500, bag=1000)
    w.order("forgotten")
    w.emar(8, "Delayed Started", "forgotten", rate=50)
    return {"fluid_ml_second_record": [1000, 0, 200, 200, 200, 50, 0]}


@case()
def boluses_and_albumin(w):
    for name in "bolus", "refused", "slow":
        w.order(name)
    w.emar(4, "Administered", "bolus", ml=500)
    w.emar(5, "Not Given", "refused", dose_due="500", dose_due_unit="mL")
    w.emar(9, None, "albumin", medication="Albumin 5% (25g / 500mL)", dose_given="25", dose_given_unit="g")
    for hour, event in (15, "Started"), (16, "Confirmed"), (19, "Stopped"):
        w.emar(hour, event, "slow", ml=1000)
    return {"fluid_ml_second_record": [500, 0, 500, 250, 750, 0]}


@case()
def dialysis_and_nutrition_are_no_fluid_and_an_open_volume_is_unknown(w):
    w.order("dialysis")
    w.add("hosp/prescriptions", poe_id="dialysis", starttime=0, drug="Prismasate", route="REPLACE")
    w.emar(1, "Started", "dialysis", rate=2000)
    w.order("food", "Central TPN", "TPN")
    w.emar(1, "Started", "food", rate=80)
    w.order("no rate")
    w.emar(5, "Started", "no rate")
    w.emar(7, "Stopped", "no rate")
    w.emar(13, "Administered", "an order that is not in poe", ml=500)
    return {"fluid_ml_second_record": [0, NAN, 0, NAN, 0]}


@case()
def a_vasopressor_runs_until_it_is_stopped(w):
    for hour, event in (5, "Started"), (12, "Confirmed"), (16, "Stopped"):
        w.emar(hour, event, "drip", medication="NORepinephrine")
    w.emar(1, "Administered", "push", medication="PHENYLEPHrine")
    w.emar(21, "Started", "eyes", medication="Phenylephrine 2.5 % Ophth Soln")
    return {"vasopressor_given_second_record": [0, 1, 1, 1, 0, 0]}


@case(covered=(2, 10))
def outside_its_coverage_emar_is_missing(w):
    for hour in -3, 40, 44, 81:  # before the stay, after a day's silence, and after the stay
        w.emar(hour, "Administered", "pill", medication="Aspirin")
    covered = [NAN, 0, *[NAN] * 8, 0, NAN]
    return {"fluid_ml_second_record": covered, "vasopressor_given_second_record": covered}


@pytest.fixture(scope="module")
def worked(make_new_ward, tmp_path_factory):
    ward, folder = make_new_ward(), tmp_path_factory.mktemp("mimic4")
    cases = {name: (ward.stay(**stay), build(ward)) for name, (stay, build) in CASES.items()}
    ward.stay(route="NU")
    ward.stay(spec_type_desc="MRSA SCREEN")
    check = scan(MIMIC4, ward.write(folder / "raw"), folder / "scan")
    return extract(folder / "scan", CohortSettings()), cases, check, folder / "scan"


@pytest.mark.parametrize("name", CASES)
def test_worked_case(worked, name):
    found, cases, *_ = worked
    stay, expected = cases[name]
    steps = found.steps[found.steps["icustay_id"] == stay]
    for column, values in expected.items():
        np.testing.assert_allclose(steps[column][: len(values)], values, err_msg=column)


def test_a_nasal_antibiotic_never_counts_and_a_screen_on_request(worked):
    found, cases, _, scanned = worked
    assert found.cohort["icustay_id"].tolist() == [*range(1, len(cases) + 1), len(cases) + 2]
    assert len(extract(scanned, CohortSettings(screening_cultures=False)).cohort) == len(cases)


def test_the_reward_goes_by_the_sample_and_the_next_state_by_the_report(worked):
    found, cases, check, _ = worked
    log = build_transitions(found.steps, SurrogateSettings())
    stay, _ = cases["the_state_waits_for_the_report_and_the_outcome_does_not"]
    first = np.flatnonzero(log.subject_ids[log.subject] == stay)[0]
    assert (log.reward[first], log.next_state["sofa"][first]) == (4, 2)
    assert check.by_variable()["Laboratory", "bilirubin"]["mended"] == 2  # one has no time of report


def test_emar_is_the_second_record_of_either_treatment(worked):
    found, cases, check, _ = worked

    def second(name, **settings):
        log = build_transitions(found.steps, SurrogateSettings(**settings))
        return log.second_record[log.subject_ids[log.subject] == cases[name][0]][:5].tolist()

    assert second("boluses_and_albumin") == [1, 0, 1, 0, 1]
    assert second("boluses_and_albumin", dose_levels_ml=(0, 500)) == [1, 0, 1, 1, 2]
    assert second("outside_its_coverage_emar_is_missing") == [-1, 0, -1, -1, -1]
    assert second("a_vasopressor_runs_until_it_is_stopped", treatment="vasopressor") == [0, 1, 1, 1, 0]
    assert build_transitions(found.steps, SurrogateSettings(second_record=False)).second_record is None
    description = describe(MIMIC4, found, check, CohortSettings(), SurrogateSettings())
    assert "One nurse writes both the chart and eMAR" in description.notes[0]
    assert not description.measured_errors


def test_a_release_without_emar_is_studied_and_says_so(make_new_ward, tmp_path):
    ward = make_new_ward()
    ward.stay()
    ward.write(tmp_path / "raw", ".parquet", str.upper)
    for table in "emar", "emar_detail", "poe":
        (tmp_path / "raw" / "hosp" / f"{table}.parquet").unlink()
    check = scan(MIMIC4, tmp_path / "raw", tmp_path / "scan")
    found = extract(tmp_path / "scan", CohortSettings())
    assert build_transitions(found.steps, SurrogateSettings()).second_record is None
    description = describe(MIMIC4, found, check, CohortSettings(), SurrogateSettings())
    assert "eMAR covers no step" in description.cautions[0]
    assert "eMAR tables are absent" in description.data_check.notes[0]


def question(**config):
    return read_config({"source": "mimic4", "data": "x"} | config).settings()["question"]


def test_the_defaults_follow_the_record_the_treatment_and_the_outcome():
    assert question()["estimators"] == ["lure", "corrected", "drl"]
    assert question(surrogate={"second_record": False})["estimators"] == ["lure", "posterior", "drl"]
    assert question(surrogate={"treatment": "vasopressor"})["policies"][0] == ["Always vasopressor", 1]
    assert (question()["gamma"], question(surrogate={"outcome": "death_90d"})["gamma"]) == (0.9, 1)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"surrogate": {"mode": "as_charted"}}, "MIMIC-IV keeps no rewritten rows.*Use mode 'final'"),
        ({"surrogate": {"outcome": "death_28d"}, "gamma": 0.9}, "not discounted"),
        ({"surrogate": {"outcome": "death_28d", "death_cost": 30}}, "death_cost has no meaning"),
        ({"surrogate": {"treatment": "vasopressor", "fluid_threshold_ml": 500}}, "has no meaning"),
        ({"surrogate": {"treatment": "vasopressor", "mode": "flip"}}, "fluid only"),
        ({"surrogate": {"treatment": "vasopressor"}, "source": "simulated", "data": None}, "no vasopressors"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        question(**config)
