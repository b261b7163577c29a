"""Known types are found again on individuals that the model has not seen."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score

from unseen import InputError, Transitions, fit_types
from unseen.factors.settings import TypeSettings
from unseen.worlds.latent_types import TypeWorld


def agreement(model, population):
    return adjusted_rand_score(population.types, model.table(population.log)["type"])


def test_auto_finds_the_four_types_of_case_1(case1, case1_model):
    assert case1_model.n_types == 4
    assert agreement(case1_model, case1.sample(500, 25, seed=1)) > 0.93
    assert case1_model.shares == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.1)


def test_auto_can_answer_one():
    log = TypeWorld("none").sample(100, 25).log
    model = fit_types(log, "auto", n_starts=1)
    assert model.n_types == 1
    assert (model.posterior(log)["type_0"] == 1).all()


def test_types_that_differ_only_in_response_need_an_encoder_that_sees_actions(quick):
    world = TypeWorld("response")
    log, new = world.sample(100, 25).log, world.sample(300, 25, seed=1)
    ours = fit_types(log, 4, updates=120)
    assert agreement(ours, new) > 0.95
    assert ours.stability > 0.95
    assert ours.notes == ()
    assert agreement(quick(log, 4, settings=TypeSettings.paper(), updates=120), new) < 0.1


@pytest.mark.parametrize("encoder", ["conv", "lstm"])
def test_the_papers_model_finds_types_that_shift_the_state(case1, quick, encoder):
    model = quick(case1.sample(100, 25).log, 4, settings=TypeSettings.paper(encoder=encoder), updates=120)
    new = case1.sample(300, 25, seed=1)
    assert agreement(model, new) > 0.3
    assert set(np.unique(model.posterior(new.log))) == {0, 1}


def test_the_embedding_recovers_a_continuous_factor():
    world = TypeWorld("case3")
    old, new = world.sample(100, 25), world.sample(300, 25, seed=1)
    model = fit_types(old.log, 1, n_starts=1, updates=300)
    probe = LinearRegression().fit(model.embedding(old.log), old.factor)
    assert probe.score(model.embedding(new.log), new.factor) > 0.85


def test_an_untidy_chart_gives_the_responders(ward, ward_model):
    frame = ward.frame(300, seed=1)
    responder = frame.groupby("id")["responder"].first()
    probability = ward_model.posterior(ward.log(frame))["type_0"]
    assert ((probability > 0.5) == responder).mean() > 0.9
    sure = (probability - 0.5).abs() > 0.49
    assert sure.mean() > 0.5
    assert ((probability > 0.5) == responder)[sure].mean() > 0.97


def test_a_type_that_shows_only_in_a_discrete_state_is_found(quick):
    rng = np.random.default_rng(0)
    kind, action = np.repeat(rng.integers(2, size=80), 20), rng.integers(2, size=1600)
    following = np.where(rng.random(1600) < 0.8, action ^ kind, rng.integers(3, size=1600))
    frame = pd.DataFrame({"id": np.arange(1600) // 20, "t": np.arange(1600) % 20, "a": action})
    frame["s"] = np.array(["well", "ill", "away"])[np.roll(following, 1)]
    log = Transitions.from_frame(frame, "id", "t", ["s"], "a", None)
    assert adjusted_rand_score(kind[::20], quick(log, updates=120).table(log)["type"]) > 0.9


def test_a_type_that_shows_only_in_the_reward_is_found(quick):
    rng = np.random.default_rng(0)
    sign, action = np.repeat(rng.choice([-1, 1], size=80), 20), rng.integers(2, size=1600)
    frame = pd.DataFrame({"id": np.arange(1600) // 20, "t": np.arange(1600) % 20, "a": action})
    frame["s"], frame["r"] = rng.normal(size=1600), 1.5 * sign * action + rng.normal(size=1600)
    log = Transitions.from_frame(frame, "id", "t", ["s"], "a", "r")
    assert adjusted_rand_score(sign[::20], quick(log, updates=120).table(log)["type"]) > 0.85


def test_a_seed_fixes_the_numbers_whatever_the_threads_and_leaves_global_state_alone(case1, quick):
    log, before = case1.sample(30, 10).log, torch.get_num_threads()
    first = quick(log).posterior(log)
    torch.set_num_threads(2)
    state = torch.manual_seed(5).get_state()
    try:
        pd.testing.assert_frame_equal(quick(log).posterior(log), first, check_exact=True)
        assert torch.get_num_threads() == 2
        assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(before)
    assert not quick(log, seed=1).posterior(log).equals(first)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_finds_the_same_types(case1):
    assert (
        agreement(fit_types(case1.sample(100, 25).log, 4, device="cuda"), case1.sample(500, 25, seed=1))
        > 0.93
    )


def test_types_forced_on_a_world_without_any_are_called_noise(quick, ward_model):
    model = quick(TypeWorld("none").sample(60, 15).log, 2, updates=120)
    assert "may be noise" in model.notes[0]
    assert ward_model.notes == ()


def test_short_trajectories_and_unstable_types_are_warned_of():
    with pytest.warns(UserWarning) as caught:
        model = fit_types(TypeWorld("none").sample(60, 3).log, 4, updates=30)
    assert [str(warning.message) for warning in caught] == list(model.notes)
    assert "too short for 4 type" in model.notes[0]
    assert any("unstable" in note or "hard to tell apart" in note for note in model.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_types": 0}, "n_types"),
        ({"n_types": "many"}, "auto"),
        ({"n_types": 11}, "only 10 subject"),
        ({"encodr": "lstm"}, "nearest valid choice is 'encoder'"),
        ({"n_types": "auto", "settings": TypeSettings.paper()}, "needs warm_start"),
        ({"noise": "none"}, "refine needs a likelihood"),
    ],
)
def test_bad_settings_are_named(case1, changes, message):
    with pytest.raises(InputError, match=message):
        fit_types(case1.sample(10, 5).log, **changes)


def test_a_frame_is_not_a_log(case1):
    with pytest.raises(InputError, match="from_frame"):
        fit_types(case1.sample(10, 5).frame)


def test_the_smallest_logs_give_an_answer(case1, quick):
    for n_individuals, n_steps in [(1, 12), (12, 1), (2, 6)]:
        log = case1.sample(n_individuals, n_steps).log
        assert quick(log, "auto").posterior(log).sum(axis=1).to_numpy() == pytest.approx(1)
