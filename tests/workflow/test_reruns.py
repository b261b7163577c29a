"""Exactly the right stages rerun."""

import gzip
import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]

AFTER_TYPES = {"learned_truth", "values", "aggregate", "sensitivity", "report", "track"}
AFTER_QUESTION = {"forecast"} | AFTER_TYPES
AFTER_TRANSITIONS = {"folds", "factors", "survey", "em", "rehearsal"} | AFTER_QUESTION
AFTER_SCAN = {"extract", "describe", "surrogate"} | AFTER_TRANSITIONS


def test_a_run_with_nothing_to_do_adds_no_mlflow_run(study):
    before = study.tracked_runs()
    assert "Nothing to be done" in study.run()
    assert study.tracked_runs() == before


def test_a_new_policy_does_not_repeat_em(study, finished):
    policies = [
        {"name": "Always IV", "action": 1},
        {"name": '=1+1 <script>a"; rm x', "action": "lactate > 2"},
    ]
    study.with_settings(policies=policies).run()
    before, after = finished.receipts(), study.receipts()
    repeated = {job for job in after if after[job].started != before[job].started}
    assert repeated == {
        "truth",
        "learned_truth",
        "forecast",
        "values-0",
        "values-1",
        "aggregate",
        "sensitivity",
        "report",
    }
    assert [name for name, _ in study.tracked_runs()] == sorted([*before, *repeated])
    assert set(pd.read_csv(study.results / "estimates.csv")["policy"]) == {
        "Always IV",
        "'" + policies[1]["name"],
    }

    # Going back is a change too, even without Snakemake's memory and with a file as the target.
    shutil.rmtree(study.folder / ".snakemake")
    assert study.due("results/small/estimates.csv") == {"values", "aggregate"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"gamma": 0.8}, {"truth", "rehearsal"} | AFTER_QUESTION),
        ({"surrogate": {"fluid_threshold_ml": 400}}, {"truth", "describe", "surrogate"} | AFTER_TRANSITIONS),
        ({"cohort": {"min_age": 40}}, {"truth"} | AFTER_SCAN),
        ({"n_folds": 3}, {"folds", "em"} | AFTER_QUESTION - {"learned_truth", "forecast"}),
        ({"report": {"title": "Mine", "actions": {1: "bolus"}}}, {"report", "track"}),
    ],
    ids=["gamma", "fluid threshold", "cohort", "folds", "names"],
)
def test_a_setting_reruns_the_stages_that_read_it(study, change, expected):
    assert study.with_settings(**change).due() == expected


def test_one_type_needs_no_encoder_and_without_a_hidden_action_no_em_job(study):
    assert not {"factors", "em"} & study.with_settings(n_types=1, estimators=["drl"]).due()
    assert {"factors", "em"} & study.with_settings(n_types=1, estimators=["drl", "lure"]).due() == {"em"}


def test_an_encoder_that_is_not_needed_is_kept_and_is_trained_on_request(study, finished):
    one_type = study.with_settings(n_types=1)
    one_type.run("survey")
    assert "encoder_types.parquet" not in study.receipts()["survey"].inputs
    encoder = "models/encoder.safetensors"
    assert (study.results / encoder).read_bytes() == (finished.results / encoder).read_bytes()
    assert one_type.due("factors") == {"factors"}


def test_an_analysis_that_is_switched_off_leaves_no_stale_table(study):
    study.with_settings(analyses=["rehearsal"]).run("report")
    assert (study.results / "rehearsal.csv").exists()
    assert not (study.results / "sensitivity.csv").exists()


def test_a_dry_run_and_lost_metadata_make_nothing_rerun(study):
    study.with_settings(gamma=0.5).due()
    shutil.rmtree(study.folder / ".snakemake")
    shutil.rmtree(study.results / "plans")
    assert study.due() == set()


def test_a_replaced_input_reruns_all_even_with_its_old_date(on_one_core, tmp_path):
    study = on_one_core.copy(tmp_path / "study")
    table = study.folder / "raw tables" / "PATIENTS.csv.gz"
    date = table.stat().st_mtime
    table.touch()
    assert study.due("aggregate") == set()
    table.write_bytes(gzip.compress(gzip.decompress(table.read_bytes()).replace(b"F", b"M")))
    os.utime(table, (date, date))
    assert study.due("aggregate") == {
        "scan",
        "extract",
        "surrogate",
        "folds",
        "factors",
        "survey",
        "em",
        "values",
        "aggregate",
    }


@pytest.mark.parametrize(
    ("pattern", "addition", "expected"),
    [
        ("report/page.py", "\nEDITED = True\n", {"report", "track"}),
        ("factors/fit.py", "\nEDITED = True\n", {"factors", "survey", "em"} | AFTER_TYPES),
        ("sources/sepsis/sql/extract/*.sql", "\n-- edited\n", AFTER_SCAN),
        ("**/*.py", "\n# only a comment\n", set()),
    ],
    ids=["report module", "encoder module", "SQL", "comments"],
)
def test_an_edit_reruns_the_stages_that_use_the_file(study, checkout, tmp_path, pattern, addition, expected):
    source = shutil.copytree(checkout / "src", tmp_path / "src")
    files = list((source / "unseen").glob(pattern))
    assert files
    for path in files:
        path.write_text(path.read_text() + addition)
    assert replace(study, environment={"PYTHONPATH": str(source)}).due() == expected
