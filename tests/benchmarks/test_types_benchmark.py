"""Every method of the types benchmark runs, and its tables hold what the runs measured."""

import pandas as pd
import pytest

from unseen.benchmarks import type_methods, types


def test_every_part_runs_and_is_summarised(tmp_path, monkeypatch):
    monkeypatch.setattr(types, "N_NEW", 60)
    monkeypatch.setattr(types, "N_NEW_STAYS", 60)
    batches = ["stays,mixed,40,6,0", "methods,response,40,25,0", "auto,none,20,10,0", "sizes,case3,30,5,0"]
    batches += [f"headline,case1,20,10,{seed}" for seed in (0, 1)]
    rows = pd.concat([types.run_batch(batch, updates=4) for batch in batches], ignore_index=True)
    types.summarise(rows, tmp_path)

    assert set(rows["method"]) == {*type_methods.METHODS, type_methods.EMBEDDING, types.BAYES}
    ari = rows[rows["part"] == "methods"].set_index("method")["ari"]
    assert ari[types.BAYES] == 1
    assert ari[type_methods.RIDGE] > 0.9
    assert ari[type_methods.SUMMARIES] < 0.1
    ours = rows.loc[rows["method"] == type_methods.DEFAULT, "ari"]
    headline = pd.read_csv(tmp_path / "headline.csv").iloc[0]
    assert [headline["ari"], headline["ari_se"]] == pytest.approx([ours.mean(), ours.sem()], abs=1e-3)
    assert {path.name for path in tmp_path.glob("*.svg")} == {"methods.svg", "sizes.svg"}
