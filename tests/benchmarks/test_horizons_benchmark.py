"""The benchmarks of horizons hold estimates against the right truths."""

import numpy as np
import pandas as pd
import pytest

from unseen import InputError
from unseen.benchmarks import horizons, peer
from unseen.worlds.fading import EFFECTS, HALF_LIFE, FadingWorld
from unseen.worlds.graded import graded_ward


def test_the_fading_worlds_truth_starts_at_its_closed_form_and_its_effect_halves():
    world = FadingWorld()
    never, early, late = (
        world.true_curve(p, 50_000)[0] for p in (0, "step == 0", f"step == {HALF_LIFE:.0f}")
    )
    assert never[0] == pytest.approx(-0.3 * np.sqrt(2 / np.pi), abs=0.02)
    assert [(early - never)[0], (late - never)[3]] == pytest.approx([EFFECTS[0], EFFECTS[0] / 2])


def test_a_cohorts_deaths_are_the_solved_risk_and_dropping_out_loses_the_outcome():
    ward = graded_ward()
    died = ward.simulate_deaths(0, 5_000).groupby("id")["died"].first()
    assert died.mean() == pytest.approx(ward.risk_of_death(None, 1), abs=3 * died.sem())
    last = ward.simulate_deaths(0, 2_000, leaving=0.2).groupby("id").tail(1).query("t < 17")
    assert (last["died"].isna() == ~last["end"]).all() and last["died"].isna().mean() > 0.3


def test_a_log_is_run_and_summarised(tmp_path, monkeypatch):
    monkeypatch.setattr(horizons, "FADING_POLICIES", {"always": 1, "never": 0})
    rows = horizons.run_log("fading,1 type", 0, n_subjects=300)
    horizons.summarise(pd.concat([rows, rows.assign(seed=1)]), tmp_path)
    truths = rows.groupby("policy")["truth"].first()
    assert truths["always − never"] == pytest.approx(truths["always"] - truths["never"])
    assert ((rows["value"] - rows["truth"]).abs() < 4 * rows["se"]).all()
    assert len(pd.read_csv(tmp_path / "by_policy.csv")) == 3 * 3


def test_the_peer_benchmark_runs_our_side_and_says_what_the_other_needs(monkeypatch):
    monkeypatch.setattr(peer, "N_SUBJECTS", 400)
    rows = peer.run_batch("unseen,first=0")
    assert ((rows["value"] - rows["truth"]).abs() < 4 * rows["se"]).all()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="needs Rscript"):
        peer.run_batch("lmtp,first=0")
