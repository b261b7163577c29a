"""A table through the real workflow, with names that would run if anything took them for code."""

import html
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.benchmarks.workspace import Workspace
from unseen.storage import as_text
from unseen.tracking.store import LOCAL_STORE
from unseen.worlds.clinic import simulate_visits

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("table study")]

SCRIPT, FORMULA, SHELL = "<script>alert(1)</script>", "=1+1", 'a"; rm x'
SQL = "b'); DROP TABLE runs; -- $(rm x) {input}"
ROLES = {"subject": "id", "time": "visit", "state": [SCRIPT, SHELL], "action": SQL, "reward": FORMULA}
POLICIES = {SCRIPT: "<b>dose", FORMULA: f"`{SCRIPT}` < 100 and `{SHELL}` >= 60", SHELL: "=none", SQL: 1}
ACTIONS = ["=none", "<b>dose"]
QUESTION = {"gamma": 0.8, "n_folds": 2, "n_repeats": 2, "n_types": 1, "seed": 3, "higher_is_better": False}
ESTIMATORS = ["lure", "posterior", "drl"]


@pytest.fixture(scope="module")
def visits():
    table = simulate_visits(100)
    table = table.assign(id=table["id"].map("{:03}".format), treated=np.array(ACTIONS)[table["treated"]])
    return table.set_axis(["id", "visit", SCRIPT, SHELL, SQL, FORMULA], axis=1).drop(index=[2, 11, 20])


@pytest.fixture(scope="module")
def study(visits, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("table") / "a study").mkdir()
    (folder / "x").write_text("still here")
    visits.sample(frac=1, random_state=0).to_csv(folder / f"{SHELL}.csv", sep=";", decimal=",", index=False)
    config = QUESTION | {
        "study": "odd names",
        "source": "table",
        "data": f"{SHELL}.csv",
        "columns": ROLES | {"actions": ACTIONS},
        "policies": [{"name": name, "action": action} for name, action in POLICIES.items()],
        "estimators": ESTIMATORS,
        "rehearsal": {"replications": 2},
    }
    (workspace := Workspace(folder, config)).run()
    return workspace


def test_the_workflow_and_the_library_give_the_same_numbers(study, visits):
    with pytest.warns(UserWarning, match="3 followed by a gap"):
        log = unseen.Transitions.from_frame(visits, **ROLES, actions=ACTIONS)
    result = unseen.evaluate(log, POLICIES, estimators=ESTIMATORS, **QUESTION)
    for name, expected in (("estimates", result.estimates), ("contrasts", result.contrasts)):
        found = pd.read_csv(study.results / f"{name}.csv")
        pd.testing.assert_frame_equal(found, expected.map(as_text), rtol=1e-9, check_dtype=False)
    assert pd.read_parquet(study.results / "types.parquet")["subject"].iloc[6] == "007"


def test_the_report_keeps_names_as_text_and_speaks_of_this_table(study):
    page = (study.results / "report.html").read_text("utf-8")
    assert SCRIPT not in page and "<b>dose" not in page
    words = html.unescape(page)
    assert all(name in words for name in POLICIES)
    assert "Lower is better" in words and "ollowed by a gap in time" in words
    assert not [word for word in ("sepsis", "sofa", "iv fluid", "icu stay", "mimic") if word in words.lower()]


def test_no_csv_cell_is_a_formula(study):
    paths = list(study.results.rglob("*.csv"))
    assert len(paths) > 3
    for path in paths:
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).stack()
        assert not cells.str.startswith("=").any(), path
    assert set(pd.read_csv(study.results / "estimates.csv")["policy"]) == {SCRIPT, f"'{FORMULA}", SHELL, SQL}


def test_no_name_reached_a_shell_or_sql_and_mlflow_has_them_as_text(study):
    assert (study.folder / "x").read_text() == "still here"
    assert {status for _, status in study.tracked_runs()} == {"FINISHED"}
    with closing(sqlite3.connect(study.folder / LOCAL_STORE)) as store:
        stored = " ".join(value for (value,) in store.execute("SELECT value FROM params"))
    assert all(name in stored.replace('\\"', '"') for name in POLICIES)
