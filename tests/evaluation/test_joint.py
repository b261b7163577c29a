"""Hidden actions and latent types together."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import unseen
from unseen.evaluation.followed import follow
from unseen.evaluation.measurement.survey import Survey
from unseen.evaluation.results import TYPE_KNOWN, USABLE
from unseen.evaluation.settings import ModelSettings
from unseen.worlds.hidden_actions import Typed, draw, flip_rates

WORLD = Typed()
POLICIES = {"target": Typed.target, "never": 0, "by type": "type == 0"}


@pytest.fixture(scope="module")
def log():
    return WORLD.log(WORLD.simulate(0.2, seed=0))


@pytest.fixture(scope="module")
def result(log):
    estimators = ["posterior", "lure", "corrected", "drl"]
    return unseen.evaluate(log, POLICIES, 0.9, estimators, 2, error_rates=flip_rates(0.2), n_types="auto")


@pytest.fixture(scope="module")
def policy(log):
    return unseen.learn_policy(log, 0.9, n_types=2)


def closed_form(response, chance):
    """V = Σ γᵗ (1 + E s₁/2 + 1.5·k·p), where E s₁ moves half way to its level at every step."""
    level = 2 * 1.2 * response * (chance - 0.5)
    return (1 + 1.5 * response * chance) / 0.1 + level / 2 * (1 / 0.1 - 1 / 0.55)


def within(rows, truth, column="value"):
    return ((rows[column] - truth).abs() < 3 * rows["se"]).all()


def test_the_joint_model_finds_the_value_that_one_type_misses(log, result):
    truth = 0.6 * closed_form(1, 0.9) + 0.4 * closed_form(-0.6, 0.9)
    assert truth == pytest.approx(16.27, abs=0.02)
    rows = result.estimates.query("policy == 'target' and estimator != 'drl'")
    assert result.types.n_types == 2 and within(rows, truth) and set(rows["verdict"]) == {"supported"}
    assert result.error_rates.to_numpy() == pytest.approx(flip_rates(0.2), abs=0.03)
    blind = unseen.evaluate(
        log, {"target": Typed.target}, 0.9, ["lure", "corrected"], 2, error_rates=flip_rates(0.2)
    )
    assert blind.estimates["reason"].str.startswith("Markov assumption").all()


def test_types_have_values_and_contrasts_of_their_own(result):
    for latent_type, response in enumerate((1, -0.6)):
        rows = result.types.estimates.query(f"type == {latent_type} and policy == 'target'")
        assert within(rows, closed_form(response, 0.9))
        gap = result.types.contrasts.query(
            f"type == {latent_type} and policy == 'target' and versus == 'never'"
        )
        assert within(gap, closed_form(response, 0.9) - closed_form(response, 0), "difference")
        assert (gap["lower"] > 0).all() if response > 0 else (gap["upper"] < 0).all()
    effects = result.types.responses.query("outcome == 'reward'")["effect"]
    assert effects.tolist() == pytest.approx([1.5, -0.9], abs=0.15)
    assert result.types.clarity["agreement"].iloc[0] < 0.7 < result.types.clarity["agreement"].iloc[3]


def test_a_policy_may_name_a_type_and_the_learned_one_finds_it(result):
    best = 0.6 * closed_form(1, 1) + 0.4 * closed_form(-0.6, 0)
    assert within(result.estimates.query("policy == 'by type'"), best)
    assert within(result.types.personalised.query("policy == @TYPE_KNOWN"), best)
    assert result.types.learned_actions["share"].tolist() == pytest.approx([0, 1, 1, 0], abs=0.05)
    assert any("told each subject's type" in note for note in result.notes)


def test_the_usable_policys_value_matches_its_rollout(result, policy):
    rng, count = np.random.default_rng(5), 6_000
    state, returns, rows = WORLD.start(count, rng), np.zeros(count), []
    for time in range(80):
        if time == policy.warm_up:
            types = policy.infer_types(WORLD.log(pd.concat(rows, ignore_index=True)))
        chances = (
            WORLD.behaviour(state)
            if time < policy.warm_up
            else policy.probabilities(WORLD.frame(state), types)
        )
        step = WORLD.step(state, action := draw(chances, rng), rng)
        if time < policy.warm_up:
            seen = pd.concat([WORLD.frame(state), WORLD.frame(step.next_state).add_prefix("next_")], axis=1)
            rows.append(
                seen.assign(
                    id=range(count), t=time, a=draw(flip_rates(0.2)[action], rng), r=step.reward, end=0
                )
            )
        state, returns = step.next_state, returns + 0.9**time * step.reward
    values = result.types.personalised.set_index("policy")
    assert within(values.loc[[USABLE]], returns.mean())
    assert (
        closed_form(1, 1) * 0.6 + closed_form(-0.6, 1) * 0.4
        < returns.mean()
        < values.loc[TYPE_KNOWN, "value"]
    )


@pytest.mark.parametrize("time", [2, 3, 9])
def test_the_usable_policys_action_depends_on_nothing_later(policy, time):
    table = WORLD.simulate(0.2, seed=1, n_subjects=200)
    other = WORLD.simulate(0.2, seed=2, n_subjects=200)

    def actions(frame):
        now = frame[frame["t"] == time].sort_values("id")
        return policy.probabilities(now[list(WORLD.columns)], policy.infer_types(WORLD.log(frame)))

    outcomes = ["a", "r", *(f"next_{name}" for name in WORLD.columns)]
    changed = table.mask(table["t"] > time, other, axis=0)
    changed.loc[changed["t"] == time, outcomes] = other.loc[other["t"] == time, outcomes]
    assert np.array_equal(actions(changed), actions(table))
    assert not np.array_equal(actions(table.mask(table["t"] < 2, other, axis=0)), actions(table))


def test_the_learned_policy_keeps_to_actions_that_the_log_supports(log, policy):
    states = pd.DataFrame({"s1": [-3.0, 0.0], "s2": [3.0, 0.0], "s3": 0.0, "s4": 0.0})
    assert policy.probabilities(states, 0)[:, 1].tolist() == [1, 1]
    assert replace(policy, min_support=0.2).probabilities(states, 0)[:, 1].tolist() == [0, 1]


def test_auto_answers_one_for_alike_subjects_and_says_when_there_are_too_few():
    alike = Typed((1.0,), (1.0,))
    for world, count, note in (
        (alike, 300, "no lasting differences"),
        (WORLD, 61, "few subjects cannot support"),
    ):
        log = world.log(world.simulate(0.1, 0, count))
        types = unseen.evaluate(log, {"p": 1}, 0.9, ["drl"], 2, n_types="auto").types
        assert types.n_types == 1 and note in types.note


def test_a_large_log_chooses_its_types_on_a_subsample_and_types_everybody(log, monkeypatch):
    monkeypatch.setattr("unseen.evaluation.mixture.selection.SEARCH_ROWS", 2_500)
    types = Survey.of(follow(log, None), ModelSettings(n_types="auto")).mixture.types
    assert types.n_types == 2 and "random sample" in types.note
    assert len(types.posterior) == log.n_subjects and types.shares["certainty"].min() > 0.95


def test_an_extreme_ratio_in_one_small_type_is_not_supported():
    world, seed = Typed((1.0, -0.6, 2.2), (0.45, 0.3, 0.25)), 2109532066  # the benchmark's worst run
    log = world.log(world.simulate(0.3, seed))
    found = unseen.evaluate(log, {"target": Typed.target}, 0.9, ["posterior"], 2, seed, n_types="auto")
    row = found.estimates.iloc[0]
    assert row["verdict"] != "supported" or abs(row["value"] - 24.22) < 3
