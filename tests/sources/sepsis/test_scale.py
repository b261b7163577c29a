"""The benchmarks of scale, on the smallest study."""

import pandas as pd
import pytest

from unseen.benchmarks import extraction, scale
from unseen.benchmarks.workspace import SMALL_STUDY, Workspace


@pytest.mark.slow
def test_each_stage_is_timed_beside_the_unzipping(tmp_path, monkeypatch):
    small = {key: value for key, value in SMALL_STUDY.items() if key not in ("hospital", "truth")}
    small |= {"n_types": 1, "analyses": []}
    monkeypatch.setattr(scale, "Workspace", lambda folder, config: Workspace(folder, small | config))
    monkeypatch.delenv("UNSEEN_SCALE_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    rows = scale.run_batch("2x")
    assert not list(tmp_path.iterdir())
    scale.summarise(rows, tmp_path)
    stages, summary = rows.set_index("stage"), pd.read_csv(tmp_path / "summary.csv").iloc[0]
    assert {"gzip -t", "scan", "extract", "em", "report"} < set(stages.index)
    assert summary["extraction_seconds"] == pytest.approx(
        stages["seconds"][["scan", "extract"]].sum(), abs=0.01
    )
    assert stages.loc["whole study", "cpu_seconds"] > stages["cpu_seconds"].drop("whole study").sum()
    assert stages.loc["whole study", "peak_memory_mb"] > 100
    assert stages["asked_memory_mb"].drop(["gzip -t", "whole study"]).notna().all()
    assert 0.1 < summary["most_of_asked_memory"] < 1
    assert (tmp_path / "scale.svg").exists()


@pytest.mark.slow
def test_the_whole_command_is_timed_against_the_unzipping(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "RUNS", 1)
    monkeypatch.delenv("UNSEEN_SCALE_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    rows = extraction.run_batch("2x")
    extraction.summarise(rows, tmp_path)
    unzip, command = rows["seconds"]
    assert pd.read_csv(tmp_path / "summary.csv")["wall_ratio"].item() == pytest.approx(
        command / unzip, abs=0.01
    )
