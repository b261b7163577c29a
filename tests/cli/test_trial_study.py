"""A randomised trial of one decision, and a target trial, through the real workflow."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from unseen.benchmarks.workspace import Workspace
from unseen.cli.__main__ import main
from unseen.worlds.dispensing import Dispensing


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


@pytest.mark.slow
def test_the_example_of_a_target_trial_and_a_review_of_its_charts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = Dispensing(n_subjects=1_500, n_clinics=20, is_sample=True).simulate(0)
    table.assign(clinic="clinic " + table["clinic"].astype(str)).to_csv("dispensing.csv", index=False)
    config = yaml.safe_load((Path(__file__).parents[2] / "config/dispensing-trial.yaml").read_text("utf-8"))
    (study := Workspace(tmp_path, config | {"n_folds": 2, "horizon": 3})).run("report")
    found = pd.read_csv(study.results / "subgroups.csv")
    assert set(found["subgroup"]) == set(config["subgroups"])
    assert "Primary contrast, per-protocol" in (study.results / "report.html").read_text("utf-8")

    main(["review", str(study.config_file), "--charts", "40", "--format", "csv"])
    sheet = pd.read_csv(next(Path("reviews").rglob("*.csv"))).groupby("subject")["time"]
    is_new = table.groupby("id")["dispensed"].transform(lambda own: own.shift().rolling(2).sum() == 0)
    entry = (
        table[is_new & (table["severity"] > -0.5) & (table["quarter"] <= 8)].groupby("id")["quarter"].min()
    )
    last = np.minimum(entry + 2, table.groupby("id")["quarter"].max().loc[entry.index])
    assert sheet.agg(list).to_dict() == {own: list(range(last[own] + 1)) for own in sheet.groups}
    changed = study.with_settings(subgroups=["female"], primary=["never treat", "usual care"])
    assert changed.due("report") == {"check", "aggregate", "forecast", "report"}
