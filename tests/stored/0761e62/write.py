"""Wrote the files beside it, from simulated data, under release 0761e62. Never run it with another."""

import warnings
from pathlib import Path

import unseen
from unseen import storage
from unseen.worlds.graded import graded_ward

FOLDER = Path(__file__).parent
warnings.simplefilter("ignore")

table = graded_ward().simulate_deaths(0, 150, 0.05).query("t < 4")
states = list(graded_ward().states)[:3]
log = unseen.Transitions.from_frame(
    table, "id", "t", states, "a", terminal="end", outcome="died", second_record="second"
)
policies, options = {"always": 1, "more": unseen.Shift(odds=3)}, {"n_folds": 2, "n_repeats": 1, "horizon": 3}
storage.write_transitions(log, FOLDER / "transitions.safetensors")
result = unseen.evaluate(log, policies, estimators=["lure", "corrected", "drl"], **options)
storage.save(result, FOLDER / "evaluation.safetensors")
grid = unseen.sensitivity_analysis(log, policies, miss_rates=[0.2], false_rates=[0.1], **options)
storage.save(grid, FOLDER / "sensitivity.safetensors")
