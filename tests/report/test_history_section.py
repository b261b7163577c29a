"""What the page says of the past, and of those who followed each policy."""

import pandas as pd
import pytest

FOLLOWERS = pd.DataFrame(
    {"policy": ["always"] * 3, "step": [0, 1, 2], "episodes": [1234, 57, 3], "events": [4, 23, 1]}
)


@pytest.fixture(scope="module")
def study(make_study, make_log, with_results):
    study = make_study(verdicts={"drl": "supported"}, log=make_log(subjects=2000, steps=3))
    weighted = pd.DataFrame(
        [("always", "", 9.0, True), ("always", "never", -3.0, False)],
        columns=["policy", "versus", "value", "is_complete"],
    ).assign(estimator="drl", se=1.0, lower=lambda own: own["value"] - 2, upper=lambda own: own["value"] + 2)
    return with_results(study, followers=FOLLOWERS, cumulative_weights=weighted, history=("<b>dose</b>",))


def test_followers_are_rounded_on_the_page_and_in_its_table(study, render):
    page = render(study)
    assert "always 1 1,230 withheld 2 60 30 3 withheld 30" in page.text("history")
    shared = pd.read_csv(next(page.assets.rglob("followers.csv")))
    assert shared[["episodes", "events"]].fillna(-1).to_numpy().tolist() == [[1230, -1], [60, 30], [-1, 30]]


def test_cumulative_weights_stand_beside_the_main_estimate(study, render):
    page = render(study)
    text = page.text("history")
    assert "also read the past: “<b>dose</b>”" in text and "<b>dose" not in page.html
    assert "always 14.00 (13.50 to 14.50) 9.00 (7.00 to 11.00) to the start" in text
    assert "always − never +4.00 (3.50 to 4.50) −3.00 (−5.00 to −1.00) part of the way" in text


def test_a_log_with_no_past_has_no_such_section(make_study, render):
    assert 'id="history"' not in render(make_study()).html
