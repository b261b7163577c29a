"""A two-turn world with known values. An eager person gives more, and also draws strategy 0."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from unseen.errors import InputError
from unseen.persuasion.analysis import clustered_mean
from unseen.persuasion.relations import held_out_correlation
from unseen.persuasion.steering import Decision, steer

N, ODDS = 20_000, 3.0
TRAINING = np.arange(N) < N / 2


@pytest.fixture(scope="module")
def world():
    """At each turn, strategy k adds 1 for type k. Only half of the dialogues reach the second turn."""
    rng = np.random.default_rng(0)
    kind, eager = (rng.random(N) < 0.3).astype(int), rng.integers(2, size=N)
    outcome, turns = 4.0 * eager + rng.normal(size=N), []
    for alive in (np.arange(N), np.arange(0, N, 2)):
        strategy = (rng.random(len(alive)) > 0.2 + 0.6 * eager[alive]).astype(int)
        outcome[alive] += strategy == kind[alive]
        turns.append(Decision.fit(alive, eager[alive, None], np.eye(2)[kind[alive]], strategy, TRAINING, 2))
    return turns, outcome


@pytest.mark.parametrize(
    ("by_type", "wrong"),
    [(True, None), (False, None), (True, "history"), (False, "history"), (True, "behaviour")],
)
def test_the_value_is_right_if_either_model_is(world, by_type, wrong):
    turns, outcome = world
    usual = np.array([0.2, 0.8])
    if wrong == "history":
        turns = [replace(turn, history=turn.history[:, 1:]) for turn in turns]
    if wrong == "behaviour":
        usual = np.array([0.5])
        turns = [replace(turn, behaviour=np.full_like(turn.behaviour, 0.5)) for turn in turns]
    found = steer(turns, outcome, TRAINING, ODDS, by_type=by_type)
    followed = np.mean(ODDS * usual / (1 + (ODDS - 1) * usual))
    right = np.where(found.choices == [0, 1], followed, 1 - followed) @ [0.7, 0.3]
    if wrong is None:
        assert found.choices.tolist() == [[0, int(by_type)]] * 2
    score = found.score[~TRAINING]
    assert score.mean() == pytest.approx(2 + right @ [1, 0.5], abs=3 * score.std() / len(score) ** 0.5)


def test_held_out_outcomes_do_not_shape_the_policy(world):
    turns, outcome = world
    first, second = (
        steer(turns, y, TRAINING, ODDS, by_type=True)
        for y in (outcome, np.where(TRAINING, outcome, -9 * outcome))
    )
    np.testing.assert_array_equal(first.choices, second.choices)
    np.testing.assert_array_equal(first.score[TRAINING], second.score[TRAINING])
    assert first.weight.mean() == pytest.approx(1, abs=0.03) and first.weight.max() <= ODDS**2


def test_a_turn_that_no_dialogue_reaches_is_refused():
    with pytest.raises(InputError, match="n_decisions"):
        Decision.fit(np.arange(2), np.ones((2, 1)), np.ones((2, 1)), np.arange(2), TRAINING, 2)


@pytest.mark.parametrize(("shared", "own"), [("persuader", "persuadee"), ("persuadee", "persuader")])
def test_copies_of_a_dialogue_do_not_narrow_the_interval(shared, own):
    values = np.random.default_rng(0).normal(size=50)
    dialogues = pd.DataFrame({shared: np.repeat(np.arange(50), 4), own: np.arange(200)})
    found = clustered_mean(np.repeat(values, 4), dialogues, "value")
    assert found["se"] == pytest.approx(values.std(ddof=1) / 50**0.5)


def test_held_out_correlation_finds_signal_and_is_not_fooled_by_many_features():
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(600, 30)), rng.normal(size=(600, 5))
    folds = [(x, np.arange(600) % 3 != k, np.arange(600) % 3 == k) for k in range(3)]
    noise[0] = np.nan
    nothing = held_out_correlation(folds, noise, 39, 0)
    assert nothing["lower"] < 0 < nothing["upper"] and abs(nothing["null_mean"]) < 0.03
    signal = held_out_correlation(folds, noise + np.outer(x[:, 0], [2, 0, 0, 0, 0]), 39, 0)
    assert signal["correlation"] == pytest.approx(0.8**0.5, abs=0.03)
    assert (signal["p_value"], signal["users"]) == (1 / 40, 599)
