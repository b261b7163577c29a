"""The test worlds have the properties that they are used for."""

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import adjusted_rand_score, r2_score

from unseen import InputError
from unseen.worlds.latent_types import TypeWorld


@pytest.mark.parametrize(("case", "n_types"), [("case1", 4), ("case2", 24), ("response", 4)])
def test_bayes_rule_finds_the_types_and_is_calibrated(case, n_types):
    world = TypeWorld(case)
    long, short = world.sample(400, 25), world.sample(3000, 2)
    assert len(world.shares) == n_types
    assert adjusted_rand_score(long.types, world.bayes_posterior(long.log).argmax(axis=1)) > 0.95
    posterior = world.bayes_posterior(short.log)
    assert (posterior.argmax(axis=1) == short.types).mean() == pytest.approx(
        posterior.max(axis=1).mean(), abs=0.03
    )


def test_case_3_has_a_standardised_factor_that_can_be_recovered():
    world = TypeWorld("case3")
    factor, people = world.sample(20_000, 1).factor, world.sample(100, 25)
    assert factor.mean(axis=0) == pytest.approx(0, abs=0.03)
    assert factor.std(axis=0) == pytest.approx(1, abs=0.03)
    assert r2_score(people.factor, world.bayes_factor(people.log, 1000)) > 0.9


def test_states_look_alike_in_the_response_world():
    people = TypeWorld("response").sample(4000, 5)
    last = people.frame[people.frame["t"] == 4]
    for column in ("next1", "next2", "next3"):
        assert ks_2samp(last[column][people.types == 2], last[column][people.types == 3]).pvalue > 0.001


def test_samples_differ_by_seed_and_repeat_otherwise():
    world = TypeWorld("none")
    assert world.sample(3, 4).frame.equals(world.sample(3, 4).frame)
    assert not np.allclose(world.sample(3, 4).frame, world.sample(3, 4, seed=1).frame)


def test_an_unknown_world_is_named():
    with pytest.raises(InputError, match="'case1'"):
        TypeWorld("case 1")
