"""A range stands in the place of one number, and a diverged estimate is none."""

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.evaluation.settings import Question
from unseen.report.answer import answer
from unseen.report.comparisons import turned
from unseen.report.conclusion import conclude
from unseen.report.description import StudyDescription
from unseen.report.remedy import overlap_remedy
from unseen.report.study import Study

ARMS, RATES = {"always": 1, "never": 0}, [[0.9, 0.1], [0.2, 0.8]]
QUICK = {"n_folds": 2, "n_repeats": 1, "horizon": 3}


def study_of(chance_of_event, **options):
    rng, n = np.random.default_rng(0), 1_500
    table = pd.DataFrame({"id": np.repeat(range(n), 3), "t": np.tile(range(3), n)})
    table["x"], table["true"] = rng.normal(size=3 * n), rng.integers(2, size=3 * n)
    table["a"] = 1 * (rng.random(3 * n) < np.array(RATES)[table["true"], 1])
    table["event"] = 1 * (rng.random(3 * n) < chance_of_event(table))
    table = table[table.groupby("id")["event"].cumsum() == table["event"]]
    table = table[table["event"].eq(0).groupby(table["id"]).shift(fill_value=True)]
    log = unseen.Transitions.from_frame(table, "id", "t", ["x"], "a", "event", terminal="event")
    result = unseen.evaluate(log, ARMS, estimators=["corrected", "drl"], error_rates=RATES, **QUICK | options)
    found = unseen.sensitivity_analysis(log, ARMS, miss_rates=[0.2], false_rates=[0.1], **QUICK | options)
    return Study(StudyDescription("", "", "cure"), log, result, Question(policies=ARMS), sensitivity=found)


@pytest.fixture(scope="module")
def ranged():
    return study_of(lambda table: 0.1 + 0.2 * table["true"])


def test_the_first_screen_gives_the_range_and_what_would_narrow_it(ranged, render):
    row, found = ranged.evaluation.contrasts.iloc[0], answer(ranged)
    ends = f"{100 * row['least']:+.1f} to {100 * row['most']:+.1f} ({100 * row['lower']:.1f} to "
    assert any(ends in line for line in found.details)
    assert "A chart review would" in found.collect and "vouching, in the settings" in found.collect
    text = render(ranged).text()
    assert ends in text and f"{100 * row['difference']:+.1f} (" not in text
    assert "two lines are the ends of the range" in text and "nearest to zero" in text


def test_a_range_turns_with_its_contrast(ranged):
    row = ranged.evaluation.contrasts.to_dict("records")[0]
    other = turned(row)
    assert (other["least"], other["most"]) == (-row["most"], -row["least"])


def test_the_map_gives_evaluates_range_at_the_stated_rates(ranged):
    point = ranged.sensitivity.grid.query("miss_rate > 0 and false_rate > 0").iloc[0]
    names = ["least", "most", "lower", "upper"]
    assert point[names].tolist() == pytest.approx(ranged.evaluation.contrasts.iloc[0][names].tolist())


def test_a_diverged_estimate_is_shown_as_none(render):
    study = study_of(lambda table: 0.01 + 0.9 * table["a"], errors="random")
    text = render(study).text()
    assert "no estimate" in text and "diverged" in text and "100.0% (100.0%" not in text
    assert overlap_remedy(study) is None and conclude(study).winner is None


@pytest.mark.parametrize("time", [None, "t"])
def test_a_crude_analysis_has_a_page(render, time):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.repeat(range(150), 4), "t": np.tile(range(4), 150)})
    table["a"] = rng.integers(2, size=600)
    table["r"] = table["a"] + rng.normal(size=600)
    log = unseen.Transitions.from_frame(table, time and "id", time, [], "a", "r")
    result = unseen.evaluate(log, ARMS, n_folds=2, n_repeats=1, error_rates=RATES)
    text = render(Study(StudyDescription("", "", "score"), log, result, Question(policies=ARMS))).text()
    assert "the analysis is crude" in text and "“always” gives the highest" in text
