"""What the real extraction reads from the raw tables is what the simulator lived through."""

import numpy as np
import pandas as pd
import pytest

from unseen.sources.mimic.settings import SurrogateSettings
from unseen.sources.mimic.surrogate import build_transitions
from unseen.worlds.hospital.sample import extract_hospital
from unseen.worlds.hospital.settings import HospitalSettings
from unseen.worlds.hospital.stays import EXCLUSIONS, simulate_stays
from unseen.worlds.hospital.tables import write_tables
from unseen.worlds.hospital.truth import course_log
from unseen.worlds.hospital.ward import Ward

HOSPITAL = HospitalSettings(n_patients=300, seed=3)
EVERY_COLUMN = tuple(Ward(HOSPITAL, 1, np.random.default_rng(0)).states())


@pytest.fixture(scope="module")
def extraction():
    return extract_hospital(HOSPITAL)


@pytest.mark.parametrize(
    "surrogate",
    [
        SurrogateSettings(),
        SurrogateSettings(state=EVERY_COLUMN, dose_levels_ml=(40, 700), death_cost=30, discharge_cost=1),
        SurrogateSettings(reward="current_sofa"),
    ],
)
def test_the_extracted_log_equals_the_simulators_own(extraction, surrogate):
    found = build_transitions(extraction.steps, surrogate)
    own = course_log(simulate_stays(HOSPITAL).course.query("exclusion == ''"), surrogate, "subject_id")
    assert found.subject_ids.tolist() == own.subject_ids.tolist()
    assert own.n_subjects == HOSPITAL.n_patients and len(set(own.terminal_reward[own.terminal])) == 2
    for name in ("subject", "action", "reward", "terminal", "terminal_reward"):
        np.testing.assert_array_equal(getattr(found, name), getattr(own, name), err_msg=name)
    for name in ("state", "next_state", "initial_state", "proxies"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(own, name), obj=name)


def test_both_systems_are_there_and_the_other_stays_are_removed(extraction):
    stays = simulate_stays(HOSPITAL).stays
    assert 0.4 < stays["metavision"].mean() < 0.6
    assert set(stays["exclusion"]) == {"", *EXCLUSIONS}
    assert extraction.attrition["remaining"].iloc[0] == len(stays)
    assert (extraction.attrition["removed"].iloc[1:] > 0).all()


def test_late_entries_are_missing_from_the_chart_as_it_stood(extraction):
    given = extraction.steps.query("fluid_ml > 0")
    assert (given["fluid_ml_as_charted"] == 0).mean() == pytest.approx(HOSPITAL.late_share, abs=0.025)


def test_every_file_format_gives_the_same_steps(extraction):
    zipped = extract_hospital(HOSPITAL.model_copy(update={"table_format": "csv.gz"}))
    pd.testing.assert_frame_equal(zipped.steps, extraction.steps)


def test_whole_stays_add_later_deaths_and_leave_the_charted_hours_alone(extraction):
    hospital = HOSPITAL.model_copy(update={"whole_stays": True})
    whole, stays = extract_hospital(hospital), simulate_stays(hospital).stays.set_index("icustay_id")
    short, long = (build_transitions(found.steps, SurrogateSettings()) for found in (extraction, whole))
    pd.testing.assert_frame_equal(long.state, short.state)
    for name in ("action", "reward", "terminal", "terminal_reward"):
        np.testing.assert_array_equal(getattr(long, name), getattr(short, name), err_msg=name)
    died = whole.cohort.set_index("icustay_id")["died_in_hospital"]
    assert died.tolist() == stays["died"][died.index].tolist()
    assert died.sum() > 1.5 * extraction.cohort["died_in_hospital"].sum()


def test_the_seed_alone_decides_the_bytes(tmp_path):
    def written(folder, seed):
        paths = write_tables(
            HospitalSettings(n_patients=10, seed=seed, table_format="csv"), tmp_path / folder
        )
        return [path.read_bytes() for path in paths]

    assert written("a", 0) == written("b", 0) != written("c", 1)
