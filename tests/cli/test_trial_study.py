"""A randomised trial of one decision, with an exact record, through the real workflow."""

import re

import numpy as np
import pandas as pd
import pytest

from unseen.benchmarks.workspace import Workspace


@pytest.mark.slow
def test_an_exact_trial_gets_a_verdict_and_no_word_on_errors(tmp_path):
    rng = np.random.default_rng(0)
    age, arm = rng.normal(60, 10, 600), rng.random(600) < 0.75
    score = age / 10 + 2 * arm + rng.normal(size=600)
    table = pd.DataFrame({"id": range(600), "t": 0, "age": age, "arm": arm * 1, "score": score, "end": 1})
    table.to_csv(tmp_path / "trial.csv", index=False)
    columns = {"subject": "id", "time": "t", "state": "age", "action": "arm", "reward": "score"}
    config = {"study": "trial", "source": "table", "data": "trial.csv", "record": "exact", "gamma": 0}
    config |= {"columns": columns | {"terminal": "end", "propensity": 0.75}, "n_folds": 2, "n_repeats": 1}
    config |= {"policies": [{"name": "drug", "action": 1}, {"name": "placebo", "action": 0}]}
    (study := Workspace(tmp_path, config)).run("report")

    assert not {"em-0", "sensitivity", "rehearsal"} & set(study.receipts())
    (contrast,) = pd.read_csv(study.results / "contrasts.csv").to_dict("records")
    assert (contrast["estimator"], contrast["verdict"]) == ("drl", "supported")
    assert contrast["lower"] < 2 < contrast["upper"]
    page = (study.results / "report.html").read_text("utf-8").partition("<body>")[2]
    assert "“drug” gives the highest mean “score”" in page and "known by design" in page
    assert re.findall(r"(?<!standard )error|wrong|naive|trust|true action|validated", page, re.I) == []
