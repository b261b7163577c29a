"""The report's part on chart reviews."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unseen.evaluation.results import VALIDATED, Forecast
from unseen.planning.reviewed import shared_wave
from unseen.report.collect import obtained_width, what_to_collect

WIDTHS = pd.DataFrame({"charts": [100, 300, 900], "planned": [3.0, 1.54, 1.0], "random": [4.0, 2.0, 1.1]})
FORECAST = Forecast(("never", "always"), WIDTHS, 0.8, 100, "guess")


def test_the_advice_and_the_figure_give_the_forecast_and_its_floor(make_study, render):
    study = replace(make_study(verdicts={"lure": "violated"}), forecast=FORECAST)
    advice = "About 200, chosen by “unseen review”, would make the interval for “never” against “always”"
    assert f"Review some charts. {advice} roughly 1.5 wide." in what_to_collect(study)
    assert "charts" not in what_to_collect(replace(study, forecast=replace(FORECAST, n_asked=299)))
    text = (page := render(study)).text("review")
    assert "would be about 0.8 wide" in text and "it is rough" in text and "So far" not in text
    pd.testing.assert_frame_equal(
        pd.read_csv(page.assets / "tables/review_forecast.csv"), WIDTHS.assign(floor=0.8)
    )
    assert "None here." in render(replace(study, forecast="None here.")).text("review")


def test_waves_and_rates_are_shown_but_no_rate_of_a_few_subjects(make_study, make_log, with_results, render):
    """Of the 100 in each cell of outcome and true action, 20 are misrecorded; of untreated events, 3."""
    log = make_log(subjects=400, steps=1)
    event, true = np.divmod(log.subject // 100, 2)
    wrong = log.subject % 100 < np.where((event == 1) & (true == 0), 3, 20)
    log = replace(log, reward=1.0 * event, validated_action=true, action=true ^ wrong)
    rates = pd.DataFrame(
        {"outcome": ["no event"] * 2 + ["event"] * 2, "true": [*"0101"], "recorded": [*"0101"]}
    )
    rates = rates.assign(rate=[0.95, 0.8, 0.123, 0.6], lower=0.1, upper=0.99, subjects=100)
    study = make_study(verdicts={"corrected": "supported"}, log=log)
    study = with_results(study, rates_by_outcome=rates, corrected_by=VALIDATED)
    waves = (shared_wave({"asked": 123, "read": 101, "unreadable": 2, "waiting": 20, "width": 2.51}),)
    text = (page := render(replace(study, forecast=FORECAST, waves=waves))).text("review")
    assert obtained_width(study, FORECAST) == 1.0 and "So far" in text and "1 120 100 withheld 20 2.5" in text
    assert "Sensitivity Specificity No event 80.0% 10.0% to 99.0% 95.0%" in text
    assert "Event 60.0% 10.0% to 99.0% withheld" in text
    assert "0.123" not in (page.assets / "tables/rates_by_outcome.csv").read_text()
