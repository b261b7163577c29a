"""Real records that are wrong, against the gold standard beside them."""

import pytest

from unseen.benchmarks import records


@pytest.fixture(autouse=True)
def files(shared, monkeypatch):
    if not (shared / "real-records").is_dir():
        pytest.skip("needs the public records")
    monkeypatch.setenv("UNSEEN_STUDY_DATA", str(shared / "real-records"))


def test_the_hsv_study_gives_the_published_odds_ratio():
    rows = records.run_batch("hsv").set_index("method")
    assert rows["truth"].iloc[0] == pytest.approx(0.608, abs=0.001)
    assert rows.loc["trusting the record", "value"] == pytest.approx(0.453, abs=0.01)
    assert rows.loc["corrected", "value"] == pytest.approx(0.608, abs=0.15)


def test_smokers_denials_are_not_random_and_the_range_allows_for_it():
    rows = records.run_batch("smoking and cadmium").set_index("method")
    covers = rows["truth"].between(rows["lower"], rows["upper"])
    assert covers["true rates, any"] and not covers["true rates, random"]
