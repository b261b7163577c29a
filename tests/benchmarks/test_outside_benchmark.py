"""Each kind of record runs, and the tables hold what the runs measured."""

import numpy as np
import pandas as pd
import pytest

from unseen.benchmarks import outside
from unseen.benchmarks.replications import seeds


def test_the_batches_give_each_log_a_seed_of_its_own():
    runs = pd.DataFrame([run for batch in outside.BATCHES for run in seeds(batch, outside.LOGS_PER_BATCH)])
    assert runs[1].is_unique and sorted(runs[0].value_counts()) == [10] * 4 + [30] * 4


def test_every_kind_of_record_runs_and_is_summarised(tmp_path, monkeypatch):
    monkeypatch.setattr(outside, "N_FOLDS", 2)
    runs = [(f"graded,{record}", 0) for record in outside.RECORDS] + [("graded,exact", 1)]
    rows = pd.concat([outside.run_log(*run, n_subjects=150) for run in runs], ignore_index=True)
    outside.summarise(rows, tmp_path)

    table = pd.read_csv(tmp_path / "by_record.csv").set_index(["record", "estimator"])
    learned = {("two records", "corrected"), ("proxy", "corrected"), ("proxy", "lure")}
    assert set(table.index) == {("exact", "drl"), ("known rates", "corrected"), *learned}
    assert set(table["worst_rate_error"].dropna().index) == learned
    exact = rows[rows["record"] == "exact"]
    by_log = exact["truth"].between(exact["lower"], exact["upper"]).groupby(exact["seed"]).mean()
    rmse = np.sqrt(((exact["value"] - exact["truth"]) ** 2).mean())
    found = table.loc[("exact", "drl"), ["logs", "coverage", "coverage_se", "rmse"]]
    assert found.tolist() == pytest.approx([2, by_log.mean(), by_log.sem(), rmse])
    assert len(pd.read_csv(tmp_path / "by_policy.csv")) == 3 * len(table)
