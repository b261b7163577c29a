"""Intervals cover the truth, over many seeded logs."""

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.worlds.hidden_actions import Tabular, flip_rates
from unseen.worlds.one_decision import OneDecision

ARMS = {"always": 1, "never": 0}


def coverage(rows, truth):
    return ((rows["lower"] <= truth) & (truth <= rows["upper"])).mean()


@pytest.mark.parametrize("horizon", [None, 3])
def test_each_estimator_covers_at_about_its_level_with_a_wrong_record(horizon):
    """At the level of 80%, intervals that are too wide show as clearly as those that are too narrow."""
    world, policy = Tabular(), np.array(Tabular.target)
    moves, rewards = np.einsum("a,san->sn", policy, world.moves), world.mean_rewards @ policy
    truth = sum(
        (np.linalg.matrix_power(world.gamma * moves, t) @ rewards).mean() for t in range(horizon or 100)
    )
    options = {
        "error_rates": flip_rates(0.1),
        "n_repeats": 1,
        "level": 0.8,
        "horizon": horizon,
        "curve": False,
    }
    rows = pd.concat(
        unseen.evaluate(
            world.log(world.simulate(0.1, seed, 500, 3)),
            {"p": Tabular.target},
            world.gamma,
            ["lure", "posterior", "corrected", "drl"],
            2,
            seed,
            **options,
        ).estimates
        for seed in range(80)
    )
    found = {name: coverage(own, truth) for name, own in rows.groupby("estimator")}
    assert found.pop("drl") < 0.5
    assert list(found.values()) == pytest.approx([0.8] * 3, abs=3 * np.sqrt(0.8 * 0.2 / 80))


def test_a_log_normal_confounder_and_cells_in_the_wrong_unit_cost_little():
    def contrasts(world):
        logs = (world.log(world.simulate(seed)) for seed in range(50))
        return pd.concat(
            unseen.evaluate(log, ARMS, record="exact", n_folds=3, n_repeats=1).contrasts for log in logs
        )

    clean = np.sqrt((contrasts(OneDecision())["difference"] ** 2).mean())
    for rows in map(contrasts, (OneDecision(log_sd=2.0), OneDecision(wrong_units=3))):
        assert coverage(rows, 0) >= 0.9 and np.sqrt((rows["difference"] ** 2).mean()) <= 1.25 * clean
