"""Each trap of the raw tables, in a stay whose answer is worked out by hand."""

import numpy as np
import pytest

from unseen.sources.sepsis.protocol import protocol
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions

NAN = np.nan
CASES = {}


def case(build):
    """``build`` adds rows to a septic stay, and returns {(hour, column): expected value}."""
    CASES[build.__name__] = build
    return build


@case
def only_error_1_drops_a_row(w):
    w.chart(52, 3, 80, error=None)
    w.chart(52, 4, 40, error=1)
    w.chart(52, 7, 60, error=0)
    return {(4, "mean_bp"): 80, (8, "mean_bp"): 60, (8, "sofa_cardiovascular"): 1}


@case
def values_are_held_for_a_limited_time(w):
    w.chart(646, 4, 95, icustay_id=None)
    w.lab(50813, 1, 3.0)
    held = {(0, "spo2"): NAN, (8, "spo2"): 95, (12, "spo2"): NAN, (24, "lactate"): 3, (28, "lactate"): NAN}
    return held | {(4, "lactate_measured"): True, (8, "lactate_measured"): False, (0, "window_spo2"): 95}


@case
def latest_against_worst(w):
    w.lab(50912, 2, 5.0)
    w.lab(50912, 3, 1.2)
    return {(4, "sofa"): 2 + 1, (4, "sofa_24h"): 2 + 4, (24, "sofa_24h"): 4, (28, "sofa_24h"): 0}


@case
def the_lowest_of_simultaneous_values_wins(w):
    for item, value in (52, 75), (456, 65), (443, 85):
        w.chart(item, 4, value)
    return {(4, "mean_bp"): 65}


@case
def temperature_by_item(w):
    w.chart(223761, 4, 98.6)
    w.chart(223762, 8, 38.5)
    w.chart(223762, 12, 98.6)
    return {(4, "temperature"): 37, (8, "temperature"): 38.5, (12, "temperature"): 38.5}


@case
def fio2_as_fraction_or_percentage(w):
    for hour, item, fio2 in (3, 190, 0.5), (11, 223835, 100), (19, 190, 1.0):
        w.chart(item, hour, fio2)
    for hour, specimen, po2 in (
        (4, "ART", 100),
        (12, "ART", 90),
        (20, "ART", 80),
        (21, "VEN", 30),
        (24, "ART", 70),
    ):
        w.lab(50821, hour, po2)
        w.lab(50800, hour, None, value=specimen)
    return {(4, "pf_ratio"): 200, (12, "pf_ratio"): 90, (20, "pf_ratio"): 80, (24, "pf_ratio"): 80}


@case
def respiration_with_and_without_a_ventilator(w):
    for hour, po2 in (4, 175), (8, 125), (12, 45), (16, 45):
        w.lab(50821, hour, po2)
        w.lab(50816, hour, 50)
        w.lab(50800, hour, None, value="ART")
    w.chart(720, 3, None, value="Assist Control")
    w.chart(720, 11, None, value="Assist Control")
    w.chart(467, 14, None, value="Nasal Cannula")
    points = {(hour, "sofa_respiration"): n for hour, n in [(4, 1), (8, 2), (12, 4), (16, 2)]}
    return points | {(12, "ventilated"): 1, (16, "ventilated"): 0}


@case
def intubated_is_not_unresponsive(w):
    for hour, verbal in (4, "1.0 ET/Trach"), (12, "1 No Response"):
        w.chart(184, hour, 1)
        w.chart(454, hour, 2)
        w.chart(723, hour, 1, value=verbal)
    w.chart(454, 16, 6)
    return {(4, "gcs"): 15, (12, "gcs"): 4, (12, "sofa_cns"): 4, (16, "gcs"): 8}


@case
def vasopressor_units(w):
    w.chart(763, 5, 50)
    w.carevue(30047, 3, rate=6, rateuom="mcgmin")
    w.carevue(30047, 7, rate=6)
    w.carevue(30044, 11, rate=2.5, rateuom="mcgmin")
    w.carevue(30120, 15, rate=0.1000000015, rateuom="mcgkgmin")
    w.carevue(30120, 19, rate=0.3, rateuom="mcgkgmin")
    w.carevue(30120, 19.5, stopped="D/C'd")
    w.infuse(23, 25, itemid=221906, rate=14, rateuom="mcg/min", patientweight=70)
    w.infuse(27, 29, itemid=222315, rate=2.4, rateuom="units/hour")
    w.infuse(31, 33, itemid=221906, rate=1, rateuom="mcg/kg/min", statusdescription="Rewritten")
    doses = {4: (0.075, 3), 8: (0.12, 4), 12: (0.05, 3), 16: (0.1, 3), 20: (0, 0), 24: (0.2, 4), 28: (0.1, 0)}
    return {(hour, "vasopressor"): dose for hour, (dose, _) in (doses | {32: (0, 0)}).items()} | {
        (hour, "sofa_cardiovascular"): points for hour, (_, points) in doses.items()
    }


@case
def urine_needs_a_whole_day_and_is_net_of_irrigant(w):
    for hour, item, volume in (2, 226559, 100), (6, 227488, 3000), (7, 227489, 3200), (11, 227488, 50):
        w.output(item, hour, volume)
    w.output(226559, 3, 900, iserror=1)
    w.output(40086, 3, 900)  # a drain
    volumes = {(4, "urine"): 100, (8, "urine"): 200, (12, "urine"): NAN, (24, "urine_24h"): 300}
    return volumes | {(20, "sofa_renal"): 0, (24, "sofa_renal"): 3, (40, "sofa_renal"): 0}


@case
def irrigant_neither_cancels_urine_nor_comes_back_as_urine(w):
    for hour in range(1, 53):
        w.output(226559, hour, 60)
    w.output(227488, 23.5, 3000)
    w.output(227489, 25.5, 3000)
    days = {(hour, "urine_24h"): 1440 for hour in (24, 28, 48)}
    return days | {(24, "sofa_renal"): 0, (24, "urine"): 240, (28, "urine"): 240, (32, "sofa_24h"): 0}


@case
def urine_is_unknown_while_irrigant_is_still_inside(w):
    w.output(226559, 2, 100)
    w.output(227488, 10, 3000)
    w.output(227489, 14, 2000)
    w.output(227489, 27, 1150)
    return {(16, "urine"): NAN, (24, "urine_24h"): NAN, (24, "sofa_renal"): 0, (28, "urine"): 150}


@case
def results_beyond_an_assays_range(w):
    results = {3: "<5", 7: "< 20", 11: "GREATER THAN 1,000", 15: "UNABLE TO REPORT", 19: "75", 23: "<1:40"}
    for hour, text in results.items():
        w.lab(51265, hour, None, value=text)
    w.lab(50912, 3, None, value="LESS THAN 0.4")
    w.lab(50885, 3, None, value=">12.0")
    scores = {(hour, "sofa_coagulation"): n for hour, n in {4: 4, 8: 4, 12: 0, 16: 0, 20: 2, 24: 2}.items()}
    return scores | {(12, "platelets"): 1000, (4, "creatinine"): 0.399, (4, "sofa_liver"): 4}


@case
def hourly_vasopressin_and_impossible_doses(w):
    w.carevue(30051, 3, rate=2.4, rateuom="Umin")
    w.carevue(30051, 7, rate=0.04, rateuom="Umin")
    w.infuse(11, 13, itemid=222315, rate=1.2, rateuom="units/min")
    w.infuse(19, 21, itemid=221906, rate=0.1, rateuom="mg/kg/min")
    w.infuse(1, 2, 1000, amountuom="L")
    w.carevue(30018, 2, amount=100_000)
    doses = {(hour, "vasopressor"): dose for hour, dose in {4: 0.1, 8: 0.1, 12: 0.05, 20: 0}.items()}
    return doses | {(0, "fluid_ml"): 0, (16, "vasopressor_given"): 1}


@case
def a_vasopressor_at_any_time_in_the_window(w):
    w.infuse(1, 4, itemid=221749, rate=1, rateuom="mcg/kg/min", storetime=5)
    w.infuse(9, 10, itemid=221653, rate=5, rateuom="mcg/kg/min")  # dobutamine is an inotrope
    w.infuse(13, 14, itemid=221906, rate=0.2, statusdescription="Rewritten", comments_date=17)
    w.carevue(30120, 19, rate=0.2)
    w.carevue(30120, 19.5, stopped="Stopped", storetime=21)
    w.chart(52, 24, 60)
    w.carevue(30120, 23.5, rate=0.2)
    final, charted = [1, 0, 0, 0, 1, 1, 1, 0], [0, 0, 0, 1, 1, 1, 1, 0]
    return (
        {(4 * k, "vasopressor_given"): given for k, given in enumerate(final)}
        | {(4 * k, "vasopressor_given_as_charted"): given for k, given in enumerate(charted)}
        | {(24, "sofa"): 4, (24, "sofa_without_drugs"): 1}
    )


@case
def ventilation_ends_at_extubation(w):
    for hour in 1, 11, 17, 25:
        w.chart(223849, hour, None, value="CMV")
    w.add("PROCEDUREEVENTS_MV", itemid=227194, starttime=5, endtime=5.1)
    w.add("PROCEDUREEVENTS_MV", itemid=227194, starttime=2, endtime=2.1, statusdescription="Rewritten")
    w.add("PROCEDUREEVENTS_MV", itemid=225792, starttime=11.5, endtime=15)
    w.chart(467, 19, None, value="None")
    w.chart(640, 25, None, value="Extubated")
    return {(hour, "ventilated"): on for hour, on in {4: 1, 8: 0, 12: 1, 16: 0, 20: 0, 28: 0}.items()}


@case
def fluids_that_the_demo_lacks(w):
    w.carevue(30190, 2, amount=1000)
    w.carevue(40850, 6, amount=500, originalroute=None, amountuom=None)  # "ns bolus", in free text
    w.carevue(30058, 6, amount=250, originalroute=None)  # free water
    w.infuse(9, 10, 500, itemid=225795, ordercategoryname="04-Fluids (Colloids)")
    return {(0, "fluid_ml"): 1000, (4, "fluid_ml"): 500, (8, "fluid_ml"): 500}


@case
def a_bag_counts_alike_in_both_systems(w):
    w.carevue(30018, 2, amount=500, linkorderid=1)
    w.carevue(30026, 2, amount=20, amountuom="mEq", linkorderid=1)
    w.carevue(30013, 3, amount=100, linkorderid=2)
    w.carevue(30030, 3, amount=15, amountuom="mEq", linkorderid=2)
    w.infuse(5, 6, 500)
    w.infuse(5, 6, 20, itemid=225166, amountuom="mEq")
    w.infuse(6, 7, 100, itemid=220949)
    w.infuse(6, 7, 15, itemid=220995, amountuom="mEq")
    return {(0, "fluid_ml"): 600, (4, "fluid_ml"): 600}


@case
def metavision_fluid(w):
    w.infuse(2, 6, 400)
    w.infuse(1, 2, 5000, itemid=227529)
    w.infuse(1, 2, 5000, ordercategoryname="01-Drips")
    w.infuse(3, 1, 5000, statusdescription="Rewritten")
    w.infuse(12, 12, 1, amountuom="L")
    return {(0, "fluid_ml"): 200, (4, "fluid_ml"): 200, (8, "fluid_ml"): 1000, (12, "fluid_ml"): 0} | {
        (0, "fluid_ml_as_charted"): 200,
        (4, "fluid_previous"): 200,
        (28, "fluid_24h"): 1200,
    }


@case
def the_chart_as_it_stood(w):
    w.infuse(1, 2, 500, storetime=5)
    w.infuse(5, 6, 300, statusdescription="Rewritten", comments_date=9)
    w.infuse(5, 6, 700, statusdescription="Rewritten", comments_date=7)
    w.chart(52, 1, 80, storetime=1)
    w.chart(52, 3, 50, storetime=4.5)
    final = {(0, "fluid_ml"): 500, (4, "fluid_ml"): 0, (4, "mean_bp"): 50, (4, "sofa_24h"): 3}
    charted = {(0, "fluid_ml"): 0, (4, "fluid_ml"): 300, (4, "mean_bp"): 80, (8, "mean_bp"): 50}
    charted |= {(4, "sofa_24h"): 2, (4, "fluid_previous"): 0, (8, "fluid_24h"): 800, (12, "fluid_24h"): 500}
    return final | {(hour, f"{name}_as_charted"): value for (hour, name), value in charted.items()}


@case
def carevue_fluid(w):
    w.carevue(30018, 4, amount=300, linkorderid=1)
    w.carevue(30018, 2, amount=5000, linkorderid=2, originalroute="Oral")
    w.carevue(30013, 7, amount=40, linkorderid=3)
    w.carevue(30128, 9, rate=1, rateuom="mcgkgmin", linkorderid=3)
    # At hour 8 nobody could know yet that order 3 carries a drug.
    return {(0, "fluid_ml"): 300, (4, "fluid_ml"): 0, (8, "fluid_previous"): 40, (12, "fluid_24h"): 300}


@pytest.fixture(scope="module")
def worked(make_ward, extraction_of):
    ward = make_ward()
    expected = {name: (ward.stay(), build(ward)) for name, build in CASES.items()}
    return extraction_of(ward).steps.set_index(["icustay_id", "hours_since_onset"]), expected


@pytest.mark.parametrize("name", CASES)
def test_worked_case(worked, name):
    steps, cases = worked
    stay, expected = cases[name]
    found = {(hour, column): float(steps.loc[(stay, hour), column]) for hour, column in expected}
    assert found == pytest.approx({key: float(value) for key, value in expected.items()}, nan_ok=True)


@pytest.fixture(scope="module")
def ward(make_ward):
    w = make_ward()
    w.names = {
        "no outtime": w.stay(out=None),
        "child": w.stay(age=17, antibiotic=0),
        "no prescriptions": w.stay(antibiotic=None),
        "no culture": w.stay(culture=None),
        "eye drops": w.stay(drug="Ciprofloxacin", route="RIGHT EYE"),
        "antibiotic too late": w.stay(antibiotic=96),
        "antibiotic too early": w.stay(culture=25, antibiotic=0),
        "no organ failure": w.stay(platelets=140),
        "dead on arrival": w.stay(death=-1),
        "old": w.stay(age=300),
        "no inputs": w.stay(inputs=False),
        "antibiotic first": w.stay(culture=10, antibiotic=0),
        "late antibiotic": w.stay(antibiotic=21),
        "dated culture": w.stay(culture=None, antibiotic=96),
    }
    w.add("MICROBIOLOGYEVENTS", chartdate=0)
    w.names["late failure"] = w.stay(platelets=None)
    w.lab(51265, 13.5, 40)
    w.names["dies"] = w.stay(death=9, out=20)
    w.infuse(1, 2, 250)
    w.infuse(5, 6, 250.1)
    w.infuse(8, 10, 140)
    w.chart(113, 8.5, 12)
    w.chart(113, 10, 2)
    w.names["leaves"] = w.stay(out=8, death=33)
    return w


@pytest.fixture(scope="module")
def study(ward, extraction_of):
    return extraction_of(ward)


def test_attrition_counts_each_rule(study, ward):
    assert study.attrition["removed"].tolist() == [0, 1, 1, 0, 1, 4, 1, 1]
    assert study.attrition["remaining"].iloc[[0, -1]].tolist() == [17, 8]
    assert study.cohort["icustay_id"].tolist() == list(range(ward.names["old"], 18))
    assert study.cohort["age"].max() == 90


def test_time_zero_waits_for_every_criterion(study, ward, hour):
    zero = study.cohort.set_index("icustay_id")["time_zero"]
    for name, expected in {
        "old": 0,
        "antibiotic first": 26,  # it may have been given at any time up to midnight
        "late antibiotic": 24,
        "late failure": 16,
    }.items():
        assert zero[ward.names[name]] == hour(expected)
        steps = study.steps[study.steps["icustay_id"] == ward.names[name]]
        assert steps["eligible"].tolist() == (steps["time"] >= hour(expected)).tolist()
    assert zero.isna()[ward.names["dated culture"]]


def test_cohort_options(ward, extraction_of, hour):
    study = extraction_of(ward, onset="earlier", dated_events="start_of_day", step_hours=5, min_age=16)
    stay = study.cohort.set_index("icustay_id").loc[ward.names["antibiotic first"]]
    assert (stay["onset"], stay["time_zero"]) == (hour(0), hour(10))
    assert study.steps.query("icustay_id == @ward.names['child']")["hours_since_onset"].tolist() == [
        *range(0, 50, 5)
    ]


def test_a_measured_baseline_counts_only_points_above_it(make_ward, extraction_of):
    """Each stay has platelets of 90, which is 2 points, unless it says otherwise."""
    w, month = make_ward(), 720
    earlier_platelets = {
        "never measured": ([], True),
        "chronic": ([(-month, 80)], False),
        "a rise of one": ([(-month, 140)], False),
        "once normal": ([(-2 * month, 200), (-month, 80)], True),
        "over a year ago": ([(-13 * month, 80)], True),
        "part of this illness": ([(-40, 80)], True),
    }
    expected = {}
    for name, (results, septic) in earlier_platelets.items():
        expected[name] = (w.stay(), septic)
        for hour, count in results:
            w.lab(51265, hour, count)
    expected["another organ is chronic"] = (w.stay(), True)
    w.lab(50912, -month, 6)
    expected["chronic, then a second organ"] = (later := w.stay(), True)
    w.lab(51265, -month, 80)
    w.lab(50885, 9, 3)
    assert len(extraction_of(w).cohort.query("time_zero == onset")) == len(expected)
    cohort = extraction_of(w, sofa_baseline="measured").cohort.set_index("icustay_id")
    assert {name: (stay, stay in cohort.index) for name, (stay, _) in expected.items()} == expected
    assert (cohort["time_zero"] - cohort["onset"])[later].total_seconds() == 12 * 3600


def test_the_protocol_states_the_baseline_and_a_time_zero_that_looks_ahead():
    usual = protocol(CohortSettings(), SurrogateSettings(), "")
    other = protocol(
        CohortSettings(sofa_baseline="measured", dated_events="start_of_day"), SurrogateSettings(), ""
    )
    assert "baseline is taken as zero" in usual["Eligibility"] and "end of its day" in usual["Time zero"]
    assert "best creatinine" in other["Eligibility"] and "can precede it" in other["Time zero"]


def rows_of(log, subject):
    return np.flatnonzero(log.subject_ids[log.subject] == subject)


def test_death_and_discharge_absorb_and_the_last_window_does_not(study, ward):
    log = build_transitions(study.steps, SurrogateSettings(discharge_cost=1))
    dies, leaves, stays = (rows_of(log, ward.names[name]) for name in ("dies", "leaves", "old"))
    # Exactly 250 ml is no dose; 70 ml in the last hour of life is a rate of 280 ml per window.
    assert log.action[dies].tolist() == [0, 1, 1]
    assert log.reward[dies].tolist() == [2, 2, 24]
    assert log.terminal_reward[dies].tolist() == [0, 0, 24]
    assert log.proxies["window_cvp"][dies[-1]] == 12
    assert (log.terminal[leaves].tolist(), log.reward[leaves].tolist()) == ([False, True], [2, 1])
    assert len(stays) == 12 and not log.terminal[stays].any()
    assert ward.names["no inputs"] not in log.subject_ids


def test_steps_before_time_zero_are_fitted_only_on_request(study, ward):
    for early, n_steps, first_sofa in (False, 8, 3), (True, 12, 0):
        log = build_transitions(study.steps, SurrogateSettings(before_time_zero=early))
        rows = rows_of(log, ward.names["late failure"])
        assert (len(rows), log.initial_state["sofa"][log.episode[rows[0]]]) == (n_steps, first_sofa)


def test_the_cases_that_an_earlier_release_got_wrong(shared, extraction_of):
    if not (cases := shared / "cases" / "mimic-iii").is_dir():
        pytest.skip(f"needs {cases}")
    found = extraction_of(cases)
    steps = found.steps.set_index(["icustay_id", "hours_since_onset"])
    assert steps.loc[(1, 8), "sofa_coagulation"] == 4
    assert steps.loc[(2, 28), "sofa_renal"] == 0
    assert steps.loc[(3, 0), "fluid_ml"] == 1000
    assert steps.loc[(4, 8), "vasopressor"] == pytest.approx(0.1)
    [rule] = found.attrition.query("removed > 0")["rule"]
    assert "prescriptions" in rule and "unknown" in rule and 5 not in found.cohort["icustay_id"].tolist()
