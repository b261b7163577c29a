"""The real demos: agreement with independent values, and no leak from the future."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.extract import extract, extract_batches
from unseen.sources.sepsis.items import expected_labels
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions, select_steps
from unseen.sources.sepsis.variables import CHARTED, STATE_COLUMNS
from unseen.storage import read_table, write_parts


@pytest.fixture(params=["demo3", "demo4"])
def demo(request):
    return request.getfixturevalue(request.param)


def test_sepsis_status_and_onset_in_mimic3(demo3):
    both = demo3.reference("sepsis_onset.csv", "onset").merge(demo3.found.cohort, on="icustay_id", how="left")
    assert (both["onset_x"].isna() == both["onset_y"].isna()).mean() >= 0.9
    septic = both.dropna(subset=["onset_x", "onset_y"])
    assert (septic["onset_x"] == septic["onset_y"]).all()


def test_the_cohort_holds_mimic_codes_septic_stays_in_mimic4(demo4):
    septic = demo4.reference("sepsis3.csv").dropna()["icustay_id"]
    assert len(septic) > 20 and septic.isin(demo4.found.cohort["icustay_id"]).mean() >= 0.9


def test_sofa(demo):
    steps = demo.found.steps.assign(time=demo.found.steps["time"].dt.floor("h"))
    both = steps.merge(demo.reference("hourly_sofa.csv", "time"), on=["icustay_id", "time"])
    assert len(both) > 400
    least = {"MIMIC-III": 0.95, "MIMIC-IV": 0.9}[demo.release.title]
    assert ((both["sofa_24h_x"] - both["sofa_24h_y"]).abs() <= 1).mean() >= least


@pytest.mark.parametrize("column", ["fluid_ml", "fluid_ml_as_charted"])
def test_fluid_in_mimic3(demo3, column):
    """In CareVue the reference leaves out bags with an additive, so there we may only have more."""
    both = demo3.reference("fluids.csv", "time").merge(
        demo3.found.steps, on=["icustay_id", "time"], how="left"
    )
    more = both[f"{column}_y"] - both[f"{column}_x"]
    np.testing.assert_allclose(more[both["system"] == "metavision"], 0, atol=0.06)
    assert (more > -0.06).all() and (more < 0.06).mean() >= 0.9


def test_treatments_in_mimic4(demo4, tmp_path):
    """The reference's windows run from admission, so each stay in turn is given its onset there."""
    reference = demo4.reference("treatments.csv", "time")
    scanned = shutil.copytree(demo4.scanned, tmp_path / "scan")
    stays = pd.read_parquet(next(scanned.glob("stays.*"))).assign(hadm_id=lambda rows: rows["icustay_id"])
    events = stays[["hadm_id"]].assign(time=stays["intime"], date_only=False, screen=False)
    admissions = stays[["hadm_id"]].assign(deathtime=pd.NA).astype("Int64")
    for name, rows in dict(stays=stays, admissions=admissions, cultures=events, antibiotics=events).items():
        rows.to_parquet(next(scanned.glob(f"{name}.*")))
    steps = extract(scanned, CohortSettings(sofa_threshold=0, hours_after=2000)).steps
    both = reference.merge(steps, on=["icustay_id", "time"], suffixes=("_reference", ""))
    assert len(both) >= 0.98 * len(reference)
    assert ((both["fluid_ml"] > 250) == (both["fluid_ml_reference"] > 250)).mean() >= 0.95
    assert (both["vasopressor_given"] == both["vasopressor_reference"]).mean() >= 0.95
    covered = both.dropna(subset="fluid_ml_second_record")
    assert covered["emar_live"].all() and len(covered) >= 0.85 * both["emar_live"].sum()
    assert ((covered["fluid_ml_second_record"] > 250) == (covered["emar_ml"] > 250)).mean() >= 0.9
    assert (covered["vasopressor_given_second_record"] == covered["emar_vasopressor"]).mean() >= 0.95


def test_the_dictionaries_know_each_listed_item(demo):
    """So the scan has compared each with its label. MIMIC-IV has another id for a gas's specimen type."""
    paths = [path for table, path in demo.release.find(demo.raw).items() if table.item_lists]
    known = pd.concat(map(pd.read_csv, paths))["itemid"]
    absent = expected_labels(demo.release.item_lists).keys() - set(known)
    assert absent == ({50800} if demo.release.title == "MIMIC-IV" else set())


def test_the_demos_are_read_without_a_warning(demo):
    assert list(demo.check.warnings()) == [] and demo.check.absent == ()
    assert demo.check.all_died == (demo.release.title == "MIMIC-III")


def test_fitted_steps_lie_between_time_zero_and_the_end(demo):
    found = demo.found
    steps = select_steps(found.steps, SurrogateSettings())[0].merge(found.cohort, on="icustay_id")
    for event in "culture_time", "antibiotic_time", "sofa_time", "intime":
        assert (steps["time"] >= steps[event]).all()
    assert (steps["time"] < steps["end_time"]).all()
    assert len(build_transitions(found.steps, SurrogateSettings())) == steps["decision"].sum()


def test_time_zero_follows_the_day_of_a_dated_antibiotic(demo3):
    def least_wait(cohort):
        return (cohort["time_zero"] - cohort["antibiotic_time"]).min() / pd.Timedelta(hours=1)

    assert least_wait(demo3.found.cohort) >= 24
    assert least_wait(extract(demo3.scanned, CohortSettings(dated_events="start_of_day")).cohort) < 4


def test_two_threads_give_the_same_tables(demo, extraction_of):
    again = extraction_of(demo.raw, threads=2)
    pd.testing.assert_frame_equal(again.steps, demo.found.steps, check_exact=True)
    pd.testing.assert_frame_equal(again.cohort, demo.found.cohort, check_exact=True)


def test_batches_of_patients_give_the_same_tables(demo, tmp_path, monkeypatch):
    monkeypatch.setattr("unseen.sources.sepsis.extract.BATCH_STAYS", 46)  # the last batch has a stay or two
    batches = list(extract_batches(demo.scanned, CohortSettings(), threads=1, memory_mb=1000))
    assert len(batches) == 3 + (demo.release.title == "MIMIC-IV")
    write_parts([batch.steps for batch in batches if len(batch.steps)], tmp_path / "steps.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "steps.parquet"), demo.found.steps, check_exact=True)
    pd.testing.assert_frame_equal(batches[-1].attrition, demo.found.attrition)


def test_both_databases_give_the_same_columns(demo3, demo4):
    assert list(demo3.found.steps) == list(demo4.found.steps)
    assert list(demo3.found.cohort) == list(demo4.found.cohort)


def test_description_adds_up(demo3):
    settings = SurrogateSettings()
    description = describe(demo3.release, demo3.found, demo3.check, CohortSettings(), settings)
    log = build_transitions(demo3.found.steps, settings)
    assert description.attrition[-1].remaining == len(log.initial_state)
    assert sum(step.removed for step in description.attrition) == 136 - len(log.initial_state)
    assert len(description.measured_errors) == 2
    for errors in description.measured_errors:
        assert 0.1 < errors.missed / errors.treated < 0.2
        assert errors.invented / errors.untreated < 0.02


# Table: the time of a row, and what is scrambled in it.
EVENTS = {
    "chartevents": ("charttime", ["valuenum"]),
    "labevents": ("charttime", ["valuenum"]),
    "outputevents": ("charttime", ["value"]),
    **dict.fromkeys(("inputevents_mv", "inputevents"), ("starttime", ["amount", "rate"])),
    "inputevents_cv": ("charttime", ["amount", "rate"]),
    **dict.fromkeys(("procedureevents_mv", "procedureevents"), ("starttime", ["value"])),
}


@pytest.mark.parametrize(
    ("name", "seed", "view"),
    [("demo3", 0, ""), ("demo3", 1, ""), ("demo3", 2, "_as_charted"), ("demo4", 0, ""), ("demo4", 1, "")],
)
def test_the_future_does_not_reach_the_state(request, tmp_path, name, seed, view):
    """After a random step of each patient, delete half of the rows and change the others.

    A laboratory result is in the future until it is reported, where the release says when that was.
    In the chart as it stood, rows that were entered after the step are changed too.
    """
    demo, database = request.getfixturevalue(name), duckdb.connect(config={"threads": 1})
    found = demo.found
    cuts = found.steps[found.steps["eligible"]].groupby("subject_id").sample(random_state=seed)
    database.register("cuts", cuts[["subject_id", "time"]].astype({"subject_id": str}))
    for table, path in demo.release.find(demo.raw).items():
        (target := tmp_path / path.relative_to(demo.raw)).parent.mkdir(exist_ok=True)
        if table.stem not in EVENTS:
            target.symlink_to(path)
            continue
        time, numbers = EVENTS[table.stem]
        if table.name == "hosp/labevents":
            time = "storetime"
        later = f"coalesce({time}::TIMESTAMP > time, false)"
        unseen = f"({later} OR storetime::TIMESTAMP > time)" if view and table.stem != "labevents" else later
        # Late rows keep within their range, so that they stay the same rows with other values.
        changes = [
            f"{n}::DOUBLE * if({later}, 0.6, if({unseen} AND {n}::DOUBLE > 30, 0.9, 1)) AS {n}"
            for n in numbers
        ]
        database.read_csv(str(path), all_varchar=True, quotechar='"', escapechar='"').create_view("t")
        database.sql(
            f"SELECT t.* REPLACE ({', '.join(changes)}) FROM t LEFT JOIN cuts USING (subject_id) "
            f"WHERE NOT {later} OR hash({time} || itemid || '{seed}') % 2 = 0"
        ).write_parquet(str(tmp_path / f"{table.name}.parquet"))
    scan(demo.release, tmp_path, tmp_path / "scan")
    changed = extract(tmp_path / "scan", CohortSettings())

    columns = [name + view * (name in CHARTED) for name in STATE_COLUMNS]
    same_grid = found.cohort.merge(changed.cohort, on=["icustay_id", "onset", "end_time"])["icustay_id"]
    before, after = (
        steps[steps["icustay_id"].isin(same_grid)].set_index(["subject_id", "icustay_id", "time"])[columns]
        for steps in (found.steps, changed.steps)
    )
    keys = before.index.to_frame()
    past = keys["time"] <= keys["subject_id"].map(cuts.set_index("subject_id")["time"])
    assert past.sum() > 300
    pd.testing.assert_frame_equal(after[past], before[past], check_exact=True)
    assert (after[~past] != before[~past])["sofa" + view].mean() > 0.3
