"""Learned policies are rolled out as the fixed policies that they amount to."""

from types import SimpleNamespace

import numpy as np
import pytest

from unseen.evaluation.results import LEARNED_SINGLE, TYPE_KNOWN, USABLE
from unseen.policy import parse_policy
from unseen.sources.sepsis.settings import SurrogateSettings
from unseen.worlds.hospital.learned import learned_values
from unseen.worlds.hospital.settings import HospitalSettings, RolloutSettings
from unseen.worlds.hospital.truth import true_values

HOSPITAL, ROLLOUTS, GAMMA = HospitalSettings(n_types=2), RolloutSettings(n_rollouts=100), 0.3


def learned(**changes):
    """Treats its type 1, the larger one: those whose pressure starts low, as the responders' does."""

    def infer_types(log):
        return (log.initial_state["mean_bp"] < log.initial_state["mean_bp"].quantile(0.6)).to_numpy(dtype=int)

    parts = {
        "horizon": None,
        "warm_up": 1,
        "shares": np.array([0.4, 0.6]),
        "infer_types": infer_types,
        "probabilities": lambda states, types: np.eye(2)[types],
        "rule": lambda table: lambda states: np.eye(2)[np.zeros(len(states), dtype=int)].T,
    }
    return SimpleNamespace(**parts | changes)


def overall(table):
    return table[table["type"].isna()].set_index("policy")["value"]


def test_the_upper_bound_is_told_the_type_that_matches_and_not_the_one_of_the_same_number():
    found = overall(learned_values(HOSPITAL, learned(), GAMMA, rollouts=ROLLOUTS))
    fixed = [parse_policy(TYPE_KNOWN, "type == 0"), parse_policy(LEARNED_SINGLE, 0)]
    expected = overall(true_values(HOSPITAL, fixed, GAMMA, rollouts=ROLLOUTS))
    assert set(found.index) == {TYPE_KNOWN, LEARNED_SINGLE, USABLE}
    for name in (TYPE_KNOWN, LEARNED_SINGLE):
        assert found[name] == pytest.approx(expected[name])


def test_what_the_simulator_cannot_value_is_left_out():
    three, flipped = learned(shares=np.ones(3) / 3), SurrogateSettings(mode="flip")
    found = learned_values(HOSPITAL, three, GAMMA, surrogate=flipped, rollouts=ROLLOUTS)
    assert set(found["policy"]) == {LEARNED_SINGLE}
    assert learned_values(HOSPITAL, learned(horizon=3), GAMMA, rollouts=ROLLOUTS).empty
