"""Wrote the files beside it, from simulated data, under release 8fadbbd. Never run it with another."""

import json
import warnings
from pathlib import Path

import numpy as np

import unseen
from unseen import storage
from unseen.control.individualized import learn_individualized
from unseen.control.settings import ControlSettings
from unseen.evaluation.settings import RehearsalSettings
from unseen.factors.saving import save_types
from unseen.factors.settings import TypeSettings
from unseen.worlds.hidden_actions import Typed, flip_rates
from unseen.worlds.pendulum import PendulumWorld

FOLDER = Path(__file__).parent
warnings.simplefilter("ignore")

table = Typed().simulate(0.2, 0, n_subjects=40, n_steps=6)
table = table.assign(ward=np.where(table["id"] % 2, "east", "west"), a=table["a"].mask(table["t"] == 2))
log = unseen.Transitions.from_frame(table, "id", "t", ["s1", "s2", "ward"], "a", "r")
policies, options = {"always": 1, "never": 0}, {"n_folds": 2, "n_repeats": 1, "n_types": 2}
estimators = ["posterior", "corrected", "drl"]
storage.write_transitions(log, FOLDER / "transitions.safetensors")
result = unseen.evaluate(log, policies, 0.7, estimators, error_rates=flip_rates(0.2), **options)
storage.save(result, FOLDER / "evaluation.safetensors")
grid = unseen.sensitivity_analysis(log, policies, 0.7, 2, miss_rates=[0.2], false_rates=[0.1])
storage.save(grid, FOLDER / "sensitivity.safetensors")
storage.save([unseen.rehearse(log, 0.7, RehearsalSettings(replications=2))], FOLDER / "rehearsal.safetensors")

small = TypeSettings(n_types=2, updates=20, n_starts=1, hidden_size=8)
types = unseen.fit_types(log, settings=small)
save_types(types, FOLDER / "types.safetensors")
world = PendulumWorld("torque_sign")
learning = ControlSettings(exploration_steps=20, training_steps=20, hidden_sizes=(8,))
policy = learn_individualized(world.individuals(8), learning, small)
policy.save(FOLDER / "policy")
action = policy.controller(world.individuals(1)[0]).act(np.array([1.0, 0.0, 0.5]))
answers = {"posterior": types.posterior(log)["type_0"].tolist(), "action": action.tolist()}
(FOLDER / "answers.json").write_text(json.dumps(answers) + "\n")
