"""When a patient died, and death as the outcome."""

import numpy as np
import pytest

from unseen.errors import InputError
from unseen.sources.sepsis.cautions import too_few_for_deaths
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.sources.sepsis.surrogate import build_transitions

DAY = 24


@pytest.fixture(scope="module")
def study(make_ward, extraction_of):
    w = make_ward()
    names = {
        "survivor": w.stay(),
        "on the ward that night": w.stay(out=10, death=20, dod=0),
        "at home the next day": w.stay(out=10, dod=DAY),
        "on the ward later": w.stay(out=10, death=40 * DAY + 1, dod=40 * DAY),
        "day 28": w.stay(dod=28 * DAY),
        "day 29": w.stay(dod=29 * DAY),
        "day 29, late time zero": w.stay(antibiotic=0, dod=29 * DAY),
        "day 91": w.stay(dod=91 * DAY),
        "dated before the stay": w.stay(dod=-3 * DAY),
    }
    for name, death in ("noon", 12), ("donor", 12.5):
        names[name] = w.stay(out=26, death=death, dod=0)
        w.rows["CHARTEVENTS"].pop()
        w.chart(211, 21, 50)
    return extraction_of(w), names


def test_death_within_a_day_of_leaving_costs_as_death(study):
    found, names = study
    log = build_transitions(found.steps, SurrogateSettings())
    costs = dict(
        zip(log.subject_ids[log.subject[log.terminal]], log.terminal_reward[log.terminal], strict=True)
    )
    expected = {"on the ward that night": 24, "at home the next day": 24, "on the ward later": 0}
    assert {name: costs[names[name]] for name in expected} == expected
    assert found.cohort["died_in_icu"].sum() == found.cohort["died_soon_after"].sum() == 2


def test_a_death_at_noon_waits_for_the_last_pulse(study, hour):
    found, names = study
    ends = found.cohort.set_index("icustay_id")["end_time"]
    assert (ends[names["noon"]], ends[names["donor"]]) == (hour(21), hour(12.5))


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("death_in_hospital", [0, 1, 0, 1, 0, 0, 0, 0, 0, 1, 1]),
        ("death_28d", [0, 1, 1, 0, 1, 0, 1, 0, np.nan, 1, 1]),
        ("death_90d", [0, 1, 1, 1, 1, 1, 1, 0, np.nan, 1, 1]),
    ],
)
def test_each_outcome_counts_from_time_zero(study, outcome, expected):
    log = build_transitions(study[0].steps, SurrogateSettings(outcome=outcome))
    np.testing.assert_array_equal(log.outcome, expected)
    assert log.horizon == 12 and not log.terminal_reward.any()


def test_tables_with_no_dates_of_death_cannot_give_death_by_a_day(make_ward, extraction_of):
    ward = make_ward()
    ward.stay()
    ward.stay(death=30)
    steps = extraction_of(ward).steps
    with pytest.raises(InputError, match=r"no date of death.*death_in_hospital"):
        build_transitions(steps, SurrogateSettings(outcome="death_28d"))


def test_only_a_small_cohort_is_called_too_small(study):
    stays = study[0].cohort.sample(1000, replace=True, random_state=0).assign(subject_id=range(1000))
    stays["died_28d"] = np.arange(1000) % 4 == 0
    assert too_few_for_deaths(stays, "died_28d") == []
    [caution] = too_few_for_deaths(stays.head(60), "died_28d")
    assert "patients are too few" in caution and "about 30 percentage points" in caution
