"""The real demo: agreement with independent values, and no leak from the future."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from unseen.sources.sepsis.tables import find_tables

from unseen.sources.sepsis.describe import describe
from unseen.sources.sepsis.extract import extract
from unseen.sources.sepsis.scan import scan
from unseen.sources.sepsis.settings import CohortSettings, SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions, select_steps
from unseen.sources.sepsis.variables import CHARTED, STATE_COLUMNS


def reference(shared, name, time):
    return pd.read_csv(shared / "mimic-iii-reference" / name, parse_dates=[time])


def test_sepsis_status_and_onset(shared, demo):
    both = reference(shared, "sepsis_onset.csv", "onset").merge(demo.cohort, on="icustay_id", how="left")
    assert (both["onset_x"].isna() == both["onset_y"].isna()).mean() >= 0.9
    septic = both.dropna(subset=["onset_x", "onset_y"])
    assert (septic["onset_x"] == septic["onset_y"]).all()


def test_sofa(shared, demo):
    steps = demo.steps.assign(time=demo.steps["time"].dt.floor("h"))
    both = steps.merge(reference(shared, "hourly_sofa.csv", "time"), on=["icustay_id", "time"])
    assert len(both) > 400
    assert ((both["sofa_24h_x"] - both["sofa_24h_y"]).abs() <= 1).mean() >= 0.95


@pytest.mark.parametrize("column", ["fluid_ml", "fluid_ml_as_charted"])
def test_fluid(shared, demo, column):
    both = reference(shared, "fluids.csv", "time").merge(demo.steps, on=["icustay_id", "time"], how="left")
    np.testing.assert_allclose(both[f"{column}_y"], both[f"{column}_x"], atol=0.06)


def test_fitted_steps_lie_between_time_zero_and_the_end(demo):
    steps = select_steps(demo.steps, SurrogateSettings())[0].merge(demo.cohort, on="icustay_id")
    for event in "culture_time", "antibiotic_time", "sofa_time", "intime":
        assert (steps["time"] >= steps[event]).all()
    assert (steps["time"] < steps["end_time"]).all()
    assert len(build_transitions(demo.steps, SurrogateSettings())) == steps["decision"].sum()


def test_two_threads_give_the_same_tables(shared, demo, extraction_of):
    again = extraction_of(shared / "mimic-iii-demo", threads=2)
    pd.testing.assert_frame_equal(again.steps, demo.steps, check_exact=True)
    pd.testing.assert_frame_equal(again.cohort, demo.cohort, check_exact=True)


def test_description_adds_up(demo):
    settings = SurrogateSettings()
    description = describe(demo.cohort, demo.steps, demo.attrition, CohortSettings(), settings)
    log = build_transitions(demo.steps, settings)
    assert description.attrition[-1].remaining == len(log.initial_state)
    assert sum(step.removed for step in description.attrition) == 136 - len(log.initial_state)
    assert len(description.measured_errors) == 2
    for errors in description.measured_errors:
        assert 0.1 < errors.missed / errors.treated < 0.2
        assert errors.invented / errors.untreated < 0.02


# Table: the time of a row, and what is scrambled in it.
EVENTS = {
    "CHARTEVENTS": ("charttime", ["valuenum"]),
    "LABEVENTS": ("charttime", ["valuenum"]),
    "OUTPUTEVENTS": ("charttime", ["value"]),
    "INPUTEVENTS_MV": ("starttime", ["amount", "rate"]),
    "INPUTEVENTS_CV": ("charttime", ["amount", "rate"]),
}


@pytest.fixture(scope="module")
def raw(shared):
    database = duckdb.connect(config={"threads": 1})
    for table, path in find_tables(shared / "mimic-iii-demo").items():
        database.read_csv(str(path), all_varchar=True, quotechar='"', escapechar='"').create(table)
    return database


@pytest.mark.parametrize(("seed", "view"), [(0, ""), (1, ""), (2, "_as_charted")])
def test_the_future_does_not_reach_the_state(demo, raw, tmp_path, seed, view):
    """After a random step of each patient, delete half of the rows and change the others.

    In the chart as it stood, rows that were entered after the step are changed too.
    """
    cuts = demo.steps[demo.steps["eligible"]].groupby("subject_id").sample(random_state=seed)
    raw.register("cuts", cuts[["subject_id", "time"]].astype({"subject_id": str}))
    for (table,) in raw.sql("SELECT table_name FROM duckdb_tables()").fetchall():
        query = f"FROM {table}"
        if table in EVENTS:
            time, numbers = EVENTS[table]
            later = f"coalesce({time}::TIMESTAMP > time, false)"
            unseen = f"({later} OR storetime::TIMESTAMP > time)" if view and table != "LABEVENTS" else later
            # Late rows keep within their range, so that they stay the same rows with other values.
            changes = [
                f"{n}::DOUBLE * if({later}, 0.6, if({unseen} AND {n}::DOUBLE > 30, 0.9, 1)) AS {n}"
                for n in numbers
            ]
            query = (
                f"SELECT t.* REPLACE ({', '.join(changes)}) FROM {table} AS t "
                f"LEFT JOIN cuts USING (subject_id) WHERE NOT {later} OR hash(row_id, {seed}) % 2 = 0"
            )
        raw.sql(query).write_parquet(str(tmp_path / f"{table}.parquet"))
    scan(tmp_path, tmp_path / "scan")
    changed = extract(tmp_path / "scan", CohortSettings())

    columns = [name + view * (name in CHARTED) for name in STATE_COLUMNS]
    same_grid = demo.cohort.merge(changed.cohort, on=["icustay_id", "onset"])["icustay_id"]
    before, after = (
        steps[steps["icustay_id"].isin(same_grid)].set_index(["subject_id", "icustay_id", "time"])[columns]
        for steps in (demo.steps, changed.steps)
    )
    keys = before.index.to_frame()
    past = keys["time"] <= keys["subject_id"].map(cuts.set_index("subject_id")["time"])
    assert past.sum() > 300
    pd.testing.assert_frame_equal(after[past], before[past], check_exact=True)
    assert (after[~past] != before[~past])["sofa" + view].mean() > 0.3
